"""`qdm`: xsdba's quantile delta mapping from coarse precipitation, by site and calendar month."""

import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, first_days
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import Regression, Training, fit_with_folds
from downscaler.model.predictors.features import Features
from downscaler.stats.warp import Warp

QUANTILES = 20


@dataclass(frozen=True)
class Qdm(Regression):
    """y = x F_obs⁻¹(τ) / F_coarse⁻¹(τ), where τ is the rank of coarse precipitation x in its own climate.

    That climate is the training years', moved by the run's slow change, so that a month's value
    does not depend on which other months are asked for. The factor is that of the nearest quantile.
    Cannon, Sobie and Murdock (2015), doi:10.1175/JCLI-D-14-00754.1.
    """

    warp: Warp
    quantiles: Annotated[Array, Dims("calendar_month", "quantile", "site", units="mm/day")]  # of coarse precipitation
    factors: Annotated[Array, Dims("calendar_month", "quantile", "site")]

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        return fit_with_folds(cls.on, data, tasks)

    @classmethod
    def on(cls, data: Training) -> Self:
        import xsdba

        warp, time = data.warp, first_days(data.months)
        observed = warp.back(data.latent.copy()) + warp.offset
        coarse = np.where(np.isnan(observed), np.nan, _coarse(data.features, warp))
        ref, hist = (
            xr.DataArray(v, {"time": time}, ("time", "site"), attrs={"units": "mm/d"}) for v in (observed, coarse)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about sites with no value in some calendar month
            fitted = xsdba.QuantileDeltaMapping.train(ref, hist, nquantiles=QUANTILES, kind="*", group="time.month").ds
        fitted = fitted.reindex(month=np.arange(1, 13)).transpose("month", "quantiles", "site")
        return cls(warp, fitted["hist_q"].fillna(0).values, fitted["af"].fillna(1).values)

    def predict(self, features: Features) -> NDArray:
        coarse = weather = _coarse(features, self.warp)
        if features.slow is not None:
            weather = _coarse(replace(features, values=features.values - features.slow), self.warp)
        factor = np.empty_like(coarse)
        for month in np.unique(calendar_month(features.months)):
            rows, levels = calendar_month(features.months) == month, self.quantiles[month]
            midpoints = (levels[1:, None] + levels[:-1, None]) / 2  # [quantile - 1, 1, site]
            nearest = (weather[rows] > midpoints).sum(axis=0, dtype=np.uint8)
            factor[rows] = np.take_along_axis(self.factors[month], nearest, 0)
        return self.warp.forward(np.maximum(coarse * factor - self.warp.offset, 0))


def _coarse(features: Features, warp: Warp) -> NDArray:
    """Coarse precipitation at the sites, plus the warp's offset so that ratios are defined."""
    group = next(group for group in features.groups if group.is_coarse_target)
    return warp.back(features.at_sites(group, with_cycle=True)) + warp.offset
