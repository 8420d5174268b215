"""A published scenario, read back for its report."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import SEASON_OF_MONTH, SEASONS, days_in, year_of
from downscaler.core.variables import PRECIPITATION
from downscaler.products.extremes.years import COMMON_DAYS
from downscaler.stores import cf
from downscaler.stores.folder import Folder

_DRAWS_SHOWN = 10  # per run, in the charts of yearly totals


@dataclass(frozen=True)
class Scenario:
    folder: Folder

    @cached_property
    def extremes(self) -> xr.Dataset:
        return cf.open_store(self.folder / "extremes.zarr")

    @cached_property
    def series(self) -> xr.Dataset:
        series = cf.open_store(self.folder / "series.zarr")
        return series.isel(realization=series["draw"].values < _DRAWS_SHOWN)

    @cached_property
    def events(self) -> list[job.PercentileEvent | job.Event]:
        """The built-in events, then by name those of the job that wrote the store."""
        extremes = job.Extremes.model_validate(json.loads(self.extremes.attrs["job"])["extremes"])
        return [*job.PERCENTILE_EVENTS, *sorted(extremes.events, key=lambda event: event.name)]

    @cached_property
    def periods(self) -> list[str]:
        return [
            f"{a}–{b}" for a, b in zip(self.extremes["period"].values, self.extremes["period_end"].values, strict=True)
        ]

    @cached_property
    def recorded(self) -> NDArray:
        """[12]: the calendar months that the record has."""
        return np.isfinite(self["region_pr_mean"][0, :, 0])

    @property
    def water_year(self) -> str:
        return "water year" if self.recorded.all() else "total over the months on record"

    @cached_property
    def seasons(self) -> dict[str, NDArray]:
        """Masks over the calendar months, the whole year first."""
        masks = {name: self.recorded & (number == SEASON_OF_MONTH) for number, name in enumerate(SEASONS)}
        return {"Year": self.recorded} | {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def years(self) -> NDArray:
        """Those that all members have. Runs may come in time slices."""
        return np.unique(year_of(cf.months_in(self.series)))[np.isfinite(self._all_years).all(axis=0)]

    @cached_property
    def annual(self) -> NDArray:
        """[member, year] basin totals in mm."""
        return self._all_years[:, np.isfinite(self._all_years).all(axis=0)]

    @cached_property
    def comparable(self) -> NDArray:
        """The same without the members' own errors of the correction, which must not pass for change."""
        factors = self.series.get("correction_factor")
        return self.annual if factors is None else self.annual / factors.values[:, :1]

    @cached_property
    def _all_years(self) -> NDArray:
        return self._totals(self.series[PRECIPITATION].isel(region=0).values, cf.months_in(self.series))

    @cached_property
    def weights(self) -> NDArray:
        return self.series["weight"].values / self.series["weight"].values.sum()

    @cached_property
    def observed(self) -> tuple[NDArray, NDArray]:
        """The months, and the basin's mm/day."""
        store = cf.open_store(self.folder / "observed.zarr")
        return cf.months_in(store), store["region_pr"].values[0, :, 0]

    @property
    def observed_annual(self) -> tuple[NDArray, NDArray]:
        months, values = self.observed
        return year_of(months[::12]), self._totals(values[None], months)[0]

    def __getitem__(self, name: str) -> NDArray:
        return self.extremes[name].load().values

    def bounds(self, name: str, *where: int) -> list[float]:
        """The ends of a figure's 90% interval; none where the store has none."""
        return [self[end][where] for end in (f"{name}_lower", f"{name}_upper") if end in self.extremes]

    def total(self, name: str, months: NDArray) -> NDArray:
        """The mm that a variable of monthly means gives over these calendar months."""
        axis = self.extremes[name].dims.index("month")
        return self._reduced(name, lambda values: np.moveaxis(values, axis, -1)[..., months] @ COMMON_DAYS[months])

    def change(self, name: str, months: NDArray) -> NDArray:
        """Per cent from the reference; `period` keeps its axis."""
        return per_cent(self.total(name, months), self.extremes[name].dims.index("period"))

    def chance(self, name: str) -> NDArray:
        """A probability in per cent, averaged over the calendar months."""
        if "month" not in self.extremes[name].dims:
            return 100 * self[name]
        axis = self.extremes[name].dims.index("month")
        return 100 * self._reduced(name, lambda values: values.compress(self.recorded, axis).mean(axis))

    def _reduced(self, name: str, over_months: Callable[[NDArray], NDArray]) -> NDArray:
        """A variable on the sites is read a chunk at a time, since by model it can be too large to hold."""
        variable, frame = self.extremes[name].variable, self.extremes["pr_mean"].dims[2:]
        if frame[0] not in variable.dims:
            return over_months(self[name])
        step = variable.encoding["preferred_chunks"][frame[0]]
        parts = (variable[{frame[0]: slice(first, first + step)}] for first in range(0, variable.sizes[frame[0]], step))
        return np.concatenate([over_months(part.values) for part in parts], axis=-len(frame))

    def _totals(self, rates: NDArray, months: NDArray) -> NDArray:
        return (rates * days_in(months)).reshape(len(rates), -1, 12)[..., self.recorded].sum(axis=-1)


def per_cent(values: NDArray, period_axis: int) -> NDArray:
    today = values.take([0], period_axis)
    return 100 * (values / np.where(today > 0, today, np.nan) - 1)


def weighted_quantiles(values: NDArray, weights: NDArray, levels: list[float]) -> NDArray:
    order = values.argsort()
    reach = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.interp(levels, reach, values[order])
