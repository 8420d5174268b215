"""`interpolate`: map a gauge statistic onto a grid, with its uncertainty."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.analysis.tails import RETURN_PERIODS
from downscaler.errors import InputError, suggest
from downscaler.grids.covariates import covariates
from downscaler.grids.terrain import at_sites
from downscaler.inputs.fields import Request, read_field
from downscaler.inputs.files import expand
from downscaler.inputs.gauge_values import read_column, read_yearly
from downscaler.inputs.sites import Sites
from downscaler.inputs.target import LEAST_YEARS, Record, read_record
from downscaler.inputs.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.methods import surfaces
from downscaler.metrics.groups import monthly_mean
from downscaler.months import months_of
from downscaler.outputs import cf
from downscaler.outputs.exports import whole_file
from downscaler.outputs.member_array import on_time_axis

STATISTICS = ("mean", "gev", "factors")
LEAST_GAUGES, MOST_GAUGES, MOST_POINTS = 5, 3000, 2 * 10**6
_DRIZZLE = 0.05  # mm/day; keeps the ratio of two nearly dry months near one


@dataclass(frozen=True)
class Interpolated:
    path: Path
    fits: dict[str, dict[str, Any]]
    log_scores: dict[str, float]


def interpolate(
    stations: str | os.PathLike,
    *,
    to: str | os.PathLike,
    values: str | os.PathLike | None = None,
    column: str | None = None,
    statistic: str = "mean",
    units: str | None = None,
    grid: str | os.PathLike | None = None,
    step: float | None = None,
    crs: str | None = None,
    elevation: str | os.PathLike | None = None,
    coast: str | os.PathLike | None = None,
    metric: str = "auto",
) -> Interpolated:
    """Write a CF NetCDF map; docs/gauges.md describes the arguments."""
    for given, known in ((statistic, STATISTICS), (metric, ("auto", *surfaces.METRICS))):
        if given not in known:
            raise InputError(f"'{given}' is not known. {suggest(given, known)}")
    if (values is None) == (column is None) or (column and statistic != "mean"):
        raise InputError("Give either --values, or --column with the statistic `mean`.")
    if statistic == "factors" and grid is None:
        raise InputError("Factors compare the gauges with a precipitation grid. Name it with --grid.")
    if Path(to).exists() and b"written by downscaler" not in Path(to).read_bytes():
        raise InputError(f"{to}: exists and was not written by downscaler. Name another file.")
    positions, field = (os.fspath(stations), read_field(expand([os.fspath(grid)]), Request("pr")) if grid else None)
    table = read_column(positions, column, crs) if column else read_yearly(str(values), positions, crs)
    if table is None:
        paths = expand([str(values)])
        record = read_record(
            paths, job.Target(paths=tuple(paths), stations=positions, units=units, crs=crs), None, None
        )
        gauges, units = record.sites, "mm day-1"
        data = _factors(record, field, str(values)) if statistic == "factors" else _yearly(record, statistic)
    elif statistic == "factors":
        raise InputError(f"{values}: factors need monthly values.")
    else:
        gauges, data = table
    cells = Sites.of_grid(field["lat"].values, field["lon"].values) if field is not None else _grid_around(gauges, step)
    counts = np.isfinite(data).sum(axis=0)
    keep = (
        (counts >= surfaces.LEAST_YEARS) & (np.fmax.reduce(data) > np.fmin.reduce(data))
        if statistic == "gev"
        else counts > 0
    )
    if not LEAST_GAUGES <= keep.sum() <= MOST_GAUGES:
        raise InputError(
            f"{values or stations}: {keep.sum()} gauges have enough values; a map needs "
            f"{LEAST_GAUGES} to {MOST_GAUGES:,}."
        )
    known_at = covariates(
        gauges.subset(keep), cells, *(os.fspath(path) if path else None for path in (elevation, coast))
    )
    make = {"mean": _mean_map, "gev": _level_maps, "factors": _factor_maps}[statistic]
    dataset, fitted, scores = make(data[:, keep], known_at, cells, metric, units or "1")
    fits = {name: surface.facts for name, surface in fitted.items()}
    attrs = {
        "Conventions": "CF-1.11",
        "title": f"Gauge {statistic}, interpolated",
        "history": "written by downscaler",
        "fits": json.dumps(fits),
    }
    with whole_file(Path(to)) as partial:
        cf.prepared(dataset.merge(cf.site_axes(cells)).assign_attrs(attrs)).to_netcdf(partial)
    return Interpolated(Path(to), fits, scores)


def _grid_around(gauges: Sites, step: float | None) -> Sites:
    box = gauges.extent
    step = step or float(f"{max(np.ptp(box.lat), np.ptp(box.lon), 0.1) / 60:.1g}")
    lat, lon = (
        step * np.arange(np.floor(low / step) - 1, np.ceil(high / step) + 2) for low, high in (box.lat, box.lon)
    )
    if len(lat) * len(lon) > MOST_POINTS:
        raise InputError(f"--step {step:g}: the grid would have more than {MOST_POINTS:,} cells. Take a larger step.")
    return Sites.of_grid(lat.round(5), lon.round(5))


def _yearly(record: Record, statistic: str) -> NDArray:
    """Each whole year's wettest month; or the mean of the calendar months' means, which gaps do not bias."""
    calendar = np.unique(record.months % 12)
    if statistic == "mean":
        return monthly_mean(record.values, record.months)[calendar].mean(axis=0, keepdims=True)
    axis = months_of((record.months[0] // 12, record.months[-1] // 12))
    return on_time_axis(record.values, record.months, axis).reshape(-1, 12, len(record.sites))[:, calendar].max(axis=1)


def _factors(record: Record, field: Any, where: str) -> NDArray:
    """[12, gauge]: the gauge's mean over the grid's, in the months that both have."""
    gridded = on_time_axis(at_sites(field, record.sites), field["time"].values, record.months)
    both = np.isfinite(record.values * gridded)
    gauge, grid = (monthly_mean(np.where(both, part, np.nan), record.months) for part in (record.values, gridded))
    enough = np.array([both[record.months % 12 == month].sum(axis=0) for month in range(12)]) >= LEAST_YEARS
    if not (enough.sum(axis=1) >= LEAST_GAUGES).all():
        raise InputError(
            f"{where}: each calendar month needs {LEAST_GAUGES} gauges that share {LEAST_YEARS} years with the grid."
        )
    ratio = gauge[enough].mean() / grid[enough].mean()
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(f"{where}: the gauges have {ratio:.3g} times the grid's precipitation. Check --units.")
    return np.where(enough, (gauge + _DRIZZLE) / (grid + _DRIZZLE), np.nan)


Maps = tuple[xr.Dataset, dict[str, surfaces.Surface], dict[str, float]]


def _mean_map(data: NDArray, known_at: list, cells: Sites, metric: str, units: str) -> Maps:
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


def _level_maps(data: NDArray, known_at: list, cells: Sites, metric: str, units: str) -> Maps:
    gev = surfaces.SpatialGev.fit(known_at[0], data, known_at[1], metric)
    names = {"_lower": ", lower end of the 90% interval", "": "", "_upper": ", upper end of the 90% interval"}
    dataset = xr.Dataset(
        coords={"return_period": cf.numbers("return_period", RETURN_PERIODS, "return period", "common_year")}
    )
    for (suffix, words), levels in zip(names.items(), gev.return_levels(RETURN_PERIODS), strict=True):
        attrs = {"long_name": f"return level{words}", "units": units}
        dataset[f"return_level{suffix}"] = cf.on_sites(cells, ("return_period",), levels, attrs)
    return dataset, gev.surfaces, gev.log_scores(data)


def _factor_maps(data: NDArray, known_at: list, cells: Sites, metric: str, _: str) -> Maps:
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
