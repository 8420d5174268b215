"""One member's unbroken days at some points, read a block at a time in the units that hydrology models use."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray
from pyarrow import csv
from scipy.constants import zero_Celsius

from downscaler.core.calendars import Years, month_of, unbroken, within
from downscaler.core.errors import InputError
from downscaler.core.variables import PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.products.exports.text import as_word

TEMPERATURES = (TEMPERATURE, TASMAX, TASMIN)
_BLOCK_VALUES = 2**21  # of each variable, unless one chunk of the store has more
_DECIMALS = 3


@dataclass(frozen=True)
class Forcing:
    store: xr.Dataset  # lazy, of one member
    rows: range  # of the store's time axis
    dates: NDArray  # [row]
    points: pd.DataFrame  # indexed by flat position along the store's other axes

    @property
    def name(self) -> str:
        first, last = (str(date).replace("-", "") for date in self.dates[[0, -1]])
        return f"member_{int(self.store['realization']):05d}_{first}-{last}"

    @property
    def title(self) -> str:
        """One line of plain ASCII, for a file's heading."""
        run = " ".join(as_word(self.store[name].values.item()) for name in ("source_id", "variant_label"))
        title = f"Written by downscaler: member {int(self.store['realization'])} from {run}."
        return f"{title} {self.store.attrs.get('generated', '')}".rstrip()

    def blocks(self, names: Sequence[str]) -> Iterator[tuple[NDArray, dict[str, NDArray]]]:
        """Each block's dates, and these variables as [day, point] in mm/day or °C."""
        pr = self.store[PRECIPITATION]
        chunk = pr.encoding["preferred_chunks"]["time"]
        step = chunk * max(1, _BLOCK_VALUES // (chunk * pr[0].size))
        for first in range(self.rows.start - self.rows.start % step, self.rows.stop, step):
            rows = slice(max(first, self.rows.start), min(first + step, self.rows.stop))
            dates = self.dates[rows.start - self.rows.start : rows.stop - self.rows.start]
            yield dates, {name: self._read(name, rows, dates) for name in names}

    def _read(self, name: str, rows: slice, dates: NDArray) -> NDArray:
        values = self.store[name][rows].values.reshape(len(dates), -1).take(self.points.index, axis=1)
        if np.isnan(values).any():
            # SWAT+ would make up weather for a gap, and others would take its code for a value.
            day, point = np.argwhere(np.isnan(values))[0]
            raise InputError(
                f"{self.name}: {self.points['id'].iloc[point]} has no {name} on {dates[day]}, and a model needs "
                "every day. Choose other --years, or leave that place out of the job."
            )
        return values - np.float32(zero_Celsius) if name in TEMPERATURES else values


def unbroken_rows(dates: NDArray, basin_pr: NDArray, years: Years | None) -> list[range]:
    """Each run of consecutive days that have values. A gap may be absent from the time axis, or NaN on it."""
    numbers, wanted = dates.astype(int), within(month_of(dates), years) if years else True
    runs = (np.searchsorted(numbers, run) for run in unbroken(numbers[np.isfinite(basin_pr) & wanted]))
    return [range(run[0], run[-1] + 1) for run in runs if len(run)]


def append_rows(paths: Sequence[Path], keys: Mapping[str, NDArray], fields: Sequence[NDArray], delimiter: str) -> None:
    """To each point's file, a line a day: the `keys` [day], then its column of each of the `fields` [day, point]."""
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, batch_size=2**16)
    shared = [pa.array(key) for key in keys.values()]
    # Adding zero turns -0 into 0.
    by_point = [np.ascontiguousarray(field.T).round(_DECIMALS) + 0 for field in fields]
    names = [*keys, *map(str, range(len(fields)))]

    def append(point: int) -> None:
        with paths[point].open("ab") as file:
            csv.write_csv(pa.table([*shared, *(field[point] for field in by_point)], names), file, options)

    # Nearly all the time goes on printing numbers, which Arrow does outside Python's lock.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(append, range(len(paths))))
