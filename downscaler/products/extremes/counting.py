"""Counting extremes in a block of draws, a band of sites at a time."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.bands import Selection
from downscaler.core.calendars import Years, calendar_month, year_of
from downscaler.core.regions import Regions
from downscaler.grids.factor_uncertainty import scaled
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import (
    PeriodStatistics,
    YearlyProbabilities,
    inflation,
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
    """Sums a block of one run's draws year by year: in every band of the sites once, and then in the regions.

    A member's lasting factors are no weather, so they are taken out. Only an event that is set in mm sees them.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        regions: Regions,
        extremes: job.Extremes,
        *,
        draws: range,  # their numbers within the run
        months: NDArray,  # of every member: whole years of the calendar months that the record has
        periods: Sequence[Years],  # the run's reference, then the horizons
        factors: Sequence[NDArray | None] = (),  # by draw: the [12, site] that its values carry, if they carry any
    ) -> None:
        if len(draws) > MOST_DRAWS:
            raise ValueError(f"A counter holds at most {MOST_DRAWS} draws. Start another.")
        self._thresholds, self._regions, self._extremes = thresholds, regions, extremes
        self._draws, self._months = draws, months
        self._factors = [each for each in factors if each is not None]
        self._weather_means = np.zeros((len(self._factors), len(months), len(regions)), dtype=np.float32)
        self._first_year = int(year_of(months[0]))
        years = int(year_of(months[-1])) - self._first_year + 1
        self._periods = [rows_of(period, self._first_year) for period in periods]
        self._recorded = np.isin(np.arange(12), calendar_month(months))
        drawn = np.isin(self._first_year + np.arange(years), year_of(months))
        per_draw = _samples_per_draw(drawn, self._recorded, extremes.events)
        self._samples = {quantity: len(draws) * samples for quantity, samples in per_draw.items()}
        self._products = {quantity: np.zeros((2, len(periods), n.shape[1])) for quantity, n in per_draw.items()}
        # [draw, year, region]: the share of the area in which the event happens
        self._areas = {
            event.name: np.zeros((len(draws), years, len(regions))) for event in extremes.events if event.area
        }

    def at_sites(self, sites: Selection, members: Iterable[NDArray]) -> PeriodStatistics:
        """`members` are [month, site] in mm/day, at these sites."""
        sums = _YearlySums(self._thresholds.sites, sites, self._extremes, self._recorded)
        weights = self._regions.weights[:, sites] if self._areas or self._factors else None
        for position, (draw, values) in enumerate(zip(self._draws, members, strict=True)):
            table = amounts = YearTable.of(values, self._months)
            if self._factors:
                weather = scaled(values, self._months, self._factors[position][:, sites], power=-1)
                self._weather_means[position] += (weights @ weather.T).T
                table = YearTable.of(weather, self._months)
            sums.add(table, for_tails=draw < DRAWS_FOR_TAILS)
            for event in self._extremes.events:
                happens = sums.happens(event, table, amounts)
                sums.add_event(event, happens)
                if event.area:
                    self._areas[event.name][position] += (weights @ happens.T).T
        return self._statistics(sums)

    def in_regions(self, members: Iterable[NDArray]) -> tuple[PeriodStatistics, YearlyProbabilities]:
        """`members` are [month, region] means in mm/day."""
        sums = _YearlySums(self._thresholds.regions, slice(None), self._extremes, self._recorded)
        for position, (draw, values) in enumerate(zip(self._draws, members, strict=True)):
            amounts = YearTable.of(values, self._months)
            table = YearTable.of(self._weather_means[position], self._months) if self._factors else amounts
            sums.add(table, for_tails=draw < DRAWS_FOR_TAILS)
            for event in self._extremes.events:
                if event.area:
                    sums.add_event(event, self._areas[event.name][position] >= event.area - _AREA_ROUNDING)
                else:
                    sums.add_event(event, sums.happens(event, table, amounts))
        yearly = {}
        for quantity in quantities.event_probabilities(self._extremes.events):
            chances = nan_if_none(self._samples[quantity].sum(axis=1))
            yearly[quantity.name] = sums.sums[quantity].sum(axis=1) / chances[:, None]
        return self._statistics(sums), YearlyProbabilities(len(self._draws), self._first_year, yearly)

    def inflation(self) -> dict[str, NDArray]:
        """For `PeriodStatistics.inflated`, once everything is counted."""
        return {quantity.name: inflation(products) for quantity, products in self._products.items()}

    def _statistics(self, sums: "_YearlySums") -> PeriodStatistics:
        estimates = {}
        for quantity, samples in self._samples.items():
            estimates[quantity.name], products = period_means(sums.sums[quantity], samples, self._periods)
            self._products[quantity] += products
        return PeriodStatistics(len(self._draws), estimates, sums.yearly_values(self._periods))


class _YearlySums:
    """Sums over draws, [year, k, series], for the `series` among those that have these thresholds."""

    def __init__(
        self, thresholds: SeriesThresholds, series: Selection, extremes: job.Extremes, recorded: NDArray
    ) -> None:
        self.sums: dict[Quantity, NDArray] = {}
        self._thresholds, self._water_year_start = thresholds.select(series), extremes.water_year_start
        # No total is below zero, so that a span which the record does not cover is never a drought.
        self._drought_thresholds = {
            span: thresholds.spi[span].drought_threshold[:, series] * _spanned(recorded, span)[:, None]
            for span in SPI_MONTHS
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

    def happens(self, event: job.Event, weather: YearTable, amounts: YearTable) -> NDArray:
        """[year, series]: whether that year's total passes the event's threshold. `amounts` carry the factors."""
        table = amounts if event.level.percentile is None else weather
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


def _samples_per_draw(drawn: NDArray, recorded: NDArray, events: Sequence[job.Event]) -> dict[Quantity, NDArray]:
    """[year, k]: how many values one draw adds to each sum.

    `drawn` [year] marks the years that the run has, and `recorded` [12] the record's calendar months.
    """
    each_month = np.outer(drawn, recorded).astype(int)
    samples = {quantities.MEAN_PRECIPITATION: each_month}
    samples |= {probability_of(event): each_month for event in job.PERCENTILE_EVENTS}
    for event in events:
        begins_a_year_before = event.months[0] > event.months[-1]
        complete = _in_a_row(drawn[:, None], 1 + begins_a_year_before)
        samples[probability_of(event)] = _in_a_row(complete, event.years).astype(int)
    count = np.arange(1, 12 * len(drawn) + 1)
    age = (count - np.maximum.accumulate(count * ~np.repeat(drawn, 12))).reshape(-1, 12)  # of the slice, in months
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
