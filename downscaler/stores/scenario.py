"""The layouts of a scenario's ensemble, series and temperature stores."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.bands import Band, bands_of
from downscaler.core.calendars import Years, months_of, within
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.stores import cf
from downscaler.stores.member_array import MemberArray

PRESENT_DAY, WARMING_LEVELS = "present_day.zarr", "warming_levels.zarr"


@dataclass(frozen=True)
class DrivingRun:
    source_id: str
    variant_label: str
    reference: Years  # the years that stand for its present
    slices: tuple[Years, ...]  # the stretches of years that it has
    windows: tuple[Years | None, ...] = ()  # by warming level

    @property
    def years(self) -> int:
        return sum(last - first + 1 for first, last in self.slices)

    def has(self, months: NDArray) -> NDArray:
        return np.any([within(months, years) for years in self.slices], axis=0)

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
    temperatures: tuple[str, ...] = ()  # tas, and tasrange if there is one
    shares_temperature: bool = True  # a run's draws do, unless it is a target

    @cached_property
    def months(self) -> NDArray:
        """Without the years that lie between the time slices of all runs."""
        months = months_of(self.years)
        return months[np.any([run.has(months) for run in self.runs], axis=0)]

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

    def temperature_array(self, name: str) -> MemberArray:
        dim, count = self._of_temperature
        return MemberArray(
            "temperature.zarr", name, (dim, "time", *self.sites.dims), (count, len(self.months), *self.sites.shape)
        )

    @property
    def region_pr(self) -> MemberArray:
        return self._in_regions(PRECIPITATION, "realization", self.count)

    @property
    def region_tas(self) -> MemberArray:
        return self._in_regions(TEMPERATURE, *self._of_temperature)

    @property
    def arrays(self) -> list[MemberArray]:
        """Those that workers fill."""
        of_temperature = [*map(self.temperature_array, self.temperatures), self.region_tas] if self.temperatures else []
        return [self.pr, self.region_pr, *of_temperature]

    @property
    def _of_temperature(self) -> tuple[str, int]:
        return ("run", len(self.runs)) if self.shares_temperature else ("realization", self.count)

    def _in_regions(self, name: str, dim: str, count: int) -> MemberArray:
        return MemberArray("series.zarr", name, (dim, "time", "region"), (count, len(self.months), len(self.regions)))

    def ensemble(self) -> xr.Dataset:
        dataset = self._members().merge(cf.site_axes(self.sites))
        dataset[PRECIPITATION] = self.pr.placeholder(cf.PRECIPITATION | cf.MAPPED)
        return dataset.assign_attrs(title="Downscaled monthly precipitation")

    def temperature(self) -> xr.Dataset:
        if self.shares_temperature:
            axes, title = (
                cf.time_axis(self.months).assign_coords(self.run_axis("")),
                "each driving run, adjusted to the sites",
            )
        else:
            axes, title = self._members(), "each member, drawn with its precipitation"
        dataset = axes.merge(cf.site_axes(self.sites))
        for name, attrs in zip(self.temperatures, (cf.TEMPERATURE, cf.TEMPERATURE_RANGE), strict=False):
            dataset[name] = self.temperature_array(name).placeholder(attrs | cf.MAPPED)
        return dataset.assign_attrs(title=f"Temperature of {title}")

    def series(self, gcm_pr: NDArray, extrapolated: NDArray) -> xr.Dataset:
        """Both are [run, month]."""
        dataset = self._members().merge(cf.region_axes(self.regions)).assign_coords(self.run_axis("run_"))
        dataset[PRECIPITATION] = self.region_pr.placeholder(cf.PRECIPITATION)
        own = cf.PRECIPITATION | {"long_name": "the driving run's own precipitation over the basin"}
        dataset["gcm_pr"] = ("run", "time"), gcm_pr.astype(np.float32), own
        beyond = {"long_name": "1 where a predictor is further from normal than in any training month", "units": "1"}
        dataset["extrapolated"] = ("run", "time"), extrapolated.astype(np.float32), beyond
        dataset.coords["run_years"] = cf.numbers("run", [run.years for run in self.runs], "years that the run has")
        if self.temperatures:
            dataset[TEMPERATURE] = self.region_tas.placeholder(cf.TEMPERATURE)
        return dataset.merge(self.region_sizes()).assign_attrs(title="Area means of downscaled monthly precipitation")

    def present_day(self, months: NDArray, simulated: NDArray) -> xr.Dataset:
        """`simulated` is [member, month, region]."""
        dataset = cf.time_axis(months).merge(cf.region_axes(self.regions))
        dataset[PRECIPITATION] = ("realization", "time", "region"), simulated.astype(np.float32), cf.PRECIPITATION
        title = "Area means of the simulated present day, whose percentiles are the thresholds"
        return dataset.assign_coords(realization=cf.realizations(len(simulated))).assign_attrs(title=title)

    def region_sizes(self) -> xr.Dataset:
        sizes = xr.Dataset()
        sizes["region_elevation"] = cf.numbers("region", self.regions.mean(self.sites.elevation), "mean elevation", "m")
        if not self.sites.are_gauges:
            sizes["region_area"] = cf.numbers("region", self.regions.area.sum(axis=1), "area covered by cells", "km2")
        return sizes

    def run_axis(self, prefix: str) -> dict[str, xr.Variable]:
        references = ["{}-{}".format(*run.reference) for run in self.runs]
        return {
            "run": cf.numbers("run", np.arange(len(self.runs)), "driving run"),
            f"{prefix}source_id": cf.labels("run", [run.source_id for run in self.runs], "driving model"),
            f"{prefix}variant_label": cf.labels("run", [run.variant_label for run in self.runs], "driving run"),
            f"{prefix}reference": cf.labels("run", references, "years that stand for the run's present"),
        }

    def _members(self) -> xr.Dataset:
        return cf.time_axis(self.months).assign_coords(self.member_axis(self.draws))

    def member_axis(self, draws: int) -> dict[str, xr.Variable]:
        """Of the first `draws` of each run."""
        runs = [run for run in self.runs for _ in range(draws)]
        members_of = Counter(run.source_id for run in runs)
        weights = [self.model_weights[run.source_id] / members_of[run.source_id] for run in runs]
        run_index, draw = np.divmod(np.arange(len(runs)), draws)
        return {
            "realization": cf.realizations(self.count)[run_index * self.draws + draw],
            "source_id": cf.labels("realization", [run.source_id for run in runs], "driving model"),
            "variant_label": cf.labels("realization", [run.variant_label for run in runs], "driving run"),
            "run_index": cf.numbers("realization", run_index, "position along the run dimension"),
            "draw": cf.numbers("realization", draw, "draw within the driving run"),
            "weight": cf.numbers("realization", weights, "weight in pooled figures; sums to one"),
        }
