"""The job's own events: their thresholds, and the years in which they happen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, months_of, on_time_axis, year_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.words import suggest
from downscaler.products.extremes.years import YearTable, rows_of
from downscaler.stats.intervals import normal_percentile

FREEZING = 273.15  # K
Series = tuple[NDArray, NDArray]  # months, and [month, series] values in them


def passes(values: NDArray, threshold: NDArray, *, above: bool) -> NDArray:
    """Strictly, so that a tie with a threshold of zero is no drought."""
    return values > threshold if above else values < threshold


@dataclass(frozen=True)
class GivenThresholds:
    """Those that need no simulation, by event, [series]. NaN where an event has none."""

    mm: dict[str, Array]
    kelvin: dict[str, Array]

    @classmethod
    def of(
        cls, events: Sequence[job.Event], pr: Series, tas: Series | None, present: Years, names: Sequence[str] = ()
    ) -> "GivenThresholds":
        """From the observations, at the sites or else in the regions of these `names`."""
        mm = {event.name: _amount(event, pr, names) for event in events if event.level.percentile is None}
        return cls(mm, {event.name: _warmth(event, tas, present) for event in events if event.temperature})

    @classmethod
    def everywhere(
        cls, events: Sequence[job.Event], pr: Series, tas: Series | None, present: Years, regions: Regions
    ) -> tuple["GivenThresholds", "GivenThresholds"]:
        """At the sites and in the regions, from the observations at the sites."""

        def means(series: Series) -> Series:
            return series[0], regions.known_mean(series[1])

        if all(event.level.percentile is not None and not event.temperature for event in events):
            return cls({}, {}), cls({}, {})
        in_regions = cls.of(events, means(pr), means(tas) if tas else None, present, regions.names)
        at_sites = cls.of(events, pr, tas, present)
        require_known(events, at_sites, in_regions)
        return at_sites, in_regions


def require_known(events: Sequence[job.Event], *parts: GivenThresholds) -> None:
    for event in events:
        for what, field in (("precipitation", "mm"), ("temperature", "kelvin")):
            found = [getattr(part, field)[event.name] for part in parts if event.name in getattr(part, field)]
            if found and not np.isfinite(np.concatenate(found)).any():
                raise InputError(
                    f"Event {event.name}: nowhere does the fitted record have the {what} of months "
                    f"{event.months[0]}-{event.months[-1]} in the years that its threshold needs. Choose others."
                )


def _amount(event: job.Event, pr: Series, names: Sequence[str]) -> NDArray:
    level, count = event.level, pr[1].shape[1]
    if level.like is not None:
        return _table(pr, (level.like, level.like)).event_total(event)[1]
    if level.mm_by_region is None:
        return np.full(count, level.mm)
    if names and (unknown := [name for name in level.mm_by_region if name not in names]):
        raise InputError(f"Event {event.name}: there is no region '{unknown[0]}'. {suggest(unknown[0], names)}")
    return np.array([level.mm_by_region.get(name, np.nan) for name in names] or [np.nan] * count)


def _warmth(event: job.Event, tas: Series | None, present: Years) -> NDArray:
    """A season's mean temperature is nearly normal, so a percentile comes from the observed mean and spread."""
    assert event.temperature is not None
    if tas is None:
        raise InputError(f"Event {event.name} needs temperature, from the observations and from every run. Supply it.")
    level = event.temperature.level
    if level.like is not None:
        return _table(tas, (level.like, level.like)).event_mean(event)[1]
    if level.percentile is not None:
        table = _table(tas, present)
        return normal_percentile(table.event_mean(event)[rows_of(present, table.first_year)], level.percentile)
    return np.full(tas[1].shape[1], FREEZING + (level.celsius or 0))


def _table(series: Series, years: Years) -> YearTable:
    """From the year before these, in which an event may begin. What was not observed is NaN."""
    months = months_of((years[0] - 1, years[1]))
    return YearTable.of(on_time_axis(series[1], series[0], months), months)


def happens(event: job.Event, pr: YearTable, mm: NDArray, tas: YearTable | None, kelvin: NDArray | None) -> NDArray:
    """[year, series]: 1 where that year's months pass the thresholds, 0 where not, and NaN where there is none."""
    passed, known = passes(pr.event_total(event), mm, above=event.above is not None), np.isfinite(mm)
    if event.temperature:
        assert tas is not None and kelvin is not None
        passed &= passes(tas.event_mean(event), kelvin, above=event.temperature.above is not None)
        known &= np.isfinite(kelvin)
    return np.where(known, passed, np.nan).astype(np.float32)


def in_a_row(flags: NDArray, years: int) -> NDArray:
    """[year, ...]: 1 in the last of so many consecutive years that have 1."""
    for _ in range(years - 1):
        flags = flags * previous(flags)
    return flags


def previous(flags: NDArray) -> NDArray:
    return np.concatenate([np.zeros_like(flags[:1]), flags[:-1]])


def so_far(flags: NDArray, months: NDArray, since: int) -> NDArray:
    """[year, series]: whether it has happened from `since` on. NaN before that, and from the first year not drawn."""
    years = np.arange(year_of(months[0]), year_of(months[-1]) + 1)
    known = np.where(np.isin(years, year_of(months))[:, None], flags, np.nan)
    found = np.full(flags.shape, np.nan, dtype=np.float32)
    found[years >= since] = np.maximum.accumulate(known[years >= since], axis=0)
    return found
