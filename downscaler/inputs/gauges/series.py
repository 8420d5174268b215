"""Precipitation tables, long or wide, as monthly mm/day by site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.inputs import units
from downscaler.inputs.gauges import stations
from downscaler.inputs.gauges.readings import Readings, read_readings
from downscaler.inputs.overlap import Part, overlay, value_range
from downscaler.inputs.stamps import Stamps, whole_months


@dataclass(frozen=True)
class _Block:
    """Sites of one file that share their dates."""

    path: str
    months: NDArray
    sites: NDArray  # names
    values: NDArray  # [month, site], mm/day


def read_series(paths: Sequence[str], target: job.Target) -> tuple[NDArray, NDArray, pd.DataFrame]:
    """The months, the values [month, site] and the positions. Sites without ids are named by position."""
    known = stations.Stations.read(target.stations, target.crs) if target.stations else None
    blocks: list[_Block] = []
    places = []
    for path in paths:
        readings = read_readings(path, target, known)
        if not (stated := target.units or readings.units):
            raise InputError(
                f"{path}: the file gives no units. Add them under `target:`, for instance "
                "`units: mm/day`, or `units: mm` for totals."
            )
        blocks += _blocks(readings, stated, path)
        places.append(readings.positions)
    positions = stations.one_position_each(pd.concat(places).rename_axis("station").reset_index(), paths[0])
    months, positions = reduce(np.union1d, (block.months for block in blocks)), positions.sort_index()
    names = positions.index
    values = overlay([_as_part(block, names) for block in blocks], months, len(names), lambda site: names[site])
    rows, columns = (np.isfinite(values).any(axis=axis) for axis in (1, 0))
    if not rows.any():
        raise InputError(f"{paths[0]}: holds no whole month of precipitation. Check its values.")
    return months[rows], values[rows].compress(columns, axis=1), positions[columns]


def _blocks(readings: Readings, stated: str, path: str) -> Iterator[_Block]:
    """Each site by its own time step: one table may hold ten-day and monthly gauges."""
    names, ecmwf = readings.positions.index.to_numpy(), units.is_ecmwf(readings.name, stated)
    for dates, sites, values in readings.by_shared_dates(path):
        where = f"{path}, site {names[sites[0]]}"
        stamps = Stamps.of_dates(dates)
        stamps.check(where)
        factor = units.precipitation_factor(stated, stamps, ecmwf=ecmwf, where=where)
        months, means, share = stamps.average(values * factor[:, None], np.arange(len(dates)))
        means = whole_months(means, share)
        units.require_clear_metres(means, stated, stamps, ecmwf=ecmwf, where=where)
        suspect = sites[units.is_impossible(means).any(axis=0).argmax()]  # the first, to name in a refusal
        means = units.checked_precipitation(means, f"{path}, site {names[suspect]}")
        yield _Block(path, months, names[sites], means)


def _as_part(block: _Block, names: pd.Index) -> Part:
    """Each gauge is held to its own range, so that a wet one does not excuse a dry one's errors."""
    places = names.get_indexer(block.sites)
    return Part(block.path, block.months, places, block.values, value_range(block.values, axis=0))
