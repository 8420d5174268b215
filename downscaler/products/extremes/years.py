"""A member as a table of years, and totals over runs of months in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import days_in, year_of
from downscaler.core.regions import Regions


@dataclass(frozen=True)
class YearTable:
    """A place is a site or, after all the sites, a region."""

    first_year: int
    rate: NDArray  # [year, 12, place], mm/day; zero in calendar months that the record lacks

    @classmethod
    def of(cls, values: NDArray, months: NDArray, regions: Regions) -> "YearTable":
        first, sites = int(year_of(months[0])), values.shape[1]
        rate = np.zeros((12 * (year_of(months[-1]) - first + 1), sites + len(regions)), dtype=np.float32)
        rows = slice(None) if len(months) == len(rate) else months - 12 * first
        rate[rows, :sites] = values
        rate[rows, sites:] = regions.mean(values)
        return cls(first, rate.reshape(-1, 12, rate.shape[1]))

    @cached_property
    def depth(self) -> NDArray:
        """[month, place], mm."""
        days = days_in(12 * self.first_year + np.arange(12 * len(self.rate))).astype(np.float32)
        return self.rate.reshape(len(days), -1) * days[:, None]

    def running_totals(self) -> dict[int, NDArray]:
        """[year, 12, place] mm over the 3, 6 and 12 months up to each; NaN until the run is that old."""

        def later(totals: NDArray, *lags: int) -> NDArray:
            summed = np.empty_like(totals)
            summed[: lags[-1]] = np.nan
            np.add(totals[lags[-1] :], totals[: -lags[-1]], out=summed[lags[-1] :])
            for lag in lags[:-1]:
                summed[lag:] += totals[:-lag]
            return summed

        three = later(self.depth, 1, 2)
        six = later(three, 3)
        return {span: t.reshape(self.rate.shape) for span, t in ((3, three), (6, six), (12, later(six, 6)))}

    def total(self, last_month: int, length: int) -> NDArray:
        """[year, place] mm over the months up to `last_month` (1-12); NaN where they began before the run."""
        depth = self.depth.reshape(self.rate.shape)
        total = depth[:, max(last_month - length, 0) : last_month].sum(axis=1)
        if length > last_month:
            total[1:] += depth[:-1, last_month - length :].sum(axis=1)
            total[0] = np.nan
        return total

    def water_years(self, first_month: int) -> NDArray:
        """[year, place] mm, each under the year in which it ends."""
        return self.total((first_month - 2) % 12 + 1, 12)

    def event_total(self, event: job.Event) -> NDArray:
        return self.total(event.months[-1], len(event.months))
