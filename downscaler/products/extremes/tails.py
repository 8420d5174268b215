"""Return levels from fitted tails, with intervals that resample years and runs but never draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.l_moments import LMoments, weighted_moments
from downscaler.stats.scores import sample_quantiles

RETURN_PERIODS = np.array([2, 5, 10, 20, 50, 100, 200])
TODAYS_PERIODS = np.array([20, 50, 100])
LONGEST_RETURN_PERIOD = 10_000
_RESAMPLES = 199
_BISECTIONS = 16


@dataclass(frozen=True)
class Tail:
    """One model's yearly values in one period."""

    fitted: Gev | GeneralisedNormal  # [series]
    moments: NDArray  # [3, series], probability-weighted
    influence: NDArray  # [3, year, series], of each year's draws on those
    resampling: NDArray  # [resample, year] weights

    @classmethod
    def fit(
        cls, runs: Sequence[NDArray], rng: np.random.Generator, kind: type[Gev | GeneralisedNormal] = Gev
    ) -> "Tail":
        """By L-moments. `runs` are [draw, year, series], all finite and with the same number of draws.

        A year is resampled with all its draws, through their mean influence on the moments.
        """
        sample = np.concatenate(runs, axis=1)
        draws, years, series = sample.shape
        moments, influence = weighted_moments(np.ascontiguousarray(sample.reshape(-1, series).T))
        fitted = kind.of_moments(LMoments.of_weighted(moments))

        by_year = influence.reshape(3, series, draws, years).mean(axis=2)
        return cls(fitted, moments, by_year.swapaxes(1, 2).astype(np.float32), _resampling(runs, rng))

    @property
    def years(self) -> int:
        return self.resampling.shape[1]

    def errors(self) -> NDArray:
        """[resample, return period, series], of its levels. These are pooling's largest arrays, and are not kept."""
        kind = type(self.fitted)
        resampled = self.moments[:, None] + self.resampling @ self.influence  # [3, resample, series]
        refitted = kind.of_moments(LMoments.of_weighted(resampled[:, :, None]))
        refitted = kind(*(part.astype(np.float32) for part in (refitted.location, refitted.scale, refitted.k)))
        periods = RETURN_PERIODS[:, None]
        return refitted.level(periods.astype(np.float32)) - self.fitted.level(periods).astype(np.float32)


def _resampling(runs: Sequence[NDArray], rng: np.random.Generator) -> NDArray:
    """[resample, year] weights: runs are drawn with replacement, then each drawn run's years."""
    lengths = [run.shape[1] for run in runs]
    times_drawn = rng.multinomial(len(runs), np.full(len(runs), 1 / len(runs)), _RESAMPLES)
    by_run = [
        rng.multinomial(times * years, np.full(years, 1 / years))
        for times, years in zip(times_drawn.T, lengths, strict=True)
    ]
    counts = np.hstack(by_run)
    return counts / counts.sum(axis=1, keepdims=True)


def return_levels(tails: Sequence[Tail], weights: NDArray) -> tuple[NDArray, NDArray]:
    """Of the models' mixture, [3, return period, series], and of each model, [3, model, return period, series].

    The three are the lower end of the 90% interval, the level, and the upper end.
    The level x solves Σ w (1 - F(x)) = 1 / T, and lies between the models' own levels.
    The pooled interval holds the models fixed: their differences are the range, not the interval.
    """
    each = np.array([tail.fitted.level(RETURN_PERIODS[:, None]) for tail in tails])
    if len(tails) == 1:
        levels = _with_interval(each[0], tails[0].errors(), tails[0].years)
        return levels, levels[:, None]
    low, high = each.min(axis=0), each.max(axis=0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        too_low = exceedance(tails, weights, middle) > 1 / RETURN_PERIODS[:, None]
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    level = (low + high) / 2
    # A model moves the mixture's level in proportion to its density there.
    step = 0.01 * np.mean([tail.fitted.scale for tail in tails], axis=0)
    density = np.array([t.fitted.exceedance(level - step) - t.fitted.exceedance(level + step) for t in tails]) + 1e-30
    density *= weights[:, None, None]
    shares = (density / density.sum(axis=0)).astype(np.float32)
    by_model, pooled_errors = [], np.zeros((_RESAMPLES, *level.shape), dtype=np.float32)
    for tail, own_level, share in zip(tails, each, shares, strict=True):
        errors = tail.errors()
        by_model.append(_with_interval(own_level, errors, tail.years))
        pooled_errors += share * errors
    return _with_interval(level, pooled_errors, sum(tail.years for tail in tails)), np.stack(by_model, axis=1)


def _with_interval(level: NDArray, errors: NDArray, years: int) -> NDArray:
    """The level between the ends of its 90% interval.

    A short sample rarely holds the years that would show how heavy its tail is, so resampling
    understates the far side: with 30 years, intervals hold the 100-year level 75% of the time.
    The widening restores 80-95% on generated GEV samples.
    """
    below, above = sample_quantiles(errors, [0.05, 0.95], "weibull")
    return np.array([level + below, level, level + np.maximum(above, -below) * (1 + 25 / years)])


def exceedance(tails: Sequence[Tail], weights: NDArray, level: NDArray) -> NDArray:
    """Σ w (1 - F(x)): the mixture's yearly chance of passing levels [..., series]."""
    return np.tensordot(weights, [tail.fitted.exceedance(level) for tail in tails], 1)


def return_period_of(tails: Sequence[Tail], weights: NDArray, level: NDArray) -> NDArray:
    """In years. A level beyond the end of every tail has the longest."""
    return 1 / np.maximum(exceedance(tails, weights, level), 1 / LONGEST_RETURN_PERIOD)
