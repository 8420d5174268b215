"""A method with its warp and its noise: everything needed to draw members."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import FitError
from downscaler.core.tasks import Tasks
from downscaler.inputs.target import Record
from downscaler.model.calibration import basin_gain, with_dry_months
from downscaler.model.latent import Latent, Widened
from downscaler.model.methods.base import HeldOut, Regression, Training, predictable
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.features import Features
from downscaler.model.residuals import Noise
from downscaler.stats.cycles import spread_cycle, trusted_monthly_means
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class Scatter:
    """How observations lie about a method's predictions."""

    warp: Warp
    offset: Array  # [12, site], latent
    noise: Noise
    basin_gain: float  # on the spread of the logarithm of the basin mean


@dataclass(frozen=True)
class Emulator:
    method: Regression
    scatter: Scatter

    @classmethod
    def fit(
        cls,
        record: Record,
        warp: Warp,
        features: Features,
        static: dict[str, NDArray],
        options: job.Method,
        tasks: Tasks,
    ) -> Delayed:
        data = Training(warp.forward(record.values), features, record.sites, static, warp)
        fitted = method_named(options.name).fit(data, options, tasks)
        return tasks(cls.around, fitted, tasks.shared(data), tasks.shared(record), options)

    @classmethod
    def around(
        cls, fitted: tuple[Regression, HeldOut], data: Training, record: Record, options: job.Method
    ) -> "Emulator":
        (method, unseen), months, features, warp = fitted, data.months, data.features, data.warp
        held_out = unseen.mean
        if not np.isfinite(held_out).all():
            site = record.sites.name(np.isfinite(held_out).all(axis=0).argmin())
            raise FitError(f"The {options.name} fit gave no finite prediction at {site}.")
        if not (fair := predictable(data)).all():  # there, the fit's own errors have to do
            held_out = np.where(fair, held_out, method.predict(features))
        residuals = data.latent - held_out
        offset = trusted_monthly_means(residuals, months) * method.corrects_means
        accounted = 0.0 if unseen.variance is None else spread_cycle(np.sqrt(unseen.variance), months) ** 2
        noise = Noise.fit(residuals - offset[calendar_month(months)], months, record.sites, accounted)
        offset = with_dry_months(offset, record, held_out, noise.variance + accounted, warp)
        posterior = method.uncertainty(features)
        if posterior and unseen.variance is not None:  # a fit is surer of the months that it has seen
            posterior = Widened(posterior, float(unseen.variance.mean() / (posterior.variance().mean() + 1e-30)))
        trial = Latent(months, (held_out + offset[calendar_month(months)]).astype(np.float32), posterior, noise)
        return cls(method, Scatter(warp, offset, noise, basin_gain(trial, warp, record)))

    def given(self, features: Features) -> "Latent":
        mean = self.method.predict(features) + self.scatter.offset[calendar_month(features.months)]
        if not np.isfinite(mean).all():
            raise FitError("The model's prediction is not finite. Nothing was written.")
        return Latent(features.months, mean.astype(np.float32), self.method.uncertainty(features), self.scatter.noise)
