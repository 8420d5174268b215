"""The maps that `interpolate` writes, each with its fitted surfaces and their scores."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.sites import Sites
from downscaler.model import surfaces
from downscaler.products.extremes.tails import RETURN_PERIODS
from downscaler.stores import cf

Maps = tuple[xr.Dataset, dict[str, surfaces.Surface], dict[str, float]]
Covariates = list[dict[str, NDArray]]  # of the gauges, then of the cells


def mean_map(data: NDArray, covariates: Covariates, cells: Sites, metric: str, units: str) -> Maps:
    """A GP through each gauge's mean of `data` [row, gauge]; never below zero if no gauge is."""
    of_gauges, of_cells = covariates
    surface = surfaces.fit_surface(of_gauges, np.nanmean(data, axis=0), of_cells, metric)
    mean = np.maximum(surface.mean, 0) if np.nanmin(data) >= 0 else surface.mean
    dataset = xr.Dataset(
        {
            "mean": cf.on_sites(cells, (), mean, {"long_name": "mean of the gauges' values", "units": units}),
            "standard_deviation": cf.on_sites(
                cells, (), surface.spread, {"long_name": "uncertainty of that mean", "units": units}
            ),
        }
    )
    return dataset, {"mean": surface}, {}


def level_maps(data: NDArray, covariates: Covariates, cells: Sites, metric: str, units: str) -> Maps:
    """Return levels with 90% intervals, from yearly maxima [year, gauge] with NaN for gaps."""
    of_gauges, of_cells = covariates
    gev = surfaces.SpatialGev.fit(of_gauges, data, of_cells, metric)
    names = {"_lower": ", lower end of the 90% interval", "": "", "_upper": ", upper end of the 90% interval"}
    dataset = xr.Dataset(
        coords={"return_period": cf.numbers("return_period", RETURN_PERIODS, "return period", "common_year")}
    )
    for (suffix, words), levels in zip(names.items(), gev.return_levels(RETURN_PERIODS), strict=True):
        attrs = {"long_name": f"return level{words}", "units": units}
        dataset[f"return_level{suffix}"] = cf.on_sites(cells, ("return_period",), levels, attrs)
    return dataset, gev.surfaces, gev.log_scores(data)
