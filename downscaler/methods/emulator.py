"""A method with its warp and its noise: everything needed to draw members."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from downscaler import job
from downscaler.errors import FitError
from downscaler.inputs.target import Record
from downscaler.methods.base import INNER_FOLDS, FunctionUncertainty, Map, Method, Training, predictable
from downscaler.methods.noise import Noise
from downscaler.methods.registry import method_named
from downscaler.metrics.cycles import spread_cycle, trusted_monthly_means
from downscaler.metrics.groups import area_mean, monthly_anomalies, monthly_mean, seasonal_mean
from downscaler.metrics.warp import Warp
from downscaler.months import season_of
from downscaler.predictors.features import Features
from downscaler.randomness import Key, stream
from downscaler.storage import Array

_TRIAL_MEMBERS = 40
_OFTEN_DRY = 0.3  # share of dry years above which a Gaussian fit no longer finds it by itself


@dataclass(frozen=True)
class Scatter:
    """How observations lie about a method's predictions."""

    warp: Warp
    offset: Array  # [12, site], latent
    noise: Noise
    basin_gain: float  # on the spread of the logarithm of the basin mean


@dataclass(frozen=True)
class Emulator:
    method: Method
    scatter: Scatter

    @classmethod
    def fit(
        cls, record: Record, warp: Warp, features: Features, static: dict[str, NDArray], options: job.Method, map_: Map
    ) -> "Emulator":
        months = record.months
        data = Training(warp.forward(record.values), features, record.sites, static, warp)
        method, unseen = method_named(options.name).fit(data, options, map_)
        held_out = unseen.mean
        if not np.isfinite(held_out).all():
            site = record.sites.name(np.isfinite(held_out).all(axis=0).argmin())
            raise FitError(f"The {options.name} fit gave no finite prediction at {site}.")
        if not (fair := predictable(data)).all():  # there, the fit's own errors have to do
            held_out = np.where(fair, held_out, method.predict(features))
        residuals = data.latent - held_out
        offset = trusted_monthly_means(residuals, months) * (options.form != "paper")
        accounted = 0.0 if unseen.variance is None else spread_cycle(np.sqrt(unseen.variance), months) ** 2
        noise = Noise.fit(residuals - offset[months % 12], months, record.sites, accounted)
        offset = _with_dry_months(offset, record, held_out, noise.variance + accounted, warp)
        posterior = method.uncertainty(features)
        if posterior and unseen.variance is not None:  # a fit is surer of the months that it has seen
            posterior = _Widened(posterior, float(unseen.variance.mean() / (posterior.variance().mean() + 1e-30)))
        trial = Latent(months, (held_out + offset[months % 12]).astype(np.float32), posterior, noise)
        return cls(method, Scatter(warp, offset, noise, _basin_gain(trial, warp, record)))

    def given(self, features: Features) -> "Latent":
        mean = self.method.predict(features) + self.scatter.offset[features.months % 12]
        if not np.isfinite(mean).all():
            raise FitError("The model's prediction is not finite. Nothing was written.")
        return Latent(features.months, mean.astype(np.float32), self.method.uncertainty(features), self.scatter.noise)


@dataclass(frozen=True)
class Latent:
    """The distribution of warped precipitation under one series of features."""

    months: NDArray
    mean: NDArray  # [month, site]
    posterior: FunctionUncertainty | None
    noise: Noise

    @cached_property
    def spread(self) -> NDArray:
        variance = self.noise.variance[self.months % 12]
        return np.sqrt(variance + self.posterior.variance() if self.posterior else variance).astype(np.float32)

    def draw(self, key: Key) -> NDArray:
        """One function from the posterior for the whole series, plus noise."""
        latent = self.noise.draw(self.months, key)
        latent += self.mean
        if self.posterior:
            latent += self.posterior.draw(stream(*key, "function"))
        return latent


@dataclass(frozen=True)
class _Widened(FunctionUncertainty):
    posterior: FunctionUncertainty
    ratio: float  # of the variances

    def variance(self) -> NDArray:
        return self.ratio * self.posterior.variance()

    def draw(self, rng: np.random.Generator) -> NDArray:
        return self.ratio**0.5 * self.posterior.draw(rng)


def _with_dry_months(offset: NDArray, record: Record, predicted: NDArray, variance: NDArray, warp: Warp) -> NDArray:
    """Where a calendar month is often dry, move its mean so that members are dry as often."""
    months, valid = record.months, np.isfinite(record.values)
    dry_share = monthly_mean(np.where(valid, record.values == 0, np.nan), months)
    signal = monthly_mean(monthly_anomalies(predicted, months) ** 2, months)
    wanted = warp.forward(np.zeros(1)) - ndtri(dry_share.clip(0.01, 0.995)) * np.sqrt(variance + signal)
    return np.where(dry_share >= _OFTEN_DRY, wanted - monthly_mean(predicted, months), offset)


def _basin_gain(unseen: Latent, warp: Warp, record: Record) -> float:
    """By how much the members' basin means must spread more, or less, to match held-out errors.

    Where coarse precipitation is a predictor, errors at the sites cancel over the basin more
    exactly than any fixed covariance in latent space can express.
    """

    def log_basin(values: NDArray) -> NDArray:
        return np.log(area_mean(np.where(np.isnan(record.values), np.nan, values), record.sites.area) + warp.offset)

    drawn = [log_basin(warp.back(unseen.draw(("basin", number)))) for number in range(_TRIAL_MEMBERS)]
    errors = log_basin(record.values) - np.mean(drawn, axis=0)
    errors -= seasonal_mean(errors, record.months)[season_of(record.months)]  # a factor removes this
    # As for the noise, the errors of fits on fewer years are scaled down to those of the full fit.
    errors *= np.sqrt(np.mean(unseen.spread**2) / np.nanmean((warp.forward(record.values) - unseen.mean) ** 2))
    errors /= np.std(drawn, axis=0, ddof=1) + 1e-6
    log_gain = np.log(np.quantile(np.abs(errors), 0.9) / ndtri(0.95) + 1e-6)
    chance = 1.5 / len(errors)  # about twice the sampling variance of log_gain
    log_gain *= max(0, 1 - chance / log_gain**2)
    if log_gain < 0:  # what does not cancel is the fit's own error, which more years reduce
        log_gain += max(log_gain, 0.5 * np.log(1 - 1 / INNER_FOLDS))
    return float(np.clip(np.exp(log_gain), 0.2, 1.5))
