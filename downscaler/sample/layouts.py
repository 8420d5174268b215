"""Saving the generated world as ERA5 and CMIP6 files really come."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, first_days, label, year_of
from downscaler.core.formulas import dew_point
from downscaler.core.variables import GRAVITY, PRECIPITATION, VARIABLES, height_of_level
from downscaler.sample.world import FIRST_SCENARIO_YEAR, Climate, orography

LABEL = {"generated": "true", "title": "Generated sample data from downscaler; not real"}
LEVELS = (850.0, 500.0, 200.0)
# South, north, west and east of what is saved of each variable.
_BASIN, _ASIA = (30, 38, 72, 82), (8, 46, 54, 96)
_AREAS = {"zg": _ASIA, "tas": (20, 40, 64, 86), "ts": (-6, 6, 160, 240), "psl": (34, 72, -30, -14)}
_ERA5 = {  # name, units and grid spacing
    "tas": ("t2m", "K", 0.5),
    "tdps": ("d2m", "K", 0.5),
    "prw": ("tcwv", "kg m**-2", 0.5),
    "ts": ("skt", "K", 2),
    "psl": ("msl", "Pa", 2),
    "zg": ("z", "m**2 s**-2", 2),
}
_CMIP_TIME = "days since 1850-01-01"
_CMIP_UNITS = {PRECIPITATION: "kg m-2 s-1", "huss": "1"}


@dataclass(frozen=True)
class Gcm:
    name: str
    calendar: str
    steps: tuple[float, float]  # of latitude and longitude
    grid_label: str
    forcing: int
    biases: dict[str, Any]


def _era5_axes(area: tuple[float, ...], step: float) -> tuple[NDArray, NDArray]:
    south, north, west, east = area
    return np.arange(north, south - step / 2, -step), np.arange(west, east + step / 2, step)


def _era5_file(
    path: Path, name: str, units: str, values: NDArray, months: NDArray, axes: tuple[NDArray, NDArray]
) -> None:
    hours = 6 if name == "tp" else 0  # accumulations are stamped 06:00
    stamps = first_days(months).astype(np.int64) + 3600 * hours
    time = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian", "standard_name": "time"}
    coords = {
        "number": 0,
        "valid_time": ("valid_time", stamps, time),
        "expver": ("valid_time", np.full(len(months), "0001")),
        "latitude": ("latitude", axes[0].astype(float), {"units": "degrees_north"}),
        "longitude": ("longitude", axes[1].astype(float), {"units": "degrees_east"}),
    }
    levels = {"pressure_level": ("pressure_level", list(LEVELS), {"units": "hPa"})} if values.ndim == 4 else {}
    dims = ("valid_time", *levels, "latitude", "longitude")
    path.parent.mkdir(parents=True, exist_ok=True)
    xr.Dataset({name: (dims, values.astype(np.float32), {"units": units})}, coords | levels, LABEL).to_netcdf(path)


def write_era5(folder: Path, climate: Climate, variables: tuple[str, ...], step: float) -> xr.DataArray:
    """Returns the fine precipitation in mm/day."""
    axes = _era5_axes(_BASIN, step)
    pr = climate.precipitation(axes[0][:, None], axes[1])
    _era5_file(folder / "era5/tp_monthly.nc", "tp", "m", pr / 1000, climate.months, axes)
    wanted = {*variables, "tdps"} if "huss" in variables else set(variables)  # ERA5 has the dew point instead
    for variable in _ERA5.keys() & wanted:
        name, units, spacing = _ERA5[variable]
        lat, lon = _era5_axes(_AREAS.get(variable, _BASIN), spacing)
        if variable == "zg":
            values = GRAVITY * np.stack([climate.field("zg", lat[:, None], lon, level) for level in LEVELS], axis=1)
        elif variable == "tdps":
            values = dew_point(*(climate.field(part, lat[:, None], lon) for part in ("huss", "ps")))
        else:
            values = climate.field(variable, lat[:, None], lon)
        _era5_file(folder / f"era5/{name}_monthly.nc", name, units, values, climate.months, (lat, lon))
    lat, lon = _era5_axes(_ASIA, 0.25)
    surface = GRAVITY * orography(lat[:, None], lon)[None]
    _era5_file(folder / "orography.nc", "z", "m**2 s**-2", surface, climate.months[:1], (lat, lon))
    return xr.DataArray(pr, [("time", climate.months), ("lat", axes[0]), ("lon", axes[1])])


def _month_bounds(months: NDArray, calendar: str) -> NDArray:
    """[month, 2] for consecutive months, in `_CMIP_TIME`."""
    starts = [
        cftime.datetime(year_of(month), calendar_month(month) + 1, 1, calendar=calendar)
        for month in range(months[0], months[-1] + 2)
    ]
    edges = cftime.date2num(starts, _CMIP_TIME, calendar).astype(float)
    return np.c_[edges[:-1], edges[1:]]


def write_cmip6(folder: Path, gcm: Gcm, member: str, climate: Climate, variable: str, *, with_history: bool) -> None:
    """Regional cuts of a global grid, with longitudes from 0 to 360, in ESGF's folder tree."""
    south, north, west, east = _AREAS.get(variable, _BASIN)
    lat, lon = np.arange(-90 + gcm.steps[0] / 2, 90, gcm.steps[0]), np.arange(0, 360, gcm.steps[1])
    lat = lat[(lat > south - 1.5 * gcm.steps[0]) & (lat < north + 1.5 * gcm.steps[0])]
    lon = lon[(lon - west + 1.5 * gcm.steps[1]) % 360 < east - west + 3 * gcm.steps[1]]
    coords = {"lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", lon, {"units": "degrees_east"})}
    if variable == "zg":
        below_ground = [orography(lat[:, None], lon) > height_of_level(level) for level in LEVELS]
        values = np.where(
            below_ground, np.nan, np.stack([climate.field("zg", lat[:, None], lon, p) for p in LEVELS], axis=1)
        )
        coords = {"plev": ("plev", 100 * np.array(LEVELS) + 1e-8, {"units": "Pa"})} | coords
    else:
        values = climate.field(variable, lat[:, None], lon) / (86400 if variable == PRECIPITATION else 1)
    bounds = _month_bounds(climate.months, gcm.calendar)
    past = year_of(climate.months) < FIRST_SCENARIO_YEAR
    experiments = [("ScenarioMIP", climate.scenario, ~past)]
    if with_history:
        experiments.append(("CMIP", "historical", past))
    for activity, experiment, rows in experiments:
        time = {"units": _CMIP_TIME, "calendar": gcm.calendar, "bounds": "time_bnds", "axis": "T"}
        attrs = {"units": _CMIP_UNITS.get(variable, VARIABLES[variable].units)}
        dataset = xr.Dataset(
            {
                variable: (("time", *coords), values[rows].astype(np.float32), attrs),
                "time_bnds": (("time", "bnds"), bounds[rows]),
            },
            {"time": ("time", bounds[rows].mean(axis=1), time), **coords},
            LABEL
            | {
                "source_id": gcm.name,
                "experiment_id": experiment,
                "variant_label": member,
                "table_id": "Amon",
                "license": "CC0",
            },
        )
        span = "-".join(label(month).replace("-", "") for month in climate.months[rows][[0, -1]])
        facets = (activity, "Sample", gcm.name, experiment, member, "Amon", variable, gcm.grid_label, "v20200101")
        place = folder.joinpath("CMIP6", *facets)
        place.mkdir(parents=True, exist_ok=True)
        name = f"{variable}_Amon_{gcm.name}_{experiment}_{member}_{gcm.grid_label}_{span}.nc"
        dataset.to_netcdf(place / name, encoding={variable: {"_FillValue": 1e20}})
