"""Gauges from tables and station NetCDF, as monthly or daily values by site."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.inputs import units
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import is_table
from downscaler.inputs.gauges import stations
from downscaler.inputs.gauges.blocks import Block, Gauges
from downscaler.inputs.gauges.readings import read_gauge_table
from downscaler.inputs.gauges.station_files import read_station_file
from downscaler.inputs.gridded.fields import absent, require_believable
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.overlap import Part, overlay, value_range
from downscaler.inputs.periods import DAY, MONTH, NotDailyError, months_from_days, require_room, whole


@dataclass(frozen=True)
class Series:
    rows: NDArray
    values: NDArray  # [row, site]
    positions: pd.DataFrame  # by name; sites without ids are named by position
    calendar: str
    credits: Credits


def read_series(paths: Sequence[str], source: job.Source, request: Request) -> Series:
    known = stations.Stations.read(source.stations, source.crs) if source.stations and paths else None
    found = [
        (read_gauge_table if is_table(path) else read_station_file)(path, source, request, known) for path in paths
    ]
    files = [file for file in found if isinstance(file, Gauges)]
    if not files:
        raise absent(paths, request, [name for file in found if isinstance(file, list) for name in file])
    places = pd.concat([file.positions for file in files]).rename_axis("station").reset_index()
    positions = stations.one_position_each(places.dropna(subset=["lat", "lon"]), files[0].path).sort_index()
    names, period = positions.index, request.period
    blocks = [(file, block) for file in files for block in file.blocks]
    usable = [(file, block) for file, block in blocks if period == MONTH or block.stamps.step_days < 1.01]
    if not usable:
        raise NotDailyError(f"{files[0].path}: its {request} has steps longer than a day. Supply daily values.")
    parts = [_part(file, block, names, request) for file, block in usable]
    rows = reduce(np.union1d, (part.rows for part in parts))
    require_room(len(rows), len(names), period, files[0].path)
    values = overlay(parts, rows, len(names), period, lambda site: names[site])
    has_row, has_site = (np.isfinite(values).any(axis=axis) for axis in (1, 0))
    if not has_row.any():
        raise InputError(f"{files[0].path}: holds no whole {period.name} of {request}. Check its values.")
    values, credits = values[has_row].compress(has_site, axis=1), {file.path: file.credit for file in files}
    return Series(rows[has_row], values, positions[has_site], usable[0][1].stamps.calendar, credits)


def _part(file: Gauges, block: Block, names: pd.Index, request: Request) -> Part:
    """Each gauge is held to its own range, so that a wet one does not excuse a dry one's errors."""
    rows, means = _averaged(file, block, request)
    places = names.get_indexer(block.sites)
    means = means[:, places >= 0]
    return Part(file.path, rows, places[places >= 0], means, value_range(means, axis=0))


def _averaged(file: Gauges, block: Block, request: Request) -> tuple[NDArray, NDArray]:
    """Each site by its own time step: one table may hold ten-day and monthly gauges."""
    stamps, where = block.stamps, f"{file.path}, site {block.sites[0]}"
    request.require_steps(stamps.step_days, where)
    if not file.units:
        example = "`units: mm/day`, or `units: mm` for totals" if request.definition.accumulates else "`units: degC`"
        raise InputError(f"{file.path}: the file gives no units. Add them beside its `paths`, for instance {example}.")
    stamps.check(where)
    if request.needs_days(stamps.step_days):
        return months_from_days(*_averaged(file, block, replace(request, period=DAY)), stamps.calendar)
    values, ecmwf = units.mask_missing_codes(block.values, request.variable), units.is_ecmwf(file.name, file.units)
    if request.definition.accumulates:
        values = values * units.precipitation_factor(file.units, stamps, ecmwf=ecmwf, where=where)[:, None]
    else:
        values = units.convert(values.astype(float), request.variable, file.units, where)
    rows, means, share = stamps.average(values, np.arange(len(values)), request.period, request.definition.of_day)
    means = whole(means, share)
    require_believable(means, request, f"{file.path}, variable '{file.name}'")
    if not request.definition.accumulates:
        return rows, means
    if request.period == DAY:
        return rows, np.where(means < -0.02, np.nan, np.maximum(means, 0))
    units.require_clear_metres(means, file.units, stamps, ecmwf=ecmwf, where=where)
    suspect = block.sites[units.is_impossible(means).any(axis=0).argmax()]  # the first, to name in a refusal
    return rows, units.checked_precipitation(means, f"{file.path}, site {suspect}")
