"""Counting extremes in a block of draws, a band of sites at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.bands import Selection
from downscaler.core.calendars import Years, year_of
from downscaler.core.regions import Regions
from downscaler.grids.factor_uncertainty import scaled
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import PeriodStatistics, YearlyProbabilities, nan_if_none, period_means
from downscaler.products.extremes.events import in_a_row, so_far
from downscaler.products.extremes.memory import Correlations, Memory
from downscaler.products.extremes.quantities import probability_of
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.extremes.yearly_sums import Counted, YearlySums
from downscaler.products.extremes.years import YearTable

MOST_DRAWS = 20  # in a block; twelve months of them must fit a byte
_AREA_ROUNDING = 1e-5  # the regions' weights are float32
Members = Iterable[NDArray]  # each [month, series]


class Counter:
    """Sums a block of one run's draws year by year: in every band of the sites once, and then in the regions.

    A member's lasting factors are no weather, so they are taken out. Only an event that is set in mm sees them.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        regions: Regions | None,  # needed only at the sites
        extremes: job.Extremes,
        *,
        draws: int,
        months: NDArray,  # of every member: whole years of the calendar months that the record has
        periods: Sequence[Years],  # the run's reference, then the others
        since: int,  # the first year in the chance of at least one event
        factors: Sequence[NDArray | None] = (),  # by draw: the [12, site] that its values carry, if they carry any
    ) -> None:
        if draws > MOST_DRAWS:
            raise ValueError(f"A counter holds at most {MOST_DRAWS} draws. Start another.")
        self._thresholds, self._regions, self._events = thresholds, regions, extremes.events
        self._draws, self._months, self._since = draws, months, since
        self._factors = [each for each in factors if each is not None]
        self._weather_means = np.zeros((len(self._factors), len(months), len(regions or ())), dtype=np.float32)
        self._counted = counted = Counted.of(months, periods, extremes)
        self._products = {quantity: np.zeros((2, len(periods), n.shape[1])) for quantity, n in counted.samples.items()}
        self._memory = np.zeros((3, len(periods)))
        # [2, draw, year, region]: the shares of the area in which the event happens, and in which it has a threshold
        shape = 2, draws, counted.years, len(regions or ())
        self._areas = {event.name: np.zeros(shape) for event in extremes.events if event.area}

    def at_sites(self, sites: Selection, pr: Members, tas: Members | None = None) -> PeriodStatistics:
        """In mm/day and K, at these sites."""
        sums = YearlySums(self._thresholds.sites.select(sites), self._counted)
        assert self._regions is not None
        weights = self._regions.weights[:, sites]
        for position, (values, warmth) in enumerate(self._with_temperature(pr, tas)):
            weather = amounts = YearTable.of(values, self._months)
            if self._factors:
                without = scaled(values, self._months, self._factors[position][:, sites], power=-1)
                self._weather_means[position] += (weights @ without.T).T
                weather = YearTable.of(without, self._months)
            sums.add(weather)
            for event in self._events:
                happens = sums.happens(event, amounts if event.level.is_amount else weather, warmth)
                sums.add_event(event, in_a_row(happens, event.years))
                if event.area:
                    for shares, flags in zip(self._areas[event.name], (happens > 0, happens >= 0), strict=True):
                        shares[position] += (weights @ flags.T).T
        return self._statistics(sums)

    def in_regions(
        self, pr: Members, tas: Members | None = None, without_factors: NDArray | None = None
    ) -> tuple[PeriodStatistics, YearlyProbabilities]:
        """The regions' means. `without_factors` [draw, month, region] is needed only if the sites were not counted."""
        without_factors = self._weather_means if self._factors else without_factors
        sums, cumulative = YearlySums(self._thresholds.regions, self._counted), dict[str, NDArray]()
        for position, (values, warmth) in enumerate(self._with_temperature(pr, tas)):
            amounts = YearTable.of(values, self._months)
            weather = amounts if without_factors is None else YearTable.of(without_factors[position], self._months)
            sums.add(weather)
            for event in self._events:
                table = amounts if event.level.is_amount else weather
                happens = self._over_area(event, position) if event.area else sums.happens(event, table, warmth)
                happens, name = in_a_row(happens, event.years), probability_of(event).name
                sums.add_event(event, happens)
                cumulative[name] = cumulative.get(name, 0) + so_far(happens, self._months, self._since) / self._draws
        yearly = {}
        for quantity in quantities.event_probabilities(self._events):
            chances = nan_if_none(self._draws * self._counted.samples[quantity].sum(axis=1))
            yearly[quantity.name] = sums.sums[quantity].sum(axis=1) / chances[:, None]
        first_year = int(year_of(self._months[0]))
        return self._statistics(sums), YearlyProbabilities(self._draws, first_year, yearly, cumulative)

    def correlations(self) -> Correlations:
        """For `PeriodStatistics.inflated`, once everything is counted."""
        years = np.array([rows.stop - rows.start for rows in self._counted.periods])
        return Correlations.of(
            {each.name: sums for each, sums in self._products.items()}, Memory.of(self._memory, years)
        )

    def _with_temperature(self, pr: Members, tas: Members | None) -> Iterable[tuple[NDArray, YearTable | None]]:
        of_tas = iter(tas or ())
        for rates in pr:
            kelvin = next(of_tas, None)
            yield rates, None if kelvin is None else YearTable.of(kelvin, self._months)

    def _over_area(self, event: job.Event, position: int) -> NDArray:
        happens, known = self._areas[event.name][:, position]
        return np.where(known > 0, happens >= known * (event.area or 0) - _AREA_ROUNDING, np.nan).astype(np.float32)

    def _statistics(self, sums: YearlySums) -> PeriodStatistics:
        estimates, periods = {}, self._counted.periods
        for quantity, samples in self._counted.samples.items():
            estimate, products = period_means(sums.total(quantity), self._draws * samples, periods)
            estimates[quantity.name] = replace(estimate, alone=sums.alone(quantity))
            self._products[quantity] += products
        self._memory += sums.memory
        moments = {name: total / self._draws for name, total in sums.moments.items()}
        return PeriodStatistics(self._draws, estimates, moments, Memory.none(len(periods)))
