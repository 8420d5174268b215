"""Precipitation tables, long or wide, as monthly mm/day by site."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler import job
from downscaler.errors import InputError, suggest
from downscaler.inputs import stations, units
from downscaler.inputs.dates import MONTH_NUMBERS, TIME_KEYS, read_dates
from downscaler.inputs.stamps import Stamps, whole_months
from downscaler.inputs.tables import Table, key_of, read_table, units_of
from downscaler.months import label
from downscaler.variables import names_of

_VALUE_KEYS = (*sorted(names_of("pr")), "value", "p")
_NOTE_KEYS = ("remarks", "remark", "notes", "note", "comments", "comment", "flag", "flags")
_PLACE_KEYS = stations.STATION_KEYS + stations.NORTH_KEYS + stations.EAST_KEYS + stations.HEIGHT_KEYS


def read_series(paths: Sequence[str], target: job.Target) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Monthly values [month, site] and positions [site]. Sites without ids are named by position."""
    known = stations.Stations.read(target.stations, target.crs) if target.stations else None
    records, places = [], []
    for path in paths:
        table = _months_as_rows(read_table(path, TIME_KEYS + _PLACE_KEYS + _VALUE_KEYS))
        rows, positions, stated = _long_rows(table, target, known)
        if not (target.units or stated):
            raise InputError(
                f"{path}: the file gives no units. Add them under `target:`, for instance "
                "`units: mm/day`, or `units: mm` for totals."
            )
        records.append(_monthly(rows, target.units or stated or "", path).assign(path=path))
        places.append(positions)
    monthly = pd.concat(records).dropna().drop_duplicates(["site", "month", "value"])
    if monthly.empty:
        raise InputError(f"{paths[0]}: holds no whole month of precipitation. Check its values.")
    clashes = monthly[monthly.duplicated(["site", "month"], keep=False)].sort_values(["site", "month"])
    if len(clashes):
        one, other = clashes.iloc[0], clashes.iloc[1]
        raise InputError(
            f"{one['path']} and {other['path']} disagree on {one['site']} in "
            f"{label(one['month'])}. Keep only one of them."
        )
    values = monthly.pivot(index="month", columns="site", values="value")
    everywhere = pd.concat(places).rename_axis("station").reset_index()
    return values, stations.one_position_each(everywhere, paths[0]).loc[values.columns]


def _months_as_rows(table: Table) -> Table:
    """A row per year with a column per month becomes a row per month."""
    months = [heading for heading in table.cells if key_of(heading) in MONTH_NUMBERS]
    if len(months) < 3:
        return table
    keep = [heading for heading in table.cells if key_of(heading) in TIME_KEYS + _PLACE_KEYS]
    cells = table.cells.melt(keep, months, "month", "value")
    return Table(table.path, cells.set_axis(np.tile(table.cells.index, len(months))))


def _long_rows(
    table: Table, target: job.Target, known: stations.Stations | None
) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
    """Rows of `site`, `date` and `value`; the sites' positions; the units in the headings."""
    dates = read_dates(table)
    station = table.find(stations.STATION_KEYS)
    axes = [stations.find_axis(table, k) for k in (stations.NORTH_KEYS, stations.EAST_KEYS)]
    others = [h for h in table.cells if key_of(h) not in TIME_KEYS + _PLACE_KEYS + _NOTE_KEYS and h not in axes]
    if known is not None and station is None and not all(axes):
        ids = [heading.removesuffix(f" ({units_of(heading)})") for heading in others]
        if len(known.ids()) == 1 and table.find(_VALUE_KEYS):
            others, ids = [_value_column(table, target, others)], known.ids()
        positions = known.locate(ids, table.path)
        sites, dates = np.tile(positions.index, len(dates)), np.repeat(dates, len(others))
    else:
        others = [_value_column(table, target, others)] if station or all(axes) else others
        sites, positions = _sites_of_rows(table, station, target, known)
    values = units.mask_missing_codes(table.numbers(others).ravel(), "pr")
    stated = {units_of(heading) for heading in others}
    rows = pd.DataFrame({"site": sites, "date": dates, "value": values})
    return rows, positions, stated.pop() if len(stated) == 1 else None


def _value_column(table: Table, target: job.Target, others: list[str]) -> str:
    heading = table.find([key_of(target.name)] if target.name else _VALUE_KEYS)
    if heading is None and (target.name or len(others) != 1):
        raise InputError(
            f"{table.path}: which column holds precipitation? Set `name:` under `target:`. "
            + suggest(target.name or "precipitation", others)
        )
    return heading or others[0]


def _sites_of_rows(
    table: Table, station: str | None, target: job.Target, known: stations.Stations | None
) -> tuple[NDArray, pd.DataFrame]:
    if station and known is not None:
        codes, ids = pd.factorize(table.cells[station].str.strip())
        positions = known.locate(list(ids), table.path)
        return positions.index.to_numpy()[codes], positions
    places = stations.read_positions(table, target.crs).round(5)
    if station:
        places["station"] = table.cells[station].str.strip().to_numpy()
        return places["station"].to_numpy(), stations.one_position_each(places, table.path)
    codes = places.groupby(["lat", "lon"], sort=False).ngroup().to_numpy()
    positions = places.drop_duplicates(["lat", "lon"]).assign(unnamed=True)
    positions.index = [f"{y:.8g}N {x:.8g}E" for y, x in zip(positions.lat, positions.lon, strict=True)]
    return positions.index.to_numpy()[codes], positions


def _monthly(rows: pd.DataFrame, stated: str, path: str) -> pd.DataFrame:
    """Each site by its own time step: one table may hold ten-day and monthly gauges."""
    parts = []
    for site, series in rows.drop_duplicates().groupby("site", sort=False):
        where = f"{path}, site {site}"
        stamps = Stamps.of_dates(series["date"].to_numpy())
        stamps.check(where)
        factor = units.precipitation_factor(stated, stamps, ecmwf=stated == "m", where=where)
        months, means, share = stamps.average(series["value"].to_numpy() * factor, np.arange(len(series)))
        parts.append(
            (np.full(len(months), site), months, units.checked_precipitation(whole_months(means, share), where))
        )
    columns = map(np.concatenate, zip(*parts, strict=True))
    return pd.DataFrame(dict(zip(("site", "month", "value"), columns, strict=True)))
