"""What a figure rests on, and the 90% intervals that follow. They hold the models fixed.

A figure errs in up to four ways.

1. Counting: the members are few, or share their run's few years.
2. Its window: the run's mean and spread in those years are a sample. Under the run's own weather, counting shows that
   too, so the larger of the two is taken. New weather adds years and no knowledge, so there they add up.
3. The tie: the run is scaled to the observations by its reference period, which is another such sample.
4. The observations are a third. Most of their error cancels in a figure that is relative to today's climate.

The reference period has no tie, and the observations are its window.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from downscaler.model.new_weather import CHANGE_WIDTH
from downscaler.products.extremes.blocks import Estimate
from downscaler.products.extremes.memory import Memory
from downscaler.products.extremes.quantities import Quantity
from downscaler.stats.cycles import LEAST_WIDTH
from downscaler.stats.intervals import NORMAL_REACH, TAIL, wilson

# Gaussian weights of width w hold 2 √π w values. A margin's spread pools the first; its skew, and a change, the second.
_MONTHS_IN_A_SPREAD, _MONTHS_IN_A_SEASON = 2 * np.sqrt(np.pi) * np.array([LEAST_WIDTH, CHANGE_WIDTH])
_SIDES = np.array([-1, 1]).reshape(2, 1, 1, 1)


@dataclass(frozen=True)
class Evidence:
    """Arrays broadcast to [period, k, series], the reference first. Years are independent ones: years times runs."""

    years: NDArray
    runs: NDArray
    reference_years: NDArray
    whole_years: NDArray  # of the runs, to which new weather is fitted
    observed_years: int
    memory: Memory
    new_draws: int  # of a run that each have their own weather, or else 1

    @classmethod
    def pooled(cls, models: Sequence["Evidence"], weights: NDArray) -> "Evidence":
        """Kish's effective sample sizes, 1 / Σ (w² / n). Each model's weight may be an array."""
        pairs, first = list(zip(weights, models, strict=True)), models[0]
        years, runs, reference_years, whole_years = (
            1 / np.sum([weight**2 / getattr(model, name) for weight, model in pairs], axis=0)
            for name in ("years", "runs", "reference_years", "whole_years")
        )
        memory = Memory.mean([model.memory for model in models], weights)
        return cls(years, runs, reference_years, whole_years, first.observed_years, memory, first.new_draws)

    def with_counting(self, counted: NDArray, of_window: NDArray) -> NDArray:
        """The first two errors together. Both are squared."""
        return counted + of_window if self.new_draws > 1 else np.maximum(counted, of_window)

    def of_window(self, quantity: Quantity, z: NDArray) -> NDArray:
        """The variance of a figure's normal score z that each period's own years leave."""
        return self._of_one_year(quantity, z, is_margin=self.new_draws == 1) / _as_if_known(self.years)

    def of_fits(self, quantity: Quantity, z: NDArray) -> tuple[NDArray, NDArray]:
        """Variances of a figure's normal score z: from its window, and from the tie and the observations."""
        if quantity.is_absolute:
            of_observed = self._of_one_year(quantity, z, is_margin=True)
        else:  # only the observed spread counts, as the unit in which z moves from today's
            of_observed = (z - z[0]) ** 2 / 2 / np.hypot(quantity.months, _MONTHS_IN_A_SPREAD)
        observed = of_observed / _as_if_known(self.observed_years)
        tie = self._of_one_year(quantity, z, is_margin=self.new_draws == 1) / _as_if_known(self.reference_years)
        window = np.where(self._is_future, self.of_window(quantity, z), observed)
        if self.new_draws > 1:  # the covariance between a total's months is the whole run's
            window = window + z**2 / 2 * (1 - 1 / quantity.months) / self.whole_years
        return window, self._is_future * (tie + observed)

    def stretch(self, quantity: Quantity, z: NDArray, *, mixes_draws: bool = True) -> NDArray:
        """By which the true normal score of a future chance lies further out than the members' z.

        If a run's z errs with variance v, its chance is on average Φ(z / sqrt(1 + v)), and more runs do not lessen
        that. Under new weather, each draw's resample adds the same v again to a figure that mixes the draws.
        """
        variance = self._of_one_year(replace(quantity, averages=()), z, is_margin=self.new_draws == 1)
        variance = variance * self.runs * (1 / self.years + 1 / self.reference_years)
        return np.sqrt(1 + self._is_future * variance * (2 if mixes_draws and self.new_draws > 1 else 1))

    def _of_one_year(self, quantity: Quantity, z: NDArray, *, is_margin: bool) -> NDArray:
        """n times the variance of z, where n years give a normal variable's mean, spread and, in a margin, skew.

        That is 1 + z² / 2 + (z² - 1)² / 6. The last two are shared among the months that are pooled or summed.
        """
        in_spread = np.hypot(quantity.months, _MONTHS_IN_A_SPREAD if is_margin else _MONTHS_IN_A_SEASON)
        of_skew = (z**2 - 1) ** 2 / 6 / np.hypot(quantity.months, _MONTHS_IN_A_SEASON) * is_margin
        of_mean = quantity.in_a_row * self.memory.inflation(quantity.months)  # one error acts on all years in a row
        if quantity.averages:
            of_mean = of_mean * self.memory.of_average(np.array(quantity.averages)[:, None])
        return of_mean + z**2 / 2 / in_spread + of_skew

    @property
    def _is_future(self) -> NDArray:
        return np.arange(len(self.years))[:, None, None] > 0

    def trials(self, counted: Estimate) -> NDArray:
        """How many independent years would give a share this variance, p (1 - p) / n; all there are if it has none."""
        binomial, all_years = counted.mean * (1 - counted.mean), self.years * self.new_draws
        return np.where(
            counted.variance > 1e-6 * binomial / all_years, binomial / (counted.variance + 1e-30), all_years
        )

    def probability_error(self, quantity: Quantity, counted: Estimate) -> NDArray:
        """One standard error; for an event that was never counted, that of half a case."""
        least = 0.5 / (self.years * self.new_draws + 1)
        z = ndtri(counted.mean.clip(least, 1 - least))
        window, rest = (variance * np.exp(-(z**2)) / (2 * np.pi) for variance in self.of_fits(quantity, z))
        return np.maximum(np.sqrt(self.with_counting(counted.variance, window) + rest), least)

    @np.errstate(divide="ignore")
    def probability_bounds(
        self, quantity: Quantity, share: NDArray, trials: NDArray, span: NDArray | int = 1
    ) -> NDArray:
        """[2, period, k, series]: Wilson's interval for the counting, widened in normal scores by the other errors.

        With a `span`, the share is that of spans of so many years which hold the event at least once.
        """

        def yearly_score(chance: NDArray) -> NDArray:
            return ndtri(-np.expm1(np.log1p(-chance) / span))

        share, half_a_case = share.clip(0, 1).astype(float), 0.5 / (trials + 1)
        z = yearly_score(np.where((share > 0) & (share < 1), share, share.clip(half_a_case, 1 - half_a_case)))
        window, rest = (NORMAL_REACH**2 * variance for variance in self.of_fits(quantity, z))
        reach = np.sqrt(self.with_counting((yearly_score(wilson(share, trials)) - z) ** 2, window) + rest)
        lower, upper = -np.expm1(span * np.log1p(-ndtr(z * self.stretch(quantity, z) + _SIDES * reach)))
        return np.array([np.minimum(lower, share), np.maximum(upper, share)])

    def mean_bounds(self, quantity: Quantity, amount: Estimate) -> NDArray:
        """[2, period, k, series]: Student's interval on the logarithm of a mean amount."""
        counted, of_years = self._relative_variances(quantity, amount)
        observed = of_years[0] * self.reference_years / self.observed_years
        window, rest = np.where(self._is_future, of_years, observed), self._is_future * (of_years[0] + observed)
        return amount.mean * self._factors(self.with_counting(counted, window) + rest, self.years - 1)

    def change(self, quantity: Quantity, amount: Estimate) -> NDArray:
        """[3, period, k, series]: per cent from the reference, between the ends of Student's interval on the ratio."""
        of_period = self.with_counting(*self._relative_variances(quantity, amount))
        ratio = amount.mean / np.where(amount.mean[0] > 0, amount.mean[0], np.nan)
        lower, upper = self._factors(self._is_future * (of_period + of_period[0]), self.years + self.years[0] - 2)
        return 100 * (np.array([ratio * lower, ratio, ratio * upper]) - 1)

    def _relative_variances(self, quantity: Quantity, amount: Estimate) -> tuple[NDArray, NDArray]:
        assert amount.alone is not None
        squared = amount.mean.astype(float) ** 2 + 1e-30
        return amount.variance / squared, amount.alone * self.memory.inflation(quantity.months) / squared

    @staticmethod
    def _factors(variance: NDArray, freedom: NDArray) -> NDArray:
        return np.exp(_SIDES * stdtrit(np.maximum(freedom, 1), 1 - TAIL) * np.sqrt(variance))


def _as_if_known(years: NDArray | int) -> NDArray:
    """The fewer years with a known spread that give as wide an interval as Student's does for these.

    (t / z)² = 1 + (1 + z²) / (2 (n - 1)) to first order, which is far quicker than t at every site.
    """
    return years / (1 + (1 + NORMAL_REACH**2) / (2 * np.maximum(years - 1, 1)))
