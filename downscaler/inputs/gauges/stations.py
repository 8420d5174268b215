"""The table of gauge positions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.words import counted
from downscaler.inputs.gauges.headings import EAST_KEYS, HEIGHT_KEYS, NORTH_KEYS, STATION_KEYS, key_of, units_of
from downscaler.inputs.gauges.table_files import read_table
from downscaler.inputs.gauges.tables import Table


def find_axis(table: Table, keys: Sequence[str]) -> str | None:
    """A column by its key, or else by how its heading starts, as in `lat_UTM42`."""
    starts = (heading for heading in table.headings if key_of(heading).split("_")[0] in keys)
    return table.find(keys) or next(starts, None)


def read_positions(table: Table, crs: str | None) -> pd.DataFrame:
    """`lat`, `lon` and `elevation` for each row."""
    north, east, height = (find_axis(table, keys) for keys in (NORTH_KEYS, EAST_KEYS, HEIGHT_KEYS))
    if north is None or east is None:
        raise InputError(
            f"{table.path}: no columns 'lat' and 'lon'. Add them, or name a table of positions with `stations:`."
        )
    y, x = table.numbers([north, east]).T
    to_metres = 1000 if crs and units_of(east) == "km" else 1
    y, x = in_degrees(y * to_metres, x * to_metres, crs)
    outside = (np.abs(y) > 90) | (np.abs(x) > 360)
    if outside.any():
        raise table.refuse(
            north, outside, "gives no place on Earth. For projected positions set `crs:`, such as EPSG:32642."
        )
    elevation = table.numbers([height])[:, 0] if height else np.full(len(y), np.nan)
    elevation = np.where(elevation > -999, elevation, np.nan)
    if height and (units_of(height) or key_of(height)).lower().endswith(("ft", "feet")):
        elevation *= 0.3048
    return pd.DataFrame({"lat": y, "lon": x, "elevation": elevation})


def in_degrees(y: NDArray, x: NDArray, crs: str | None) -> tuple[NDArray, NDArray]:
    """Latitudes and longitudes, and NaN for positions that are blank or a code such as -999."""
    unknown = np.isnan(x + y) | ((x == y) & np.isin(x, (-99.9, -99.99, -999, -999.9, -9999)))
    if crs:
        from pyproj import Transformer
        from pyproj.exceptions import CRSError

        try:
            to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except CRSError:
            raise InputError(f"crs: '{crs}' is not known. Write it like EPSG:32642.") from None
        x, y = to_degrees.transform(x, y)
    return np.where(unknown, np.nan, y), np.where(unknown, np.nan, x)


def names_from_positions(positions: pd.DataFrame) -> list[str]:
    return [f"{y:.8g}N {x:.8g}E" for y, x in zip(positions.lat, positions.lon, strict=True)]


def one_position_each(positions: pd.DataFrame, path: str) -> pd.DataFrame:
    """A long table may give it in only one of a gauge's rows."""
    needless = positions["lat"].isna() & positions["station"].isin(positions["station"][positions["lat"].notna()])
    distinct = positions[~needless].drop_duplicates(["station", "lat", "lon"]).set_index("station")
    if distinct.index.has_duplicates:
        twice = distinct.index[distinct.index.duplicated()][0]
        raise InputError(f"{path}: gauge '{twice}' has two positions. Keep only one.")
    return distinct


def merged(tables: Sequence[pd.DataFrame], path: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The gauges that have a position, in order of name, and the name that each spelling stands for.

    GILGIT and Gilgit, or 007 and 7, are one gauge if they are at one place.
    """
    places = pd.concat(tables).rename_axis("station").reset_index().dropna(subset=["lat", "lon"])
    same = [places["station"].map(_plain), places["lat"].round(4), places["lon"].round(4)]
    first = places.groupby(same)[["station", "lat", "lon"]].transform("first")
    return one_position_each(places.assign(**first), path).sort_index(), dict(
        zip(places["station"], first["station"], strict=True)
    )


@dataclass(frozen=True)
class Stations:
    """A table may have a code and a name for each gauge, and a series may use either."""

    table: Table
    positions: pd.DataFrame
    id_headings: list[str]

    @classmethod
    def read(cls, path: str, crs: str | None) -> "Stations":
        table = read_table(path, STATION_KEYS + NORTH_KEYS + EAST_KEYS)
        headings = [heading for key in STATION_KEYS if (heading := table.find([key]))]
        if not headings:
            raise InputError(f"{path}: no column of gauge ids. Head it 'station'.")
        return cls(table, read_positions(table, crs), headings)

    def ids(self, heading: str | None = None) -> list[str]:
        return list(self.table.text(heading or self.id_headings[0]))

    def are_most_of(self, names: Sequence[str]) -> bool:
        known = {_plain(name) for heading in self.id_headings for name in self.ids(heading)}
        return 2 * sum(_plain(name) in known for name in names) > len(names)

    def named_in(self, path: str) -> str:
        """The gauge that a file is named for, as in Gilgit.csv or rain_007_daily.csv."""
        stem = _plain(PurePath(path.removesuffix(".gz")).stem)
        spellings = {name: _plain(name) for heading in self.id_headings for name in self.ids(heading)}
        found = [name for name, plain in spellings.items() if plain and f" {plain} " in f" {stem} "]
        # Of Dir and Lower Dir, the longer is meant.
        found = [name for name in found if not any(spellings[name] in spellings[o] != spellings[name] for o in found)]
        found = [name for name in found if spellings[name] == stem] or found
        rows = {row for heading in self.id_headings for row, name in enumerate(self.ids(heading)) if name in found}
        if len(rows) != 1:
            raise InputError(
                f"{path}: it is not known which gauge of {self.table.path} this is. Name the file for its gauge, "
                "or add a column 'station'."
            )
        return found[0]

    def locate(self, ids: Sequence[str], series_path: str) -> pd.DataFrame:
        """The positions of these gauges, indexed by their ids as this table spells them.

        A few that it lacks get NaN. Half of them, or one that looks misspelled, is a mistake.
        """
        matches = {heading: _matches(ids, self.ids(heading)) for heading in self.id_headings}
        heading = min(matches, key=lambda heading: matches[heading].count(None))
        unknown = [name for name, match in zip(ids, matches[heading], strict=True) if match is None]
        unused = set(self.ids(heading)) - set(matches[heading])
        misspelled = [name for name in unknown if not name.isdigit() and get_close_matches(name, unused, cutoff=0.85)]
        if misspelled or 2 * len(unknown) >= len(ids):
            raise InputError(
                f"{series_path}: there is no position for {counted(len(unknown), 'gauge')}, such as "
                f"'{(misspelled or unknown)[0]}', in {self.table.path}. Add it there, or remove it here."
            )
        positions = self.positions.assign(station=self.ids(heading))
        used = positions[positions["station"].isin(matches[heading])]
        return one_position_each(used, self.table.path).reindex(
            [match or name for name, match in zip(ids, matches[heading], strict=True)]
        )


@cache
def _plain(name: str) -> str:
    """Without letter case, leading zeros, and the marks between words."""
    return re.sub(
        r"\b0+(?=\d+\b)", "", " ".join(re.split(r"[\s_.-]+", unicodedata.normalize("NFKC", name).casefold())).strip()
    )


def _matches(ids: Sequence[str], known: list[str]) -> list[str | None]:
    """Spreadsheets drop leading zeros, so those count only where they tell two gauges apart."""
    exact = set(known)
    uses = Counter(map(_plain, exact))
    by_spelling = {_plain(name): name for name in exact if uses[_plain(name)] == 1}
    return [name if name in exact else by_spelling.get(_plain(name)) for name in ids]
