"""Saving the generated world as ERA5 and CMIP6 files really come."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, days_in, first_days, label, year_of
from downscaler.core.formulas import dew_point
from downscaler.core.variables import GRAVITY, PRECIPITATION, VARIABLES, height_of_level
from downscaler.sample.days import TEMPERATURES, Days
from downscaler.sample.world import FIRST_SCENARIO_YEAR, Climate, orography

LABEL = {"generated": "true", "title": "Generated sample data from downscaler; not real"}
LEVELS = (850.0, 500.0, 200.0)
# South, north, west and east of what is saved of each variable.
_BASIN, _ASIA = (30, 38, 72, 82), (8, 46, 54, 96)
_AREAS = {"zg": _ASIA, "ts": (-6, 6, 160, 240), "psl": (34, 72, -30, -14)}
_AREAS |= dict.fromkeys(TEMPERATURES, (20, 40, 64, 86))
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
DAILY_YEARS = 20  # the last of the observed ones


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


def _era5_coords(axes: tuple[NDArray, NDArray]) -> dict[str, Any]:
    return {
        "number": 0,
        "latitude": ("latitude", axes[0].astype(float), {"units": "degrees_north"}),
        "longitude": ("longitude", axes[1].astype(float), {"units": "degrees_east"}),
    }


def _era5_file(
    path: Path, name: str, units: str, values: NDArray, months: NDArray, axes: tuple[NDArray, NDArray]
) -> None:
    hours = 6 if name == "tp" else 0  # accumulations are stamped 06:00
    stamps = first_days(months).astype(np.int64) + 3600 * hours
    time = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian", "standard_name": "time"}
    coords = _era5_coords(axes) | {
        "valid_time": ("valid_time", stamps, time),
        "expver": ("valid_time", np.full(len(months), "0001")),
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


def write_era5_days(folder: Path, climate: Climate, pr: xr.DataArray) -> None:
    """The days of the last years of `pr`, as `fetch era5` saves ERA5's daily statistics."""
    pr = pr.isel(time=slice(-12 * DAILY_YEARS, None))
    months, lat, lon = (pr[axis].values for axis in pr.dims)
    days = Days(replace(climate, months=months), days_in(months).astype(int), lat[:, None], lon)
    monthly = {name: climate.field(name, lat[:, None], lon)[-len(months) :] for name in TEMPERATURES}
    fields = {"tp": days.precipitation(pr.values) / 1000} | days.temperatures(monthly)
    time = {"units": f"days since {label(months[0])}-01 00:00:00", "calendar": "proleptic_gregorian"}
    coords = {"valid_time": ("valid_time", np.arange(len(fields["tp"])), time), **_era5_coords((lat, lon))}
    (folder / "era5/daily").mkdir(exist_ok=True)
    for name, values in fields.items():
        variable = ("valid_time", "latitude", "longitude"), values, {"units": "m day-1" if name == "tp" else "K"}
        xr.Dataset({name: variable}, coords, LABEL).to_netcdf(folder / f"era5/daily/{name}_daily.nc")


def _month_bounds(months: NDArray, calendar: str) -> NDArray:
    """[month, 2] for consecutive months, in `_CMIP_TIME`."""
    starts = [
        cftime.datetime(year_of(month), calendar_month(month) + 1, 1, calendar=calendar)
        for month in range(months[0], months[-1] + 2)
    ]
    edges = cftime.date2num(starts, _CMIP_TIME, calendar).astype(float)
    return np.c_[edges[:-1], edges[1:]]


def write_cmip6(
    folder: Path, gcm: Gcm, member: str, climate: Climate, variable: str, *, with_history: bool, table: str = "Amon"
) -> None:
    """Regional cuts of a global grid, with longitudes from 0 to 360, in ESGF's folder tree. `day` has only `pr`."""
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
        values = climate.field(variable, lat[:, None], lon)
    months, bounds = climate.months, _month_bounds(climate.months, gcm.calendar)
    if table == "day":
        lengths = np.diff(bounds).ravel().astype(int)
        values = Days(climate, lengths, lat[:, None], lon).precipitation(values)
        months, bounds = np.repeat(months, lengths), np.arange(bounds[0, 0], bounds[-1, 1])[:, None] + [0, 1]
    if variable == PRECIPITATION:
        values = values / 86400
    past = year_of(months) < FIRST_SCENARIO_YEAR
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
                "table_id": table,
                "license": "CC0",
            },
        )
        ends = cftime.num2date(dataset["time"].values[[0, -1]], _CMIP_TIME, gcm.calendar)
        span = "-".join(date.strftime("%Y%m%d" if table == "day" else "%Y%m") for date in ends)
        facets = (activity, "Sample", gcm.name, experiment, member, table, variable, gcm.grid_label, "v20200101")
        place = folder.joinpath("CMIP6", *facets)
        place.mkdir(parents=True, exist_ok=True)
        name = f"{variable}_{table}_{gcm.name}_{experiment}_{member}_{gcm.grid_label}_{span}.nc"
        dataset.to_netcdf(place / name, encoding={variable: {"_FillValue": 1e20}})
