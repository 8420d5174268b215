"""What each draw adds to a block's sums, year by year."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import SEASON_OF_MONTH, Years, calendar_month, year_of
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import period_means
from downscaler.products.extremes.events import happens, in_a_row, passes, previous
from downscaler.products.extremes.memory import memory_sums
from downscaler.products.extremes.quantities import Quantity, probability_of
from downscaler.products.extremes.thresholds import SeriesThresholds
from downscaler.products.extremes.years import COMMON_DAYS, SPI_MONTHS, YearTable, rows_of
from downscaler.stats.l_moments import moments_of_ordered

_DRAWS_ALONE = 4  # of a block, whose own variances are taken; more add little
# [season, 12]: the days that each of `quantities.SEASON_NAMES` has of each month
_SEASON_DAYS = (np.vstack([np.ones(12), np.arange(4)[:, None] == SEASON_OF_MONTH]) * COMMON_DAYS).astype(np.float32)


@dataclass(frozen=True)
class Counted:
    """What a run's months allow to be counted."""

    years: int  # from its first to its last
    periods: list[slice]  # of those
    recorded: NDArray  # [12], the record's calendar months
    water_year_start: int
    samples: dict[Quantity, NDArray]  # [year, k]: how many values one draw adds to each sum

    @classmethod
    def of(cls, months: NDArray, periods: Sequence[Years], extremes: job.Extremes) -> "Counted":
        first, last = int(year_of(months[0])), int(year_of(months[-1]))
        drawn = np.isin(np.arange(first, last + 1), year_of(months))
        recorded = np.isin(np.arange(12), calendar_month(months))
        rows = [rows_of(period, first) for period in periods]
        return cls(len(drawn), rows, recorded, extremes.water_year_start, _samples(drawn, recorded, extremes))


class YearlySums:
    """Sums over draws, [year, k, series], for the series that have these thresholds."""

    def __init__(self, thresholds: SeriesThresholds, counted: Counted) -> None:
        self.sums: dict[Quantity, NDArray] = {}
        self.moments: dict[str, NDArray] = {}  # by return level, [3, period, series]
        self.memory = np.zeros((3, len(counted.periods)))
        self._thresholds, self._counted = thresholds, counted
        self._alone: dict[Quantity, list[NDArray]] = {}
        # No total is below zero, so that a span which the record does not cover is never a drought.
        self._drought_thresholds = {
            span: thresholds.spi[span].drought_threshold * _spanned(counted.recorded, span)[:, None]
            for span in SPI_MONTHS
        }

    def add(self, table: YearTable) -> None:
        self._add_amount(quantities.MEAN_PRECIPITATION, table.rate)
        self._add_amount(quantities.SEASON_TOTAL, _SEASON_DAYS @ table.rate)
        for event in job.PERCENTILE_EVENTS:
            threshold = self._thresholds.monthly[event.name]
            self._add(probability_of(event), passes(table.rate, threshold, above=event.above))
        self._add_droughts(table)
        self._add_extreme(quantities.WETTEST_MONTH, table.wettest_months())
        self._add_extreme(quantities.DRY_WATER_YEAR, table.water_years(self._counted.water_year_start))

    def happens(self, event: job.Event, pr: YearTable, tas: YearTable | None) -> NDArray:
        return happens(event, pr, self._thresholds.events[event.name], tas, self._thresholds.warmth.get(event.name))

    def add_event(self, event: job.Event, flags: NDArray) -> None:
        self._add(probability_of(event), flags[:, None])

    def total(self, quantity: Quantity) -> NDArray:
        if quantity != quantities.SHARE_OF_MONTHS:
            return self.sums[quantity]
        of_events = [self.sums[probability_of(event)][:, self._counted.recorded] for event in job.PERCENTILE_EVENTS]
        return np.stack([sums.sum(axis=1, dtype=np.uint8) for sums in of_events], axis=1)

    def alone(self, quantity: Quantity) -> NDArray | None:
        """For `Estimate`."""
        return np.mean(self._alone[quantity], axis=0) if quantity in self._alone else None

    def _add_extreme(self, extreme: quantities.YearlyExtreme, values: NDArray) -> None:
        """A draw's years are independent, so its moments are unbiased whatever it shares with other draws."""
        complete = self._counted.samples[extreme.level][:, 0] > 0
        samples = (extreme.sign * values[rows][complete[rows]].T for rows in self._counted.periods)
        moments = np.stack([moments_of_ordered(np.sort(sample)) for sample in samples], axis=1)
        self.moments[extreme.level.name] = self.moments.get(extreme.level.name, 0) + moments
        self._add_amount(extreme.level, np.nan_to_num(values)[:, None])

    def _add_amount(self, quantity: Quantity, values: NDArray) -> None:
        self._add(quantity, values)
        if len(variances := self._alone.setdefault(quantity, [])) < _DRAWS_ALONE:
            variances.append(period_means(values, self._counted.samples[quantity], self._counted.periods)[0].variance)
            if quantity == quantities.MEAN_PRECIPITATION:
                self.memory += np.transpose([memory_sums(values[rows]) for rows in self._counted.periods])

    def _add_droughts(self, table: YearTable) -> None:
        """A drought is a run of months with SPI below -1. Each month counts in its own year."""
        months, onsets, deficits = [], [], []
        for span, totals in table.running_totals().items():
            dry = totals < self._drought_thresholds[span]
            in_sequence = dry.reshape(-1, dry.shape[-1])
            begins = (in_sequence > previous(in_sequence)).reshape(dry.shape)
            months.append(dry.view(np.uint8).sum(axis=1, dtype=np.uint8))
            onsets.append(begins.view(np.uint8).sum(axis=1, dtype=np.uint8))
            deficits.append(-self._thresholds.spi[span].index(totals, dry).sum(axis=1))
        self._add(quantities.DROUGHT_PROBABILITY, np.stack(months, axis=1))
        self._add(quantities.DROUGHT_ONSETS, np.stack(onsets, axis=1))
        self._add(quantities.DROUGHT_DEFICIT, np.stack(deficits, axis=1))

    def _add(self, quantity: Quantity, values: NDArray) -> None:
        if values.dtype == bool:
            values = values.view(np.uint8)
        if quantity in self.sums:
            self.sums[quantity] += values
        else:
            self.sums[quantity] = values.copy()


def _samples(drawn: NDArray, recorded: NDArray, extremes: job.Extremes) -> dict[Quantity, NDArray]:
    """`drawn` [year] marks the years that the run has."""
    each_year, each_month = drawn[:, None].astype(int), np.outer(drawn, recorded).astype(int)
    samples = {
        quantities.MEAN_PRECIPITATION: each_month,
        quantities.SEASON_TOTAL: each_year * (_SEASON_DAYS @ recorded > 0),
        quantities.SHARE_OF_MONTHS: each_year * np.full(len(job.PERCENTILE_EVENTS), recorded.sum()),
        quantities.WETTEST_MONTH.level: each_year,
        quantities.DRY_WATER_YEAR.level: in_a_row(each_year, 1 + (extremes.water_year_start > 1)),
    }
    samples |= {probability_of(event): each_month for event in job.PERCENTILE_EVENTS}
    for event in extremes.events:
        begins_a_year_before = event.months[0] > event.months[-1]
        samples[probability_of(event)] = in_a_row(each_year, event.years + begins_a_year_before)
    count = np.arange(1, 12 * len(drawn) + 1)
    age = (count - np.maximum.accumulate(count * ~np.repeat(drawn, 12))).reshape(-1, 12)  # of the slice, in months
    with_spi = np.column_stack([((age >= span) & _spanned(recorded, span)).sum(axis=1) for span in SPI_MONTHS])
    for quantity in (quantities.DROUGHT_PROBABILITY, quantities.DROUGHT_ONSETS, quantities.DROUGHT_DEFICIT):
        samples[quantity] = with_spi
    return samples


def _spanned(recorded: NDArray, span: int) -> NDArray:
    """[12]: whether the record has all of the `span` calendar months up to each."""
    return np.all([np.roll(recorded, lag) for lag in range(span)], axis=0)
