"""One value per gauge, or per gauge and year, for mapping."""

import numpy as np
import pandas as pd

from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION
from downscaler.core.words import suggest
from downscaler.inputs.gauges import stations
from downscaler.inputs.gauges.dates import MONTH_NUMBERS
from downscaler.inputs.gauges.headings import STATION_KEYS, TIME_KEYS, YEAR_KEYS, gauge_of, key_of
from downscaler.inputs.gauges.table_files import read_table
from downscaler.inputs.quality.values import mask_missing_codes


def read_column(path: str, name: str, crs: str | None) -> tuple[Sites, np.ndarray]:
    """[1, gauge], from the table of positions itself."""
    known = stations.Stations.read(path, crs)
    table, positions = known.table, known.locate(known.ids(), path)
    heading = table.find([key_of(name)])
    if heading is None:
        raise InputError(f"{path}: has no column '{name}'. {suggest(name, table.headings)}")
    if positions.index.has_duplicates:
        raise InputError(f"{path}: lists a gauge twice. Keep one row for each.")
    # Like a height, the column may be negative, so -9 is no code.
    return _placed(positions, mask_missing_codes(table.numbers([heading]).T, "orog"))


def read_yearly(path: str, stations_path: str, crs: str | None) -> tuple[Sites, np.ndarray] | None:
    """[year, gauge] from a table with a row per year and a column per gauge; None for any other table."""
    table = read_table(path, TIME_KEYS + STATION_KEYS)
    year = table.find(YEAR_KEYS)
    ids = [heading for heading in table.headings if heading != year]
    if year is None or any(key_of(heading) in (*TIME_KEYS, *MONTH_NUMBERS, *STATION_KEYS) for heading in ids):
        return None
    years = table.numbers([year], required=True)[:, 0]
    if (years % 1).any():
        return None
    if (repeated := pd.Index(years).duplicated()).any():
        raise table.refuse(year, repeated, "stands twice. Keep one row for each year.")
    positions = stations.Stations.read(stations_path, crs).locate(list(map(gauge_of, ids)), path)
    return _placed(positions, mask_missing_codes(table.numbers(ids), PRECIPITATION))


def _placed(positions: pd.DataFrame, values: np.ndarray) -> tuple[Sites, np.ndarray]:
    known = positions["lat"].notna().to_numpy()
    return Sites.of_positions(positions[known]), values[:, known]
