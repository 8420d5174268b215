"""One variable of a source at its own sites, whether its files are grids, station NetCDF or tables."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.inputs.files import is_table
from downscaler.inputs.gauges.series import SiteValues, read_series
from downscaler.inputs.gridded.fields import GaugesError, read_field
from downscaler.inputs.gridded.request import AbsentError, Request


def read_source(paths: Sequence[str], request: Request) -> SiteValues:
    """Where no file holds the day's highest or lowest temperature, it comes from the hours."""
    try:
        return _read(paths, request)
    except AbsentError as absent:
        if request.definition.of_day == "mean" or request.name:
            raise
        try:
            return _read(paths, replace(request, hours_of=TEMPERATURE))
        except AbsentError:
            raise absent from None


def _read(paths: Sequence[str], request: Request) -> SiteValues:
    tables, others = [path for path in paths if is_table(path)], [path for path in paths if not is_table(path)]
    if tables and not others:
        return read_series(tables, request)
    try:
        grid = _from_grids(others, request)
    except GaugesError:
        return read_series(paths, request)
    except AbsentError:
        if not tables:
            raise
        return read_series(tables, request)
    try:
        gauges = read_series(tables, request)
    except AbsentError:
        return grid
    raise InputError(
        f"{next(iter(grid.credits))} is a grid and {next(iter(gauges.credits))} a table, and both hold {request}. "
        "Name only one kind in `paths`."
    )


def _from_grids(paths: Sequence[str], request: Request) -> SiteValues:
    field = read_field(paths, request)
    sites = Sites.of_grid(field["lat"].values, field["lon"].values)
    values = field.values.reshape(len(field), len(sites))
    return SiteValues(
        field["time"].values, values, sites, *(field.attrs[name] for name in ("calendar", "credits", "summary"))
    )


def read_grid(paths: Sequence[str], units: str | None) -> xr.DataArray:
    """Monthly precipitation as `read_field` gives it, also from tables whose positions lie on a lattice."""
    if not all(map(is_table, paths)):
        return read_field(paths, Request(PRECIPITATION, units=units))
    read = read_series(paths, Request(PRECIPITATION, units=units, source=job.Source()))
    if not read.sites.is_rectilinear:
        raise InputError(f"{paths[0]}: its positions are gauges, and a grid is needed here. Name a gridded file.")
    axes = {"time": read.rows, "lat": read.sites.frame_lat, "lon": read.sites.frame_lon}
    attrs = {"lone_widths": (0.0, 0.0), "credits": read.credits, "summary": read.summary}
    return xr.DataArray(read.sites.to_frame(read.values), axes, tuple(axes), attrs=attrs)
