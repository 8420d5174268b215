"""A regression with its noise and its margins: from features to draws of precipitation."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.bands import slabs_of
from downscaler.core.calendars import in_cycles
from downscaler.core.errors import FitError
from downscaler.core.tasks import Tasks
from downscaler.model.cell_means import CellMeans
from downscaler.model.latent import Latent
from downscaler.model.margins import Margin, amounts, calendar_masks, dry_share_of, threshold_for
from downscaler.model.methods.base import HeldOut, Regression, Training, predictable
from downscaler.model.methods.from_others import FromOthers
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.features import Features
from downscaler.model.residuals import CorrelatedNoise
from downscaler.stats.cycles import pooled, pooled_ratio, spread_cycle, trusted_monthly_means
from downscaler.stats.warp import Warp

_PILOT_VALUES = 240  # of each site and calendar month


@dataclass(frozen=True)
class ResidualModel:
    """How observations lie about a method's predictions."""

    warp: Warp
    bias: Annotated[Array, Dims("calendar_month", "site")]  # latent; added to the predictions
    noise: CorrelatedNoise
    margin: Margin  # under the reanalysis's weather
    cell_means: CellMeans | None


@dataclass(frozen=True)
class Emulator:
    """z = method(features) + bias + a draw of the method's posterior + noise, and y = margin(z), rescaled."""

    method: Regression
    residuals: ResidualModel

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks, cell_means: CellMeans | None = None) -> Delayed:
        """Where the features were made from gauges, each gauge is predicted from the others."""
        method = FromOthers if data.features.without else method_named(options.name)
        return tasks(cls.around, method.fit(data, options, tasks), tasks.shared(data), cell_means, options)

    @classmethod
    def around(
        cls, fitted: tuple[Regression, HeldOut], data: Training, cell_means: CellMeans | None, options: job.Method
    ) -> "Emulator":
        """Fit the residual model to the method's held-out errors."""
        method, unseen = fitted
        months, held_out = data.months, unseen.mean
        if not np.isfinite(held_out).all():
            site = data.sites.name(np.isfinite(held_out).all(axis=0).argmin())
            raise FitError(f"The {options.name} fit gave no finite prediction at {site}.")
        fair = predictable(data)
        if not fair.all():  # there, the fit's own errors have to do
            held_out = np.where(fair, held_out, method.predict(data.features))
        errors = np.subtract(data.latent, held_out, dtype=np.float32)

        bias = trusted_monthly_means(errors, months) if method.needs_bias else np.zeros((12, len(data.sites)))
        table, calendar = in_cycles(errors, months)
        table -= bias[calendar]
        # The part of the errors' variance that the posterior draws, and that the noise must not draw again.
        accounted = 0.0 if unseen.variance is None else spread_cycle(np.sqrt(unseen.variance), months) ** 2
        noise = CorrelatedNoise.fit(errors, months, data.sites, accounted)
        del errors, table
        margin = _margin(data, held_out, bias, np.sqrt(noise.variance + accounted), noise)
        if not method.corrects_means:
            margin = Margin(margin.threshold, np.ones_like(margin.factor))
        return cls(
            method, ResidualModel(data.warp, bias, noise, margin, cell_means if method.keeps_cell_means else None)
        )

    def given(self, features: Features) -> Latent:
        """The distribution of z under these features."""
        mean = np.ascontiguousarray(self.method.predict(features), dtype=np.float32)
        table, calendar = in_cycles(mean, features.months)
        table += self.residuals.bias[calendar].astype(np.float32)
        if not np.isfinite(mean.sum()):
            raise FitError("The model's prediction is not finite. Nothing was written.")
        return Latent(features.months, mean, self.method.uncertainty(features), self.residuals.noise)

    def precipitation(self, latent: NDArray, features: Features, threshold: NDArray) -> NDArray:
        """[month, site] draws of z to mm/day, in place. `threshold` is [12, site]."""
        residuals = self.residuals
        for rows in slabs_of(latent):
            months = features.months[rows]
            values = amounts(latent[rows], months, threshold, residuals.warp, residuals.noise)
            table, calendar = in_cycles(values, months)
            table *= residuals.margin.factor[calendar].astype(np.float32, copy=False)
            if residuals.cell_means and features.coarse is not None:
                residuals.cell_means.keep(values, features.coarse[rows])
        return latent


def _margin(data: Training, held_out: NDArray, bias: NDArray, spread: NDArray, noise: CorrelatedNoise) -> Margin:
    """The margin under which the held-out predictions have the observed dry share and mean.

    Chance in the training years would cost skill. So the factor is pooled with the neighbouring months, and its
    excess over one is scaled by the positive part of 1 - (standard error / excess)².
    """
    warp, shape = data.warp, (12, len(data.sites))
    threshold = np.full(shape, -np.inf, dtype=np.float32)
    observed, expected, variance = np.zeros((3, *shape))
    zero = warp.forward(np.zeros(1, data.latent.dtype))
    masks = calendar_masks(data.months)
    years = max(rows.sum() for rows in masks.values())
    white = noise.stratified(math.ceil(_PILOT_VALUES / (2 * years)), years)
    for month, rows in masks.items():
        values = np.where(data.latent[rows] <= zero, 0, warp.back(data.latent[rows]))
        latent = (held_out[rows] + bias[month]).astype(np.float32) + spread[month].astype(np.float32) * white[
            :, : rows.sum()
        ]
        flat = latent.reshape(-1, shape[1])
        threshold[month] = threshold_for(dry_share_of(values, data.months[rows])[month], flat, warp)
        drawn = amounts(flat, np.full(len(flat), month), threshold, warp, noise).reshape(latent.shape)
        observed[month] = np.nansum(values, axis=0)
        expected[month] = np.sum(drawn.mean(axis=0), axis=0, where=np.isfinite(values))
        variance[month] = np.sum(drawn.var(axis=0), axis=0, where=np.isfinite(values))
    excess = pooled_ratio(observed, expected) - 1
    chance = pooled_ratio(variance, expected) / (pooled(expected) + 1e-12)
    return Margin(threshold, (1 + excess * np.maximum(1 - chance / (excess**2 + 1e-12), 0)).astype(np.float32))
