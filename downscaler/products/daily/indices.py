"""One member's indices, year by year."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.bands import in_stretches
from downscaler.core.calendars import Years, calendar_month, days_in, year_of
from downscaler.core.regions import Regions
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.job.daily import LONGEST_EVENT
from downscaler.model.daily.members import DailyMember, Days
from downscaler.products.extremes.quantities import Quantity
from downscaler.stats.days import WET_DAY, dry_spell, running_total

SNOW_BELOW = (
    274.15  # K; about half of all precipitation is solid at 1 °C (Jennings et al. 2018, doi:10.1038/s41467-018-03629-7)
)
WETTEST = {
    days: Quantity(f"rx{days}day", f"the year's wettest {words}", "mm")
    for days, words in ((1, "day"), (3, "three days"), (5, "five days"))
}
DRY_SPELL = Quantity("longest_dry_spell", "the year's most days in a row with less than 1 mm", "1")
WET_DAYS = Quantity("wet_days", "days in the year with 1 mm or more", "1")
SNOW_SHARE = Quantity("snow_share", "share of the year's precipitation that falls on days below 1 °C", "1")
WARM_RAIN = Quantity("warm_rain", "the year's precipitation on days of 1 °C or more", "mm")
WARM_WETTEST = Quantity("warm_rx1day", "the year's most precipitation on a day of 1 °C or more", "mm")
INDICES = (*WETTEST.values(), DRY_SPELL, WET_DAYS, SNOW_SHARE, WARM_RAIN, WARM_WETTEST)

Yearly = dict[str, NDArray]  # [year, series], by index, or by `total_of` an event


def total_of(event: job.DayEvent) -> str:
    return f"total of {event.name}"


@dataclass(frozen=True)
class MemberIndices:
    years: NDArray
    at_sites: Yearly
    in_regions: Yearly

    def during(self, period: Years) -> "MemberIndices":
        keep = (self.years >= period[0]) & (self.years <= period[1])
        at_sites, in_regions = (
            {name: v[keep] for name, v in part.items()} for part in (self.at_sites, self.in_regions)
        )
        return MemberIndices(self.years[keep], at_sites, in_regions)

    def with_amounts(self, amounts: "MemberIndices", events: Sequence[job.DayEvent]) -> "MemberIndices":
        """The events that are set in mm come from `amounts`: the same years, with the member's lasting factors."""
        names = {total_of(event) for event in events if event.level.percentile is None}
        at_sites, in_regions = (
            own | {name: other[name] for name in names & other.keys()}
            for own, other in ((self.at_sites, amounts.at_sites), (self.in_regions, amounts.in_regions))
        )
        return MemberIndices(self.years, at_sites, in_regions)


def indices_of(
    member: DailyMember, regions: Regions, events: Sequence[job.DayEvent], years: Collection[int] | None = None
) -> MemberIndices:
    """By default in all its years."""
    indexer = Indexer(regions, events, set(year_of(member.months).tolist()) if years is None else years)
    for months, days in member.stretches({PRECIPITATION, TEMPERATURE} & set(member.maker.model.variables)):
        indexer.add(months, days)
    return indexer.result()


class Indexer:
    """Takes a member's days in order. A total over days counts in the year in which it ends; a dry spell is cut there.

    A region's indices are those of its mean precipitation. Whether that is rain or snow is decided site by site.
    """

    def __init__(self, regions: Regions, events: Sequence[job.DayEvent], years: Collection[int]) -> None:
        """Only these `years` are kept."""
        self._regions, self._wanted = regions, years
        self._years: list[int] = []
        self._sites, self._in_regions = _Series(events), _Series(events)

    def add(self, months: NDArray, days: Days) -> None:
        """`days` are [day, site], in whole years."""
        month_of_day = np.repeat(months, days_in(months).astype(int))
        for rows in in_stretches(month_of_day, 1):
            of_day, pr = month_of_day[rows], days[PRECIPITATION][rows]
            is_kept = year_of(of_day[0]) in self._wanted
            rain = pr * (days[TEMPERATURE][rows] >= SNOW_BELOW) if is_kept and TEMPERATURE in days else None
            self._sites.add(of_day, pr, rain, is_kept=is_kept)
            mean = self._regions.mean
            self._in_regions.add(of_day, mean(pr), None if rain is None else mean(rain), is_kept=is_kept)
            if is_kept:
                self._years.append(int(year_of(of_day[0])))

    def result(self) -> MemberIndices:
        return MemberIndices(np.array(self._years), self._sites.yearly(), self._in_regions.yearly())


class _Series:
    def __init__(self, events: Sequence[job.DayEvent]) -> None:
        self._events, self._years = events, list[Yearly]()
        self._last_month, self._last_days = -2, np.empty((0, 0))

    def add(self, months: NDArray, pr: NDArray, rain: NDArray | None, *, is_kept: bool) -> None:
        before = self._last_days if months[0] == self._last_month + 1 else pr[:0]
        self._last_month, self._last_days = months[-1], pr[1 - LONGEST_EVENT :].copy()
        if is_kept:
            self._years.append(self._indices(months, pr, rain, before))

    def yearly(self) -> Yearly:
        names = self._years[0] if self._years else ()
        return {name: np.array([year[name] for year in self._years], dtype=np.float32) for name in names}

    def _indices(self, months: NDArray, pr: NDArray, rain: NDArray | None, before: NDArray) -> Yearly:
        # A record of one season has a break within the year, which no total or spell may cross.
        parts = np.split(np.arange(len(pr)), np.flatnonzero(np.diff(months) > 1) + 1)
        runs = [(months[part], pr[part[0] : part[-1] + 1], before if not part[0] else pr[:0]) for part in parts]

        def totals(days: int, within: Sequence[int] = ()) -> NDArray:
            found = []
            for of_day, values, earlier in runs:
                earlier = earlier[max(len(earlier) - days + 1, 0) :]
                whole = running_total(np.concatenate([earlier, values]) if len(earlier) else values, days)[days - 1 :]
                ends = calendar_month(of_day[len(of_day) - len(whole) :]) + 1
                found.append(whole[np.isin(ends, within)] if within else whole)
            return found[0] if len(found) == 1 else np.concatenate(found)

        indices = {quantity.name: totals(days).max(axis=0) for days, quantity in WETTEST.items()}
        indices[DRY_SPELL.name] = np.max([dry_spell(values).max(axis=0) for _, values, _ in runs], axis=0)
        indices[WET_DAYS.name] = (pr >= WET_DAY).sum(axis=0, dtype=np.int16)
        if rain is not None:
            total, warm = pr.sum(axis=0), rain.sum(axis=0)
            share = (1 - warm / np.where(total > 0, total, np.nan)).clip(0, 1)
            indices |= {SNOW_SHARE.name: share, WARM_RAIN.name: warm, WARM_WETTEST.name: rain.max(axis=0)}
        for event in self._events:
            of_event = totals(event.days, event.months)
            extreme = of_event.max(axis=0, initial=0) if event.above else of_event.min(axis=0, initial=np.inf)
            indices[total_of(event)] = extreme
        return indices
