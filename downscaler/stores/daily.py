"""The stores of days, and days.nc, from which any member's days can be made again."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask
import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray

from downscaler.core.calendars import days_in
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import PET, PRECIPITATION, TASMAX, TASMIN, TASRANGE, TEMPERATURE
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import Days, years_at_once
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.storms import RunChange
from downscaler.stores import cf
from downscaler.stores.chunked import Chunks
from downscaler.stores.folder import Folder
from downscaler.stores.member_array import MemberArray
from downscaler.stores.model_files import ENGINE
from downscaler.stores.trees import from_node, nodes_of

DAILY, DAILY_SERIES, STATE = "daily.zarr", "daily_series.zarr", "days.nc"
_FORMAT = 1  # of days.nc
ATTRIBUTES = {
    PRECIPITATION: cf.PRECIPITATION | {"long_name": "daily precipitation"},
    TEMPERATURE: cf.TEMPERATURE | {"long_name": "daily mean near-surface air temperature"},
    TASMAX: cf.TEMPERATURE
    | {"long_name": "daily maximum near-surface air temperature", "cell_methods": "time: maximum"},
    TASMIN: cf.TEMPERATURE
    | {"long_name": "daily minimum near-surface air temperature", "cell_methods": "time: minimum"},
    PET: {"long_name": "potential evapotranspiration", "units": "mm day-1", "cell_methods": "time: mean"},
}


@dataclass(frozen=True)
class DayArray(MemberArray):
    @property
    def chunk_length(self) -> int:
        return min(self.shape[1], int(365.25 * years_at_once(math.prod(self.shape[2:]))))


@dataclass(frozen=True)
class DayStore:
    """Variables on (realization, time, *dims)."""

    name: str
    variables: Sequence[str]
    members: int
    months: NDArray
    dims: tuple[str, ...]
    shape: tuple[int, ...]

    @cached_property
    def arrays(self) -> list[DayArray]:
        shape = self.members, int(days_in(self.months).sum()), *self.shape
        return [DayArray(self.name, name, ("realization", "time", *self.dims), shape) for name in self.variables]

    def create(self, folder: Folder) -> None:
        for array in self.arrays:
            array.create(folder)

    def dataset(self, attrs: dict[str, str]) -> xr.Dataset:
        """Its time axis and placeholders, each with these `attrs` too."""
        return cf.day_axis(self.months).assign({a.name: a.placeholder(ATTRIBUTES[a.name] | attrs) for a in self.arrays})


class DayWriter:
    """Takes one member's days in order, and writes each chunk once it is whole."""

    def __init__(self, store: DayStore, folder: Folder, member: int) -> None:
        self.chunks: Chunks = {}
        self._arrays = {array.name: array.open(folder) for array in store.arrays}
        self._member, self._length, self._total = member, store.arrays[0].chunk_length, store.arrays[0].shape[1]
        self._waiting: dict[str, list[NDArray]] = {name: [] for name in self._arrays}
        self._written = self._taken = 0

    def add(self, days: Days) -> None:
        self._taken += len(days[PRECIPITATION])
        whole = self._taken if self._taken == self._total else self._taken - self._taken % self._length
        count = whole - self._written
        for name, waiting in self._waiting.items():
            waiting.append(days[name])
            if count:
                values = waiting[0] if len(waiting) == 1 else np.concatenate(waiting)
                self.chunks |= self._arrays[name].write((self._member, slice(self._written, whole)), values[:count])
                waiting[:] = [values[count:].copy()] if len(values) > count else []
        self._written = whole


class StoredMonths:
    """Reads the monthly members back from a scenario's stores."""

    def __init__(self, folder: Folder, sites: Sites, axis: NDArray, months: NDArray, variables: Sequence[str]) -> None:
        """`axis` is the stores' own, and `months` are those of it that have days."""
        self.folder, self.sites, self.months, self.rows = folder, sites, months, np.searchsorted(axis, months)
        self.names = [f"ensemble.zarr/{PRECIPITATION}"]
        self.names += [
            f"temperature.zarr/{name}"
            for name, needed in ((TEMPERATURE, TEMPERATURE), (TASRANGE, TASMAX))
            if needed in variables
        ]

    @cached_property
    def _arrays(self) -> list[Any]:
        return [zarr.open_array((self.folder / name).store, mode="r", zarr_format=2) for name in self.names]

    def read(self, member: int, rows: slice) -> MonthlyWeather:
        wanted = self.rows[rows]
        span = slice(wanted[0], wanted[-1] + 1)
        values = (self.sites.from_frame(array[member, span][wanted - wanted[0]]) for array in self._arrays)
        return MonthlyWeather(self.months[rows], *values)


@dataclass(frozen=True)
class DayState:
    model: DayModel
    runs: tuple[RunChange, ...]
    seed: int


def save_state(state: DayState, folder: Folder) -> None:
    nodes = nodes_of(state, "")
    nodes["/"].attrs["format_version"] = _FORMAT
    # On a worker, xarray would ask the cluster for a lock, which cannot be named after a buffer.
    with dask.config.set(scheduler="synchronous"):
        folder[STATE] = bytes(xr.DataTree.from_dict(nodes).to_netcdf(engine=ENGINE))


def load_state(folder: Folder) -> DayState:
    with xr.open_datatree(io.BytesIO(folder[STATE]), engine=ENGINE, decode_times=False, decode_timedelta=False) as tree:
        if tree.attrs["format_version"] > _FORMAT:
            raise InputError(f"{folder.url}/{STATE}: was written by a later release. Upgrade downscaler.")
        return from_node(DayState, tree.load())
