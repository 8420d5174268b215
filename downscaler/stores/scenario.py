"""The layouts of a scenario's ensemble, series and temperature stores."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.bands import Band, bands_of
from downscaler.core.calendars import Years, months_of
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.stores import cf
from downscaler.stores.member_array import MemberArray


@dataclass(frozen=True)
class DrivingRun:
    source_id: str
    variant_label: str
    reference: Years  # the years that stand for its present

    def __str__(self) -> str:
        return f"{self.source_id} {self.variant_label}"


@dataclass(frozen=True)
class Layout:
    """Members are ordered by run, then by draw."""

    sites: Sites
    regions: Regions
    runs: tuple[DrivingRun, ...]
    draws: int
    years: Years
    model_weights: dict[str, float]

    @cached_property
    def months(self) -> NDArray:
        return months_of(self.years)

    @cached_property
    def bands(self) -> list[Band]:
        return bands_of(self.sites)

    @property
    def count(self) -> int:
        return len(self.runs) * self.draws

    @property
    def pr(self) -> MemberArray:
        return MemberArray(
            "ensemble.zarr",
            PRECIPITATION,
            ("realization", "time", *self.sites.dims),
            (self.count, len(self.months), *self.sites.shape),
        )

    @property
    def tas(self) -> MemberArray:
        return MemberArray(
            "temperature.zarr",
            TEMPERATURE,
            ("run", "time", *self.sites.dims),
            (len(self.runs), len(self.months), *self.sites.shape),
        )

    @property
    def region_pr(self) -> MemberArray:
        return MemberArray(
            "series.zarr",
            PRECIPITATION,
            ("realization", "time", "region"),
            (self.count, len(self.months), len(self.regions)),
        )

    def ensemble(self) -> xr.Dataset:
        dataset = self._members().merge(cf.site_axes(self.sites))
        dataset[PRECIPITATION] = self.pr.placeholder(cf.PRECIPITATION | cf.MAPPED)
        return dataset.assign_attrs(title="Downscaled monthly precipitation")

    def temperature(self) -> xr.Dataset:
        dataset = cf.time_axis(self.months).merge(cf.site_axes(self.sites)).assign_coords(self._runs(""))
        dataset[TEMPERATURE] = self.tas.placeholder(cf.TEMPERATURE | cf.MAPPED)
        return dataset.assign_attrs(title="Temperature of each driving run, adjusted to the sites")

    def series(self, gcm_pr: NDArray, extrapolated: NDArray, tas: NDArray | None) -> xr.Dataset:
        """`gcm_pr` and `extrapolated` are [run, month], `tas` [run, month, region]."""
        dataset = self._members().merge(cf.region_axes(self.regions)).assign_coords(self._runs("run_"))
        dataset[PRECIPITATION] = self.region_pr.placeholder(cf.PRECIPITATION)
        own = cf.PRECIPITATION | {"long_name": "the driving run's own precipitation over the basin"}
        dataset["gcm_pr"] = ("run", "time"), gcm_pr.astype(np.float32), own
        beyond = {"long_name": "1 where a predictor is further from normal than in any training month", "units": "1"}
        dataset["extrapolated"] = ("run", "time"), extrapolated.astype(np.float32), beyond
        if tas is not None:
            dataset[TEMPERATURE] = ("run", "time", "region"), tas.astype(np.float32), cf.TEMPERATURE
        return dataset.merge(self._region_sizes()).assign_attrs(title="Area means of downscaled monthly precipitation")

    def _region_sizes(self) -> xr.Dataset:
        sizes = xr.Dataset()
        sizes["region_elevation"] = cf.numbers("region", self.regions.mean(self.sites.elevation), "mean elevation", "m")
        if not self.sites.are_gauges:
            sizes["region_area"] = cf.numbers("region", self.regions.area.sum(axis=1), "area covered by cells", "km2")
        return sizes

    def _runs(self, prefix: str) -> dict[str, xr.Variable]:
        references = ["{}-{}".format(*run.reference) for run in self.runs]
        return {
            "run": cf.numbers("run", np.arange(len(self.runs)), "driving run"),
            f"{prefix}source_id": cf.labels("run", [run.source_id for run in self.runs], "driving model"),
            f"{prefix}variant_label": cf.labels("run", [run.variant_label for run in self.runs], "driving run"),
            f"{prefix}reference": cf.labels("run", references, "years that stand for the run's present"),
        }

    def _members(self) -> xr.Dataset:
        runs = [run for run in self.runs for _ in range(self.draws)]
        members_of = Counter(run.source_id for run in runs)
        weights = [self.model_weights[run.source_id] / members_of[run.source_id] for run in runs]
        place = np.arange(self.count)
        return cf.time_axis(self.months).assign_coords(
            realization=cf.realizations(self.count),
            source_id=cf.labels("realization", [run.source_id for run in runs], "driving model"),
            variant_label=cf.labels("realization", [run.variant_label for run in runs], "driving run"),
            run_index=cf.numbers("realization", place // self.draws, "position along the run dimension"),
            draw=cf.numbers("realization", place % self.draws, "draw within the driving run"),
            weight=cf.numbers("realization", weights, "weight in pooled figures; sums to one"),
        )
