"""Monthly series as a table of years, and totals over runs of months in it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, days_in, months_of, year_of

SPI_MONTHS = (3, 6, 12)  # each is twice the last, which `running_totals` relies on
COMMON_DAYS = days_in(months_of((2001, 2001)))  # [12], in a common year


def rows_of(years: Years, first_year: int) -> slice:
    """Where these years lie in a table that begins with `first_year`."""
    return slice(years[0] - first_year, years[1] - first_year + 1)


@dataclass(frozen=True)
class YearTable:
    """The precipitation of one set of series: the sites, or the regions."""

    first_year: int
    rate: NDArray  # [year, 12, series], mm/day; zero in calendar months that the record lacks, NaN between slices

    @classmethod
    def of(cls, values: NDArray, months: NDArray) -> "YearTable":
        """From [month, series] in mm/day."""
        first, last = int(year_of(months[0])), int(year_of(months[-1]))
        whole_years = months_of((first, last))
        if len(months) == len(whole_years):
            rate = np.ascontiguousarray(values, dtype=np.float32)
        else:
            rate = np.zeros((len(whole_years), values.shape[1]), dtype=np.float32)
            rate[~np.isin(year_of(whole_years), year_of(months))] = np.nan
            rate[months - whole_years[0]] = values
        return cls(first, rate.reshape(-1, 12, values.shape[1]))

    @cached_property
    def depth(self) -> NDArray:
        """[year, 12, series], mm."""
        return self.rate * _days(self.first_year, len(self.rate))

    def running_totals(self) -> dict[int, NDArray]:
        """[year, 12, series] mm over the 3, 6 and 12 months up to each; NaN until the run is that old."""
        three = _plus_earlier(self.depth.reshape(-1, self.depth.shape[-1]), 1, 2)
        six = _plus_earlier(three, 3)
        twelve = _plus_earlier(six, 6)
        totals = zip(SPI_MONTHS, (three, six, twelve), strict=True)
        return {span: total.reshape(self.rate.shape) for span, total in totals}

    def total(self, last_month: int, length: int) -> NDArray:
        """[year, series] mm over the months up to `last_month` (1-12); NaN where they began before the run."""
        total = self.depth[:, max(last_month - length, 0) : last_month].sum(axis=1)
        if length > last_month:
            total[1:] += self.depth[:-1, last_month - length :].sum(axis=1)
            total[0] = np.nan
        return total

    def water_years(self, first_month: int) -> NDArray:
        """[year, series] mm, each under the year in which it ends."""
        last_month = 12 if first_month == 1 else first_month - 1
        return self.total(last_month, 12)

    def wettest_months(self) -> NDArray:
        """[year, series] mm/day."""
        return self.rate.max(axis=1)

    def event_total(self, event: job.Event) -> NDArray:
        return self.total(event.months[-1], len(event.months))

    def event_mean(self, event: job.Event) -> NDArray:
        """[year, series]: the mean over the event's days, as of a temperature."""
        days = YearTable(self.first_year, np.ones((len(self.rate), 12, 1), dtype=np.float32))
        return self.event_total(event) / days.event_total(event)


@lru_cache(maxsize=16)
def _days(first_year: int, years: int) -> NDArray:
    """[year, 12, 1]. Kept, since every member asks for the same."""
    months = months_of((first_year, first_year + years - 1))
    return days_in(months).astype(np.float32).reshape(years, 12, 1)


def _plus_earlier(values: NDArray, *lags: int) -> NDArray:
    """x[t] + Σ x[t - lag] along the first axis, for ascending lags; NaN where one lies before the start."""
    *shorter, longest = lags
    summed = np.empty_like(values)
    summed[:longest] = np.nan
    np.add(values[longest:], values[:-longest], out=summed[longest:])
    for lag in shorter:
        summed[lag:] += values[:-lag]
    return summed
