"""A run's daily precipitation, of which only its change is kept."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years, calendar_month, describe, months_of
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.inputs.daily import read_days
from downscaler.inputs.gridded.fields import list_paths
from downscaler.model.daily.storms import WetDayChange
from downscaler.workflow.reading.gcm_fields import RunFiles
from downscaler.workflow.reading.target import Files
from downscaler.workflow.stages.base import NUMERICS, Cached
from downscaler.workflow.stages.keys import digest
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class WetDayReading(RunFiles, Cached[WetDayChange]):
    version, kind, libraries = 2, WetDayChange, NUMERICS

    run: str
    files: dict[str, Files]  # by experiment, the scenario last
    box: Extent
    years: Years
    periods: tuple[Years, ...]  # the run's reference, then the horizons
    calendar_months: NDArray  # that they need

    @property
    def slot(self) -> str:
        """Not in the cache, since it is small and its files are large."""
        return f"checked/{digest([self.run, list(self.files), 'days'])}"

    def build(self, workplace: Workplace) -> WetDayChange:
        *earlier, scenario = (read_days(held.value, None, self.box, self.years) for held in self.files.values())
        months, pr, where = scenario.months, scenario.values, list_paths(self.paths)
        for history in earlier:
            if history.sites.shape != scenario.sites.shape:
                raise InputError(f"{where}: the daily pr of history and scenario are on different grids. Supply one.")
            before = history.months < months.min(initial=10**6)
            months, pr = np.r_[history.months[before], months], np.r_[history.values[before], pr]
        for period in self.periods:
            missing = np.setdiff1d(months_of(period), months)
            if len(missing := missing[np.isin(calendar_month(missing), self.calendar_months)]):
                raise InputError(
                    f"{where}: {self.run} has no daily pr for {describe(missing)}. Add those files, or set "
                    "`daily.change: warming`."
                )
        cells = np.isfinite(pr).mean(axis=0) > 0.9
        return WetDayChange.fit(pr[:, cells], months, scenario.sites.points[cells], self.periods[0])
