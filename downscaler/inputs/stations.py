"""The table of gauge positions."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from downscaler.errors import InputError
from downscaler.inputs.tables import Table, key_of, read_table, units_of

STATION_KEYS = ("station", "station_id", "code", "station_code", "id", "gauge", "gauge_id", "site",
                "site_id", "stn", "name", "station_name")  # fmt: skip
NORTH_KEYS = ("lat", "latitude", "y", "northing")
EAST_KEYS = ("lon", "longitude", "long", "lng", "x", "easting")
HEIGHT_KEYS = ("elevation", "elev", "altitude", "alt", "height")


def find_axis(table: Table, keys: Sequence[str]) -> str | None:
    """A column by its key, or else by how its heading starts, as in `lat_UTM42`."""
    starts = (heading for heading in table.cells if key_of(heading).split("_")[0] in keys)
    return table.find(keys) or next(starts, None)


def read_positions(table: Table, crs: str | None) -> pd.DataFrame:
    """`lat`, `lon` and `elevation` for each row."""
    north, east, height = (find_axis(table, keys) for keys in (NORTH_KEYS, EAST_KEYS, HEIGHT_KEYS))
    if north is None or east is None:
        raise InputError(
            f"{table.path}: no columns 'lat' and 'lon'. Add them, or name a table of positions "
            "with `stations:`."
        )
    y, x = table.numbers([north, east], required=True).T
    if crs:
        from pyproj import Transformer
        from pyproj.exceptions import CRSError

        try:
            to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except CRSError:
            raise InputError(f"crs: '{crs}' is not known. Write it like EPSG:32642.") from None
        to_metres = 1000 if units_of(east) == "km" else 1
        x, y = to_degrees.transform(x * to_metres, y * to_metres)
    outside = ~((np.abs(y) <= 90) & (np.abs(x) <= 360))
    if outside.any():
        raise table.refuse(
            north, outside,
            "gives no place on Earth. For projected positions set `crs:`, such as EPSG:32642.",
        )  # fmt: skip
    elevation = table.numbers([height])[:, 0] if height else np.full(len(y), np.nan)
    elevation[elevation <= -999] = np.nan
    if height and (units_of(height) or key_of(height)).lower().endswith(("ft", "feet")):
        elevation *= 0.3048
    return pd.DataFrame({"lat": y, "lon": x, "elevation": elevation})


def read_stations(path: str, crs: str | None) -> pd.DataFrame:
    """Positions, indexed by gauge id as text."""
    table = read_table(path, STATION_KEYS + NORTH_KEYS + EAST_KEYS)
    heading = table.find(STATION_KEYS)
    if heading is None:
        raise InputError(f"{path}: no column of gauge ids. Head it 'station'.")
    positions = read_positions(table, crs).assign(station=table.cells[heading].str.strip().values)
    return one_position_each(positions, path)


def one_position_each(positions: pd.DataFrame, path: str) -> pd.DataFrame:
    distinct = positions.drop_duplicates(["station", "lat", "lon"]).set_index("station")
    if distinct.index.has_duplicates:
        twice = distinct.index[distinct.index.duplicated()][0]
        raise InputError(f"{path}: gauge '{twice}' has two positions. Keep only one.")
    return distinct


def locate(ids: Sequence[str], stations: pd.DataFrame, series_path: str, path: str) -> pd.DataFrame:
    """The rows of `stations` for these ids. Spreadsheets drop leading zeros, so they do not count."""

    def plain(name: str) -> str:
        return re.sub(r"^0+(?=\d+$)", "", name).lower()

    spellings = stations.index.map(plain)
    unique = ~spellings.duplicated(keep=False)
    by_spelling = dict(zip(spellings[unique], stations.index[unique], strict=True))
    matched = [name if name in stations.index else by_spelling.get(plain(name)) for name in ids]
    unknown = [name for name, match in zip(ids, matched, strict=True) if match is None]
    if unknown:
        raise InputError(
            f"{series_path}: {len(unknown)} gauges, such as '{unknown[0]}', have no position in "
            f"{path}. Add them there, or remove them here."
        )
    return stations.loc[matched]
