"""One table of gauges, whatever its layout, as a list of readings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import month_of
from downscaler.inputs.gauges import stations
from downscaler.inputs.gauges.blocks import Block, Gauges
from downscaler.inputs.gauges.columns import VALUE_KEYS, holds_variable, value_column
from downscaler.inputs.gauges.dates import MONTH_NUMBERS, read_dates
from downscaler.inputs.gauges.headings import (
    EAST_KEYS,
    HEIGHT_KEYS,
    NORTH_KEYS,
    STATION_KEYS,
    TIME_KEYS,
    gauge_of,
    key_of,
    units_of,
)
from downscaler.inputs.gauges.table_files import read_table
from downscaler.inputs.gauges.tables import Table
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.stamps import Stamps, repeated_step

_NOTE_KEYS = ("remarks", "remark", "notes", "note", "comments", "comment", "flag", "flags")
_PLACE_KEYS = STATION_KEYS + NORTH_KEYS + EAST_KEYS + HEIGHT_KEYS


@dataclass(frozen=True)
class Readings:
    dates: NDArray  # distinct and ascending
    positions: pd.DataFrame  # of the distinct sites, by name
    date: NDArray  # [reading], into `dates`
    site: NDArray  # [reading], into `positions`
    value: NDArray  # [reading]

    def by_shared_dates(self, path: str) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Dates, sites and values [date, site]. A whole grid is one group, and a gauge with gaps its own."""
        # Sites with the same dates have the same sum of their dates' hashes. 32 bits each keep the sum exact.
        marks = (pd.util.hash_array(self.dates) >> 32).astype(float)
        group_of_site, groups = pd.factorize(np.bincount(self.site, marks.take(self.date)))
        members: Iterable = [slice(None)]
        if len(groups) > 1:
            members = pd.Series(self.site).groupby(group_of_site[self.site]).indices.values()
        for rows in members:
            (dates, row), (sites, column) = _renumbered(self.date[rows]), _renumbered(self.site[rows])
            cell, value = row * len(sites) + column, self.value[rows]
            values = np.full(len(dates) * len(sites), np.nan)
            values[cell] = value
            # Of two readings for one date, the later has overwritten the earlier.
            kept = values.take(cell)
            lost = (kept != value) & ~(np.isnan(kept) & np.isnan(value))
            if lost.any():
                site, date = self.site[rows][lost][0], self.dates[self.date[rows][lost][:1]]
                raise repeated_step(month_of(date)[0], f"{path}, site {self.positions.index[site]}")
            yield self.dates[dates], sites, values.reshape(len(dates), -1)


def _renumbered(codes: NDArray) -> tuple[NDArray, NDArray]:
    """As `np.unique` with its inverse, but without sorting."""
    used = np.bincount(codes) > 0
    return np.flatnonzero(used), codes if used.all() else (used.cumsum() - 1)[codes]


def read_gauge_table(path: str, request: Request, known: stations.Stations | None) -> Gauges | list[str]:
    """The table's gauges, or its headings if it does not hold the wanted variable."""
    table = _months_as_rows(read_table(path, TIME_KEYS + _PLACE_KEYS + VALUE_KEYS))
    station = table.find(STATION_KEYS)
    axes = [stations.find_axis(table, keys) for keys in (NORTH_KEYS, EAST_KEYS)]
    others = [h for h in table.headings if key_of(h) not in TIME_KEYS + _PLACE_KEYS + _NOTE_KEYS and h not in axes]
    is_long = known is None or station or all(axes)
    has_variables = any(key_of(heading) in VALUE_KEYS or heading == request.name for heading in others)
    # A gauge may be called P or T.
    if not is_long and known is not None and (not has_variables or known.are_most_of(list(map(gauge_of, others)))):
        columns, ids = others, list(map(gauge_of, others))  # a column for each gauge
        if not holds_variable(path, _shared_units(columns), request):
            return ["a column for each gauge, of another variable"]
    elif heading := value_column(table, others, request):
        columns, ids = [heading], [] if known is None else known.ids()
        if not is_long and known and len(ids) > 1:
            ids = [known.named_in(path)]
    else:
        return others
    date, dates = read_dates(table)
    if is_long or known is None:
        site, positions = _sites_of_rows(table, station, axes, request.declared, known)
    else:
        positions = known.locate(ids, path)
        site, date = np.repeat(np.arange(len(ids)), len(date)), np.tile(date, len(ids))
    # Two spellings can mean one site.
    site, positions = pd.factorize(positions.index)[0].take(site), positions[~positions.index.duplicated()]
    readings = Readings(
        dates,
        positions,
        date,
        site,
        table.numbers(
            columns, blanks=_words(request.declared.missing), traces=_words(request.declared.trace)
        ).T.ravel(),
    )
    names = positions.index.to_numpy()
    blocks = [Block(Stamps.of_dates(on), names[at], values) for on, at, values in readings.by_shared_dates(path)]
    return Gauges(path, key_of(columns[0]), {"units": _shared_units(columns)}, blocks, positions)


def _words(codes: tuple[float | str, ...] | None) -> set[str]:
    return {code.strip().lower() for code in codes or () if isinstance(code, str)}


def _shared_units(headings: list[str]) -> str | None:
    stated = set(map(units_of, headings))
    return stated.pop() if len(stated) == 1 else None


def _months_as_rows(table: Table) -> Table:
    """A row per year with a column per month becomes a row per month."""
    months = [heading for heading in table.headings if key_of(heading) in MONTH_NUMBERS]
    if len(months) < 3:
        return table
    keys = table.cells.select([heading for heading in table.headings if key_of(heading) in TIME_KEYS + _PLACE_KEYS])
    value = f"value ({stated})" if (stated := _shared_units(months)) else "value"
    parts = (
        keys.append_column("month", pa.repeat(key_of(month), len(table.lines))).append_column(value, table.cells[month])
        for month in months
    )
    return replace(table, cells=pa.concat_tables(parts), lines=np.tile(table.lines, len(months)))


def _sites_of_rows(
    table: Table, station: str | None, axes: list[str | None], source: job.Source, known: stations.Stations | None
) -> tuple[NDArray, pd.DataFrame]:
    if station and known is not None:
        codes, sites = table.distinct([station])
        return codes, known.locate(list(sites.text(station)), table.path)
    codes, sites = table.distinct([heading for heading in (station, *axes) if heading] or table.headings[:1])
    positions = stations.read_positions(sites, source.crs).round(5)
    if station:
        names = sites.text(station)
        return codes, stations.one_position_each(positions.assign(station=names), table.path).loc[names]
    positions.index = stations.names_from_positions(positions)
    return codes, positions.assign(unnamed=True)
