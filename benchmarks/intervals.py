"""Probabilities and their intervals in 200 generated worlds whose truth is known.

A world has 30 observed years and up to ten runs of a perfect but wetter GCM. Each is one series, which goes through
the product's margins, weather process, counting and pooling. There is no downscaling noise, as in a basin's mean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.common import finish, show
from downscaler import job
from downscaler.core.calendars import calendar_month, days_in, months_of, within, year_of
from downscaler.core.randomness import stream
from downscaler.model.curves import Curve, windows_of
from downscaler.model.new_weather import WeatherProcess
from downscaler.model.predictors.climate import Margins
from downscaler.products.extremes.by_year import yearly_variables
from downscaler.products.extremes.counting import MOST_DRAWS, Counter
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.events import GivenThresholds
from downscaler.products.extremes.pooling import pool
from downscaler.products.extremes.tails import LONGEST_RETURN_PERIOD
from downscaler.products.extremes.thresholds import SeriesThresholds, Thresholds
from downscaler.stats.groups import lag_correlation, monthly_mean
from downscaler.stats.linear import with_memory

YEARS, REFERENCE, HORIZON = (1951, 2100), (1985, 2014), (2071, 2100)
MONTHS, WINDOWS = months_of(YEARS), windows_of(months_of(YEARS), REFERENCE)
RARITIES = (10, 100, 500)  # of the monsoon's total in the horizon, in years
JULY = 6


def weather(years, count, *key):
    """[month, world] mm/day, as in the sample world. A twentieth of the variance lasts for years."""
    months, rng = months_of(years), stream("worlds", *key)
    slow = with_memory(rng.standard_normal((len(months) // 12, count)), np.full(count, 0.5)).repeat(12, axis=0)
    z = np.sqrt(0.05) * slow + np.sqrt(0.95) * with_memory(rng.standard_normal(slow.shape), np.full(count, 0.15))
    warming = (np.maximum(year_of(months) - 2000, 0) / 85)[:, None]
    mean = 0.6 + 4.5 * np.exp(2.2 * (np.cos(2 * np.pi * (calendar_month(months) - 6.6) / 12) - 1))
    return mean[:, None] * (1 + 0.1 * warming) * (1 + 0.085 * (1 + 0.15 * warming) * z) ** 5


class Truth:
    """From 180,000 years of each period, by sorting and counting."""

    def __init__(self):
        both = [self._tables(period) for period in (REFERENCE, HORIZON)]
        (rates, later), wettest = [rate for rate, _ in both], [rate.max(axis=1) for rate, _ in both]
        monsoons = [depth[1:, 5:9].sum(axis=1) for _, depth in both]
        water_years = [depth[:-1, 9:].sum(axis=1) + depth[1:, :9].sum(axis=1) for _, depth in both]
        self.amounts = {rarity: float(np.quantile(monsoons[1], 1 - 1 / rarity)) for rarity in RARITIES}
        totals = [
            sliding_window_view(depth.reshape(-1, depth.shape[2]), 6, axis=0).sum(axis=-1)[7:] for _, depth in both
        ]
        six_months = [each.reshape(-1, 12, each.shape[1]) for each in totals]
        wet95 = np.quantile(rates, 0.95, axis=(0, 2), keepdims=True)
        self.figures = {
            "change in the year": 100
            * (np.sum(later.mean(axis=(0, 2)) * _DAYS) / np.sum(rates.mean(axis=(0, 2)) * _DAYS) - 1),
            "change in July": 100 * (later[:, JULY].mean() / rates[:, JULY].mean() - 1),
            "chance of a wet July": np.mean(later[:, JULY] > wet95[:, JULY]),
            "share of wet months": np.mean(later > wet95),
            "share of months in drought": np.mean(
                six_months[1] < np.quantile(six_months[0], 0.1587, axis=(0, 2), keepdims=True)
            ),
            "chance of a 1-in-10 monsoon": 0.1,
            "chance of a 1-in-100 monsoon": 0.01,
            "20-year wettest month": np.quantile(wettest[1], 0.95),
            "100-year wettest month": np.quantile(wettest[1], 0.99),
            "100-year dry year": np.quantile(water_years[1], 0.01),
            "return period of today's 100-year month": 1 / np.mean(wettest[1] > np.quantile(wettest[0], 0.99)),
            "today's 100-year wettest month": np.quantile(wettest[0], 0.99),
            "at least one 1-in-100 monsoon in 30 years": np.mean(
                (both[1][1][1:, 5:9].sum(axis=1) > self.amounts[100]).any(axis=0)
            ),
        }

    @staticmethod
    def _tables(period):
        """[year, 12, world] in mm/day and in mm; the second begins a year early."""
        years = period[0] - 1, period[1]
        rates = weather(years, 6000, "truth", period).reshape(-1, 12, 6000)
        return rates[1:], rates * days_in(months_of(years)).reshape(-1, 12, 1)


_DAYS = days_in(months_of((2001, 2001)))
FIGURES = {
    "change in the year": ("pr_season_change", {"period": 1, "season": 0}),
    "change in July": ("pr_change", {"period": 1, "month": JULY}),
    "chance of a wet July": ("p_wet95", {"period": 1, "month": JULY}),
    "share of wet months": ("share_of_months", {"period": 1, "percentile_event": 1}),
    "share of months in drought": ("drought_probability", {"period": 1, "spi_months": 1}),
    "chance of a 1-in-10 monsoon": ("p_in_10", {"period": 1}),
    "chance of a 1-in-100 monsoon": ("p_in_100", {"period": 1}),
    "20-year wettest month": ("return_level", {"period": 1, "return_period": 3}),
    "100-year wettest month": ("return_level", {"period": 1, "return_period": 5}),
    "100-year dry year": ("dry_return_level", {"period": 1, "return_period": 5}),
    "return period of today's 100-year month": ("future_return_period", {"period": 1, "todays_return_period": 2}),
    "today's 100-year wettest month": ("return_level", {"period": 0, "return_period": 5}),
    "at least one 1-in-100 monsoon in 30 years": ("cumulative_p_in_100", {"year": -1}),
}


def margins_of(rates, months):
    roots = np.cbrt(rates)
    return Margins.fit(roots, months, monthly_mean(roots, months))


def window_means(rates):
    return np.array([monthly_mean(rates[within(MONTHS, w)], MONTHS[within(MONTHS, w)]) for w in WINDOWS])


@dataclass
class Worlds:
    count: int
    amounts: dict
    seed: int = 0

    def __post_init__(self):
        months = months_of(REFERENCE)
        observed = weather(REFERENCE, self.count, self.seed, "observed")
        self.margins, self.normal = margins_of(observed, months), monthly_mean(observed, months)
        self.memory = lag_correlation(self.margins.to_normal(np.cbrt(observed), months), months).clip(0)
        events = [{"name": f"in_{n}", "months": [6, 7, 8, 9], "above": {"mm": mm}} for n, mm in self.amounts.items()]
        self.extremes, self._blocks = job.Extremes(events=events), {}

    def rates(self, scores, months=MONTHS):
        return np.maximum(self.margins.from_normal(scores, months), 0) ** 3

    @cached_property
    def thresholds(self):
        months, rng = months_of((2001, 2050)), stream("worlds", self.seed, "present")
        scores = (with_memory(rng.standard_normal((len(months), self.count)), self.memory) for _ in range(80))
        found = SeriesThresholds.of_simulated(np.array([self.rates(each, months) for each in scores]), months, ())
        given = {f"in_{n}": np.full(self.count, mm) for n, mm in self.amounts.items()}
        return Thresholds(*[found.with_given(GivenThresholds(given, {}))] * 2)

    def members(self, run, draws):
        """Tied as a job ties them: to the observed margins, and by a curve to the run's own change in the mean."""
        own, present = 1.4 * weather(YEARS, self.count, self.seed, run), within(MONTHS, REFERENCE)
        scores = margins_of(own[present], MONTHS[present]).to_normal(np.cbrt(own), MONTHS)
        wanted = self.normal * window_means(own) / window_means(own)[WINDOWS.index(REFERENCE)]

        def factors(pilots):
            found = np.mean([window_means(self.rates(each)) for each in pilots], axis=0)
            return np.exp(Curve.with_means(WINDOWS, np.log(wanted / found)).in_months(MONTHS))

        process = WeatherProcess.fit(scores, MONTHS, REFERENCE)
        if draws.stop > 1:
            new = factors([process.pilot(n, 5, sign, MONTHS) for n in range(5) for sign in (1, -1)])
        for draw in draws:
            key = "worlds", self.seed, run
            yield self.rates(process.draw(key, draw, MONTHS)) * new if draw else self.rates(scores) * factors([scores])

    def block(self, run, draws):
        if (run, draws) not in self._blocks:
            periods = REFERENCE, HORIZON
            counter = Counter(
                self.thresholds, None, self.extremes, draws=len(draws), months=MONTHS, periods=periods, since=HORIZON[0]
            )
            statistics, yearly = counter.in_regions(self.members(run, draws))
            self._blocks[run, draws] = statistics.inflated(counter.correlations()), yearly
        return self._blocks[run, draws]

    def pooled(self, runs, draws):
        """One draw is `weather: run`, since more would be copies of it."""
        design = EnsembleDesign(
            ("perfect",) * runs, (REFERENCE,) * runs, {"perfect": 1.0}, REFERENCE, (HORIZON,), YEARS, self.extremes,
            30, (150,) * runs, draws > 1,
        )  # fmt: skip
        ranges = [range(first, min(first + MOST_DRAWS, draws)) for first in range(0, draws, MOST_DRAWS)]
        blocks = [[self.block(run, each) for each in ranges] for run in range(runs)]
        found = pool(design, lambda run: [statistics for statistics, _ in blocks[run]])
        return found.assign(yearly_variables(design, [[yearly for _, yearly in run] for run in blocks], HORIZON[0]))


def bounds(found, figure):
    name, where = FIGURES[figure]
    return (found[f"{name}_{side}"].isel(where).values for side in ("lower", "upper"))


def coverage(found, figure, truth):
    lower, upper = bounds(found, figure)
    return np.mean((lower <= truth) & (truth <= upper))


def log_error(found, rarity, least):
    return np.mean(np.log(np.maximum(found[f"p_in_{rarity}"].values[1], least) * rarity) ** 2)


def main(count=200, seed=0):
    truth = Truth()
    worlds = Worlds(count, truth.amounts, seed)
    found = {(runs, draws): worlds.pooled(runs, draws) for draws in (1, 20) for runs in (1, 3, 10)}
    for figure, value in truth.figures.items():
        for (runs, draws), each in found.items():
            what = f"Held: {figure}, {runs} runs, weather {'new' if draws > 1 else 'run'}"
            show(what, coverage(each, figure, value), least=0.86, most=0.95)
    many = worlds.pooled(1, 100)
    for figure in ("change in the year", "chance of a 1-in-10 monsoon", "100-year wettest month"):
        widths = [np.median(np.subtract(*bounds(each, figure))) for each in (found[1, 20], many)]
        show(f"Width with 100 draws over that with 20: {figure}", widths[1] / widths[0], least=0.8)
    for rarity in RARITIES[1:]:
        for runs in (1, 3, 10):
            # The logarithm of a published zero needs a floor: the rarest that the stores name, or else half a case.
            floored = [log_error(found[runs, draws], rarity, 1 / LONGEST_RETURN_PERIOD) for draws in (20, 1)]
            show(f"Squared error of log p, new over run: 1 in {rarity}, {runs} runs", floored[0] / floored[1], most=0.5)
            halves = [log_error(found[runs, draws], rarity, 0.5 / (30 * runs * draws)) for draws in (20, 1)]
            show("  The same, taking no case for half of one", halves[0] / halves[1])


if __name__ == "__main__":
    main()
    finish()
