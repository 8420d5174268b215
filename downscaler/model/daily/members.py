"""One member's days."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler.core.bands import in_stretches, stretches_of
from downscaler.core.calendars import calendar_month, days_in, year_of
from downscaler.core.randomness import Key, stream
from downscaler.core.sites import Sites
from downscaler.core.variables import PET, PRECIPITATION
from downscaler.model.curves import Curve
from downscaler.model.daily.amounts import NO_DAY, fitted_to_totals, sharpened
from downscaler.model.daily.evaporation import potential_evaporation
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.months import MonthlyWeather, at_sites, in_month, table_of
from downscaler.model.daily.storms import RunChange

DAYS_VERSION = 4  # raised when the same months and record give other days, or other figures of them
Days = dict[str, NDArray]  # by variable, float32
_STRETCH_BYTES = 16 * 2**20  # of one variable


def years_at_once(cells: int) -> int:
    """Whole leap cycles where they fit, so that most stretches have the same number of days."""
    years = max(1, _STRETCH_BYTES // (4 * 366 * cells))
    return years - years % 4 or years


def day_stretches(months: NDArray, sites: Sites) -> list[slice]:
    """Rows of `months` whose days are made together."""
    return in_stretches(months, years_at_once(math.prod(sites.shape)))


@dataclass(frozen=True)
class DailyMember:
    """Its state is the start of each month's analogue. From that, any years can be made alone."""

    maker: "DayMaker"
    months: NDArray
    read: Callable[[slice], MonthlyWeather]  # these rows of `months`
    key: Key

    def choose(self) -> NDArray:
        """The state, [month]."""
        parts = stretches_of(self.months, len(self.maker.model.sites))
        nearest = np.vstack([self.maker.nearest(self.read(rows)) for rows in parts])
        lengths = days_in(self.months).astype(int)
        return self.maker.model.analogues.joined(self.months, lengths, nearest, stream(*self.key, "days"))

    def days(self, starts: NDArray, rows: slice, variables: Collection[str]) -> Days:
        """[day, site], in whole years. Any temperature brings the others."""
        before = min(rows.start, 1)  # the month that temperature goes on from
        wider = slice(rows.start - before, rows.stop)
        monthly, starts = self.read(wider), starts[wider]
        lengths = days_in(monthly.months).astype(int)
        first_days = np.r_[0, np.cumsum(lengths)] - lengths[:before].sum()
        days: Days = {}
        for year in in_stretches(self.months[rows], 1):  # a year fits the processor's cache
            part = slice(year.start + before, year.stop + before)
            inside = np.flatnonzero(in_month(lengths[part]))
            for name, table in self.maker.tables(monthly, lengths, starts, part, variables).items():
                if name not in days:
                    days[name] = np.empty((first_days[-1], table.shape[2]), dtype=np.float32)
                out = days[name][first_days[part.start] : first_days[part.stop]]
                table.reshape(-1, table.shape[2]).take(inside, axis=0, out=out, mode="clip")
        if PET in variables:
            temperatures = {name: values for name, values in days.items() if name != PRECIPITATION}
            days[PET] = potential_evaporation(temperatures, self.months[rows], self.maker.model.sites.lat)
        return days

    def stretches(self, variables: Collection[str]) -> Iterator[tuple[NDArray, Days]]:
        """All its months and their days, one stretch after another."""
        starts = self.choose()
        for rows in day_stretches(self.months, self.maker.model.sites):
            yield self.months[rows], self.days(starts, rows, variables)


class DayMaker:
    """The model under one run's climate, or the present day's."""

    def __init__(self, model: DayModel, change: RunChange) -> None:
        self.model, self.change = model, change

    def nearest(self, monthly: MonthlyWeather) -> NDArray:
        """[month, k]: the analogues that each month may take."""
        model, calendar = self.model, calendar_month(monthly.months)
        anomaly = np.full(len(calendar), np.nan)
        if monthly.tas is not None:
            anomaly = monthly.tas[:, model.sample].mean(axis=1) - model.normal_tas[calendar]
        if self._sample_warming:  # warming must not pass for weather
            anomaly -= self._sample_warming.in_months(monthly.months)[:, 0]
        pr = monthly.pr[:, model.sample] / model.factor[:, model.sample][calendar]
        if self.change.growth:  # the analogues are today's, and change once they are chosen
            pr /= np.exp(self.change.growth.in_months(monthly.months))
        return model.analogues.nearest(monthly.months, pr, anomaly)

    def tables(
        self, monthly: MonthlyWeather, lengths: NDArray, starts: NDArray, year: slice, variables: Collection[str]
    ) -> Days:
        """[month, 31, site], for the rows of one year."""
        tables = {}
        if PRECIPITATION in variables:
            tables[PRECIPITATION] = self._precipitation(monthly.during(year), lengths[year], starts[year])
        if self.model.temperature and set(variables) - {PRECIPITATION}:
            wider = slice(max(year.start - 1, 0), year.stop)
            found = self.model.temperature.days(monthly.during(wider), lengths[wider], starts[wider])
            tables |= {name: table[year.start - wider.start :] for name, table in found.items()}
        return tables

    def _precipitation(self, monthly: MonthlyWeather, lengths: NDArray, starts: NDArray) -> NDArray:
        """[month, 31, site], within one year."""
        model, latent, year = self.model, self.model.latent, year_of(monthly.months[:1])
        z = table_of(latent.z, starts, latent.of_site)
        if self._offsets:
            level, sites = table_of(latent.level, starts, latent.of_site).astype(np.intp), z.shape[2]
            z += self._offsets.in_years(year).ravel().take(level * sites + np.arange(sites))
        z[~in_month(lengths)] = NO_DAY
        factor = model.factor[calendar_month(monthly.months)]
        totals = monthly.pr * lengths[:, None].astype(np.float32) / factor
        pr = fitted_to_totals(z, totals, at_sites(latent.usual_amount, latent.of_site))
        if self.change.sharpens and self.change.warming:
            sharpened(pr, np.exp(np.float32(model.sharpening) * self.change.warming.in_years(year)[0].mean(axis=0)))
        pr *= factor[:, None]
        return pr

    @cached_property
    def _offsets(self) -> Curve | None:
        wet_days = self.change.wet_days
        return wet_days.offsets(self.model.latent, self.model.sites.points) if wet_days else None

    @cached_property
    def _sample_warming(self) -> Curve | None:
        warming = self.change.warming
        return warming and Curve(warming.knots, warming.values[..., self.model.sample].mean(axis=2, keepdims=True))
