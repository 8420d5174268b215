"""Counting extremes while members stream past, in memory that does not grow with them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, calendar_month, year_of
from downscaler.core.regions import Regions
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import (
    BlockStatistics,
    PeriodStatistics,
    YearlyProbabilities,
    nan_if_none,
    period_means,
)
from downscaler.products.extremes.quantities import Quantity, probability_of
from downscaler.products.extremes.thresholds import SeriesThresholds, Thresholds, passes
from downscaler.products.extremes.years import SPI_MONTHS, YearTable, rows_of

MOST_DRAWS = 20  # in a block; twelve months of them must fit a byte
DRAWS_FOR_TAILS = 8  # of a run; more add little, since they share its weather
_AREA_ROUNDING = 1e-5  # the regions' weights are float32


class Counter:
    """Sums a block of one run's draws year by year, at the sites and in the regions."""

    def __init__(self, thresholds: Thresholds, regions: Regions, extremes: job.Extremes, months: NDArray) -> None:
        """`months` are those of every member: whole years of the calendar months that the record has."""
        self._regions, self._events, self._months = regions, extremes.events, months
        self._first_year = int(year_of(months[0]))
        years = int(year_of(months[-1])) - self._first_year + 1
        recorded = np.isin(np.arange(12), calendar_month(months))
        self._samples = _samples_per_draw(years, recorded, extremes.events)
        self._at_sites = _YearlySums(thresholds.sites, extremes, recorded)
        self._in_regions = _YearlySums(thresholds.regions, extremes, recorded)
        self._draws = 0

    def add(self, values: NDArray, draw: int) -> NDArray:
        """Count the run's draw of this number, [month, site] in mm/day. Returns its [month, region] means."""
        if self._draws == MOST_DRAWS:
            raise ValueError(f"A counter holds at most {MOST_DRAWS} draws. Start another.")
        self._draws += 1
        region_means = self._regions.mean(values)
        sites, regions = YearTable.of(values, self._months), YearTable.of(region_means, self._months)
        self._at_sites.add(sites, for_tails=draw < DRAWS_FOR_TAILS)
        self._in_regions.add(regions, for_tails=draw < DRAWS_FOR_TAILS)
        for event in self._events:
            at_sites = self._at_sites.happens(event, sites)
            if event.area:
                in_regions = self._regions.mean(at_sites) >= event.area - _AREA_ROUNDING
            else:
                in_regions = self._in_regions.happens(event, regions)
            self._at_sites.add_event(event, at_sites)
            self._in_regions.add_event(event, in_regions)
        return region_means

    def statistics(self, periods: Sequence[Years]) -> BlockStatistics:
        """Of the draws so far, in the run's reference period and in each horizon."""
        rows = [rows_of(years, self._first_year) for years in periods]
        at_sites, in_regions = {}, {}
        for quantity, samples in self._samples.items():
            sums = [self._at_sites.sums[quantity], self._in_regions.sums[quantity]]
            at_sites[quantity.name], in_regions[quantity.name] = period_means(sums, self._draws * samples, rows)
        yearly = {}
        for quantity in quantities.event_probabilities(self._events):
            chances = nan_if_none(self._draws * self._samples[quantity].sum(axis=1))
            yearly[quantity.name] = self._in_regions.sums[quantity].sum(axis=1) / chances[:, None]
        return BlockStatistics(
            PeriodStatistics(self._draws, at_sites, self._at_sites.yearly_values(rows)),
            PeriodStatistics(self._draws, in_regions, self._in_regions.yearly_values(rows)),
            YearlyProbabilities(self._draws, self._first_year, yearly),
        )


class _YearlySums:
    """Sums over draws, [year, k, series], for one set of series."""

    def __init__(self, thresholds: SeriesThresholds, extremes: job.Extremes, recorded: NDArray) -> None:
        self.sums: dict[Quantity, NDArray] = {}
        self._thresholds, self._water_year_start = thresholds, extremes.water_year_start
        # No total is below zero, so that a span which the record does not cover is never a drought.
        self._drought_thresholds = {
            span: thresholds.spi[span].drought_threshold * _spanned(recorded, span)[:, None] for span in SPI_MONTHS
        }
        self._for_tails: dict[Quantity, list[NDArray]] = {kind.level: [] for kind in quantities.YEARLY_EXTREMES}

    def add(self, table: YearTable, *, for_tails: bool) -> None:
        self._add(quantities.MEAN_PRECIPITATION, table.rate)
        for event in job.PERCENTILE_EVENTS:
            threshold = self._thresholds.monthly[event.name]
            self._add(probability_of(event), passes(table.rate, threshold, above=event.above))
        self._add_droughts(table)
        if for_tails:
            self._for_tails[quantities.WETTEST_MONTH.level].append(table.wettest_months())
            self._for_tails[quantities.DRY_WATER_YEAR.level].append(table.water_years(self._water_year_start))

    def happens(self, event: job.Event, table: YearTable) -> NDArray:
        """[year, series]: whether that year's total passes the event's threshold."""
        return passes(table.event_total(event), self._thresholds.events[event.name], above=event.above is not None)

    def add_event(self, event: job.Event, happens: NDArray) -> None:
        self._add(probability_of(event), _in_a_row(happens, event.years)[:, None])

    def yearly_values(self, periods: Sequence[slice]) -> dict[str, list[NDArray]]:
        """By period, [draw, year, series], without a first water year that began before the run."""
        by_level: dict[str, list[NDArray]] = {}
        for level, draws in self._for_tails.items():
            if draws:
                values = np.array(draws)
                complete = np.isfinite(values[0, :, 0])
                by_level[level.name] = [values[:, years][:, complete[years]] for years in periods]
        return by_level

    def _add_droughts(self, table: YearTable) -> None:
        """A drought is a run of months with SPI below -1. Each month counts in its own year."""
        months, onsets, deficits = [], [], []
        for span, totals in table.running_totals().items():
            dry = totals < self._drought_thresholds[span]
            in_sequence = dry.reshape(-1, dry.shape[-1])
            begins = (in_sequence > _previous(in_sequence)).reshape(dry.shape)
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


def _samples_per_draw(years: int, recorded: NDArray, events: Sequence[job.Event]) -> dict[Quantity, NDArray]:
    """[year, k]: how many values one draw adds to each sum. `recorded` [12] marks the record's calendar months."""
    each_month = np.tile(recorded, (years, 1)).astype(int)
    samples = {quantities.MEAN_PRECIPITATION: each_month}
    samples |= {probability_of(event): each_month for event in job.PERCENTILE_EVENTS}
    for event in events:
        complete = np.ones((years, 1), dtype=bool)
        complete[0] = event.months[0] <= event.months[-1]  # or it began in the year before the run
        samples[probability_of(event)] = _in_a_row(complete, event.years).astype(int)
    age = np.arange(1, 12 * years + 1).reshape(years, 12)  # of the run, in months
    with_spi = np.column_stack([((age >= span) & _spanned(recorded, span)).sum(axis=1) for span in SPI_MONTHS])
    for quantity in (quantities.DROUGHT_PROBABILITY, quantities.DROUGHT_ONSETS, quantities.DROUGHT_DEFICIT):
        samples[quantity] = with_spi
    return samples


def _spanned(recorded: NDArray, span: int) -> NDArray:
    """[12]: whether the record has all of the `span` calendar months up to each."""
    return np.all([np.roll(recorded, lag) for lag in range(span)], axis=0)


def _in_a_row(flags: NDArray, years: int) -> NDArray:
    """[year, ...]: true in the last of so many consecutive true years."""
    for _ in range(years - 1):
        flags = flags & _previous(flags)
    return flags


def _previous(flags: NDArray) -> NDArray:
    return np.concatenate([np.zeros_like(flags[:1]), flags[:-1]])
