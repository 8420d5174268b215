"""The maps that `interpolate` writes, each with its fitted surfaces and their scores."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import months_of
from downscaler.core.sites import Sites
from downscaler.model import surfaces
from downscaler.products.extremes.tails import RETURN_PERIODS
from downscaler.stores import cf

Maps = tuple[xr.Dataset, dict[str, surfaces.Surface], dict[str, float]]


def mean_map(data: NDArray, known_at: list, cells: Sites, metric: str, units: str) -> Maps:
    surface = surfaces.fit_surface(known_at[0], np.nanmean(data, axis=0), known_at[1], metric)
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


def level_maps(data: NDArray, known_at: list, cells: Sites, metric: str, units: str) -> Maps:
    gev = surfaces.SpatialGev.fit(known_at[0], data, known_at[1], metric)
    names = {"_lower": ", lower end of the 90% interval", "": "", "_upper": ", upper end of the 90% interval"}
    dataset = xr.Dataset(
        coords={"return_period": cf.numbers("return_period", RETURN_PERIODS, "return period", "common_year")}
    )
    for (suffix, words), levels in zip(names.items(), gev.return_levels(RETURN_PERIODS), strict=True):
        attrs = {"long_name": f"return level{words}", "units": units}
        dataset[f"return_level{suffix}"] = cf.on_sites(cells, ("return_period",), levels, attrs)
    return dataset, gev.surfaces, gev.log_scores(data)


def factor_maps(data: NDArray, known_at: list, cells: Sites, metric: str, _: str) -> Maps:
    """One metric serves all months, chosen on the yearly mean."""
    logs = np.log(data)
    metric = surfaces.fit_surface(known_at[0], np.nanmean(logs, axis=0), known_at[0], metric).facts["metric"]
    fitted = {}
    for month, values in enumerate(logs):
        gauges = {name: column[np.isfinite(values)] for name, column in known_at[0].items()}
        fitted[f"month {month + 1}"] = surfaces.fit_surface(gauges, values[np.isfinite(values)], known_at[1], metric)
    dataset = cf.time_axis(months_of((2001, 2001)))
    maps = {
        "factor": (
            "gauge over grid precipitation, by calendar month; the year means nothing",
            [np.exp(s.mean) for s in fitted.values()],
        ),
        "log_factor_standard_deviation": ("uncertainty of the factor's logarithm", [s.spread for s in fitted.values()]),
    }
    for name, (words, values) in maps.items():
        dataset[name] = cf.on_sites(cells, ("time",), np.array(values), {"long_name": words, "units": "1"})
    return dataset, fitted, {}
