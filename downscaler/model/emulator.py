"""A method with its warp and its noise: everything needed to draw members."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import FitError
from downscaler.core.tasks import Tasks
from downscaler.inputs.target import Record
from downscaler.model.calibration import basin_gain, with_dry_months
from downscaler.model.latent import Latent, Widened
from downscaler.model.methods.base import HeldOut, Regression, Training, predictable
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.features import Features
from downscaler.model.residuals import CorrelatedNoise
from downscaler.stats.cycles import spread_cycle, trusted_monthly_means
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class ResidualModel:
    """How observations lie about a method's predictions."""

    warp: Warp
    bias: Annotated[Array, Dims("calendar_month", "site")]  # latent; added to the predictions
    noise: CorrelatedNoise
    basin_gain: float  # on the spread of the logarithm of the basin mean


@dataclass(frozen=True)
class Emulator:
    """z = method(features) + bias + a draw of the method's posterior + noise, with y = warp⁻¹(z)."""

    method: Regression
    residuals: ResidualModel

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
        """Fit the residual model to the method's held-out errors."""
        method, unseen = fitted
        months, features, warp = data.months, data.features, data.warp
        calendar = calendar_month(months)
        held_out = unseen.mean
        if not np.isfinite(held_out).all():
            site = record.sites.name(np.isfinite(held_out).all(axis=0).argmin())
            raise FitError(f"The {options.name} fit gave no finite prediction at {site}.")
        fair = predictable(data)
        if not fair.all():  # there, the fit's own errors have to do
            held_out = np.where(fair, held_out, method.predict(features))
        errors = data.latent - held_out

        bias = trusted_monthly_means(errors, months) if method.corrects_means else np.zeros((12, len(data.sites)))
        # The part of the errors' variance that the posterior draws, and that the noise must not draw again.
        accounted = 0.0 if unseen.variance is None else spread_cycle(np.sqrt(unseen.variance), months) ** 2
        noise = CorrelatedNoise.fit(errors - bias[calendar], months, record.sites, accounted)
        bias = with_dry_months(bias, record, held_out, noise.variance + accounted, warp)

        posterior = method.uncertainty(features)
        if posterior and unseen.variance is not None:  # a fit is surer of the months that it has seen
            posterior = Widened(posterior, float(unseen.variance.mean() / (posterior.variance().mean() + 1e-30)))
        trial = Latent(months, (held_out + bias[calendar]).astype(np.float32), posterior, noise)
        return cls(method, ResidualModel(warp, bias, noise, basin_gain(trial, warp, record)))

    def given(self, features: Features) -> Latent:
        """The distribution of z under these features."""
        mean = self.method.predict(features) + self.residuals.bias[calendar_month(features.months)]
        if not np.isfinite(mean).all():
            raise FitError("The model's prediction is not finite. Nothing was written.")
        return Latent(features.months, mean.astype(np.float32), self.method.uncertainty(features), self.residuals.noise)
