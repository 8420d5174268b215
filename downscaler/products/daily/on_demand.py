"""Members' days as a lazy Dataset, whose chunks are made when they are asked for."""

from collections.abc import Callable, Sequence
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, days_in
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker, day_stretches
from downscaler.stores import cf
from downscaler.stores.daily import ATTRIBUTES, DayState, StoredMonths, load_state
from downscaler.stores.folder import Folder

Members = Callable[[int], DailyMember]  # by number


def months_with_days(model: DayModel, axis: NDArray) -> NDArray:
    return axis[np.isin(calendar_month(axis), model.analogues.calendar)]


class StoredMembers:
    """A scenario's members, by their number in its ensemble."""

    def __init__(
        self, state: DayState, folder: Folder, axis: NDArray, runs: Sequence[tuple[str, str]], draws: int
    ) -> None:
        """`axis` has the stores' months, and `runs` each run's model and variant."""
        self.state, self.runs, self.draws = state, runs, draws
        self.months = months_with_days(state.model, axis)
        self._monthly = StoredMonths(folder, state.model.sites, axis, self.months, state.model.variables)
        self._maker: tuple[int, DayMaker] | None = None

    def __call__(self, number: int) -> DailyMember:
        run, draw = divmod(number, self.draws)
        last = self._maker
        if last is None or last[0] != run:
            last = self._maker = run, DayMaker(self.state.model, self.state.runs[run])
        key = self.state.seed, *self.runs[run], draw
        return DailyMember(last[1], self.months, partial(self._monthly.read, number), key)


def scenario_days(folder: Folder) -> xr.Dataset:
    """All members of the scenario in this folder, as daily.zarr has some."""
    state, ensemble = load_state(folder), cf.open_store(folder / "ensemble.zarr")
    first = ensemble.isel(realization=ensemble["draw"].values == 0)
    runs = list(zip(first["source_id"].values.tolist(), first["variant_label"].values.tolist(), strict=True))
    members = StoredMembers(state, folder, cf.months_in(ensemble), runs, ensemble.sizes["realization"] // len(runs))
    days = lazy_days(state.model, members, ensemble.sizes["realization"], members.months, folder.url)
    coords = {name: axis.variable.load() for name, axis in ensemble.coords.items() if axis.dims == ("realization",)}
    return days.assign_coords(coords).assign_attrs(cf.open_store(folder / "daily.zarr").attrs)


def lazy_days(model: DayModel, members: Members, count: int, months: NDArray, token: str) -> xr.Dataset:
    """A chunk is some years of one member. `token` must tell these members from any others."""
    sites, stretches, name = model.sites, day_stretches(months, model.sites), dask.base.tokenize(token)
    lengths = tuple(int(days_in(months[rows]).sum()) for rows in stretches)
    shared = dask.delayed(members, name=f"members-{name}", traverse=False)
    numbers, parts = da.arange(count, chunks=1), da.arange(len(stretches), chunks=1)
    starts = da.blockwise(
        _starts,
        "rm",
        shared,
        None,
        numbers,
        "r",
        new_axes={"m": len(months)},
        meta=np.empty((0, 0), int),
        name=f"choose-{name}",
    )
    dataset = cf.day_axis(months).merge(cf.site_axes(sites)).assign_coords(realization=cf.realizations(count))
    frame = dict(zip("yx", sites.shape, strict=False))
    # Precipitation stands alone, so that reading it makes no temperature.
    for group in filter(None, (model.variables[:1], model.variables[1:])):
        days = da.blockwise(
            partial(_maps, stretches, group),
            "vrt" + "".join(frame),
            *(shared, None, numbers, "r", parts, "t", starts, "rm"),
            new_axes={"v": len(group), **frame},
            adjust_chunks={"t": lengths},
            concatenate=True,
            meta=np.empty((0,) * (3 + len(frame)), np.float32),
            name=f"{group[0]}-{name}",
        )
        for variable, values in zip(group, days, strict=True):
            dataset[variable] = ("realization", "time", *sites.dims), values, ATTRIBUTES[variable] | cf.MAPPED
    return cf.decoded(dataset)


def _starts(members: Members, number: NDArray) -> NDArray:
    return members(int(number[0])).choose()[None]


def _maps(
    stretches: list[slice], variables: Sequence[str], members: Members, number: NDArray, part: NDArray, starts: NDArray
) -> NDArray:
    member = members(int(number[0]))
    days = member.days(starts[0], stretches[part[0]], variables)
    return np.stack([member.maker.model.sites.to_frame(days[name]) for name in variables])[:, None]
