"""Return levels and return periods from fitted tails, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from downscaler.products.extremes.blocks import Estimate
from downscaler.products.extremes.evidence import Evidence
from downscaler.products.extremes.quantities import YearlyExtreme
from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.intervals import NORMAL_REACH, crossing
from downscaler.stats.l_moments import LMoments
from downscaler.stats.level_errors import level_errors

RETURN_PERIODS = np.array([2, 5, 10, 20, 50, 100, 200])
TODAYS_PERIODS = np.array([20, 50, 100])
LONGEST_RETURN_PERIOD = 10_000
_WHOLE_CURVE = np.r_[1.001, 1.1, RETURN_PERIODS, 1000, LONGEST_RETURN_PERIOD]
_BISECTIONS = 16


@dataclass(frozen=True)
class Tail:
    """One model's yearly extremes, negated if they are lows. Arrays are [period, 1, series]."""

    extreme: YearlyExtreme
    moments: LMoments
    size: NDArray  # how many independent values the draws are worth
    evidence: Evidence

    @classmethod
    def of(cls, extreme: YearlyExtreme, moments: NDArray, yearly: Estimate, evidence: Evidence) -> "Tail":
        """From the draws' mean [3, period, series] probability-weighted moments.

        Draws that share their run's weather are worth as many as it takes to give their mean its variance.
        """
        draws = np.full(yearly.mean.shape, float(evidence.new_draws))
        if evidence.new_draws == 1 and yearly.alone is not None:
            np.divide(yearly.alone, yearly.variance, out=draws, where=yearly.variance > 0)
        return cls(extreme, LMoments.of_weighted(moments[:, :, None]), np.maximum(evidence.years * draws, 3), evidence)

    @cached_property
    def fitted(self) -> Gev | GeneralisedNormal:
        return self.extreme.distribution.of_moments(self.moments)


@dataclass(frozen=True)
class Levels:
    """Of a mixture of models. Arrays are [period, return period, series], and a pair of them is below and above."""

    return_periods: NDArray
    level: NDArray
    tail: Tail  # the one tail that errs as the mixture does

    @classmethod
    def of(cls, tails: Sequence[Tail], weights: NDArray, return_periods: NDArray = _WHOLE_CURVE) -> "Levels":
        """The level x solves Σ w (1 - F(x)) = 1 / T, and lies between the models' own levels."""
        each = np.array([tail.fitted.level(return_periods[:, None]) for tail in tails])
        if len(tails) == 1:
            return cls(return_periods, each[0], tails[0])
        low, high = each.min(axis=0), each.max(axis=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            too_low = exceedance(tails, weights, middle) > 1 / return_periods[:, None]
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        level = (low + high) / 2
        return cls(return_periods, level, _equivalent(tails, weights, level))

    def with_bounds(self) -> NDArray:
        """[3, period, return period, series] at `RETURN_PERIODS`: the level between the ends of its 90% interval."""
        evidence = self.tail.evidence
        window, rest = evidence.of_fits(self.tail.extreme.level, self._scores)
        per_variance = self._squared_reach(window + rest) / (window + rest)
        below, above = np.sqrt(evidence.with_counting(self._counting, per_variance * window) + per_variance * rest)
        levels = np.array([self.level - below, self.level, self.level + above])
        return levels[:, :, np.isin(self.return_periods, RETURN_PERIODS)]

    @property
    def today(self) -> NDArray:
        """[today's return period, series]."""
        return self.level[0, np.isin(self.return_periods, TODAYS_PERIODS)]

    def return_period_bounds(self) -> NDArray:
        """[2, period, today's return period, series]: those T whose level may be today's, at 90%.

        The two levels' errors are independent. The tie and the observations move both alike, and cancel.
        """
        evidence = self.tail.evidence
        of_window = self._squared_reach(evidence.of_window(self.tail.extreme.level, self._scores))
        below, above = squared = evidence.with_counting(self._counting, of_window)
        today_below, today_above = squared[:, 0, np.isin(self.return_periods, TODAYS_PERIODS)]

        def by_return_period(values: NDArray) -> NDArray:
            return values.swapaxes(0, 1)[:, :, None]

        level = by_return_period(self.level)
        highest = level + np.sqrt(by_return_period(above) + today_below)
        lowest = level - np.sqrt(by_return_period(below) + today_above)
        positions = [crossing(curve, self.today) for curve in (highest, lowest)]
        scores = np.interp(positions, np.arange(len(self.return_periods)), self._scores[:, 0])
        # The stretch varies little along the curve, and is taken at today's return periods.
        stretch = evidence.stretch(self.tail.extreme.level, self._scores, mixes_draws=False)
        chances = ndtr(-scores * stretch[:, np.isin(self.return_periods, TODAYS_PERIODS)])
        return 1 / np.maximum(chances, 1 / LONGEST_RETURN_PERIOD)

    @property
    def _scores(self) -> NDArray:
        return -ndtri(1 / self.return_periods[:, None])

    @cached_property
    def _counting(self) -> NDArray:
        """The squared reaches for a sample of the members' size."""
        tail = self.tail
        errors = level_errors(tail.extreme.distribution, self.return_periods, tail.moments.skewness, tail.size)
        return (tail.moments.scale * errors) ** 2

    def _squared_reach(self, variance: NDArray) -> NDArray:
        """In the level's units, from the variance of its normal score."""
        reach, z, fitted = NORMAL_REACH * np.sqrt(variance), self._scores, self.tail.fitted
        level = fitted.level(self.return_periods[:, None])
        # Beyond ±8 the chances round to 0 and 1.
        return np.array([(fitted.level(1 / ndtr(-(z + side * reach).clip(-8, 8))) - level) ** 2 for side in (-1, 1)])


def _equivalent(tails: Sequence[Tail], weights: NDArray, level: NDArray) -> Tail:
    """A model moves the mixture's level in proportion to its density there."""
    step = 0.01 * np.mean([tail.fitted.scale for tail in tails], axis=0)
    density = np.array([t.fitted.exceedance(level - step) - t.fitted.exceedance(level + step) for t in tails]) + 1e-30
    density *= weights[:, None, None, None]
    shares = density / density.sum(axis=0)
    mean, scale, skewness = (
        np.sum(shares * [getattr(tail.moments, name) for tail in tails], axis=0)
        for name in ("mean", "scale", "skewness")
    )
    size = 1 / np.sum(shares**2 / [tail.size for tail in tails], axis=0)
    evidence = Evidence.pooled([tail.evidence for tail in tails], shares)
    return Tail(tails[0].extreme, LMoments(mean, scale, skewness), size, evidence)


def exceedance(tails: Sequence[Tail], weights: NDArray, level: NDArray) -> NDArray:
    """Σ w (1 - F(x)): the mixture's yearly chance of passing levels [..., series], in each period."""
    return np.tensordot(weights, [tail.fitted.exceedance(level) for tail in tails], 1)


def return_period_of(tails: Sequence[Tail], weights: NDArray, level: NDArray) -> NDArray:
    """In years. A level beyond the end of every tail has the longest."""
    return 1 / np.maximum(exceedance(tails, weights, level), 1 / LONGEST_RETURN_PERIOD)
