"""One variable of a source at its own sites, whether its files are grids, station NetCDF or tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import within
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import TEMPERATURE
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import is_table
from downscaler.inputs.gauges.series import read_series
from downscaler.inputs.gridded.fields import GaugesError, read_field
from downscaler.inputs.gridded.request import AbsentError, Request


@dataclass(frozen=True)
class SiteValues:
    rows: NDArray  # of the request's period, ascending
    values: NDArray  # [row, site]
    sites: Sites
    calendar: str
    credits: Credits


def read_source(paths: Sequence[str], source: job.Source, request: Request) -> SiteValues:
    """Where no file holds the day's highest or lowest temperature, it comes from the hours."""
    try:
        return _read(paths, source, request)
    except AbsentError as absent:
        if request.definition.of_day == "mean" or request.name:
            raise
        try:
            return _read(paths, source, replace(request, hours_of=TEMPERATURE))
        except AbsentError:
            raise absent from None


def _read(paths: Sequence[str], source: job.Source, request: Request) -> SiteValues:
    tables, others = [path for path in paths if is_table(path)], [path for path in paths if not is_table(path)]
    if tables and not others:
        return _from_gauges(tables, source, request)
    try:
        grid = _from_grids(others, request)
    except GaugesError:
        return _from_gauges(paths, source, request)
    except AbsentError:
        if not tables:
            raise
        return _from_gauges(tables, source, request)
    try:
        gauges = _from_gauges(tables, source, request)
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
    return SiteValues(field["time"].values, values, sites, field.attrs["calendar"], field.attrs["credits"])


def _from_gauges(paths: Sequence[str], source: job.Source, request: Request) -> SiteValues:
    series = read_series(paths, source, request)
    sites = Sites.of_positions(series.positions)
    order = np.argsort(sites.index)
    wanted = within(request.period.month_of(series.rows), request.years or (0, 9999))
    values = series.values[wanted].take(order, axis=1)
    return SiteValues(series.rows[wanted], values, sites.subset(order), series.calendar, series.credits)
