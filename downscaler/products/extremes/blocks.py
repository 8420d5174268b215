"""What is kept of a block of one run's draws, and how its yearly sums become means with errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.products.extremes.memory import Correlations, Memory


@dataclass(frozen=True)
class Estimate:
    """Arrays are [period, k, series]. `k` is the quantity's own axis, and has length one if it has none."""

    mean: Array
    variance: Array  # of that mean, from the differences between years; see `Correlations`
    alone: Array | None = None  # for an amount, the variance that the mean of a single draw has

    @classmethod
    def of_draws(cls, periods: Sequence[NDArray]) -> "Estimate":
        """From each period's [draw, year, series] values, as if years were independent. NaN does not count."""

        def of_mean(values: np.ma.MaskedArray) -> np.ma.MaskedArray:
            return values.var(axis=-2) / np.maximum(values.count(axis=-2) - 1, 1)

        masked = map(np.ma.masked_invalid, periods)
        parts = [(each.mean(axis=(0, 1)), of_mean(each.mean(axis=0)), of_mean(each).mean(axis=0)) for each in masked]
        return cls(*(np.ma.array(part).astype(np.float32).filled(np.nan)[:, None] for part in zip(*parts, strict=True)))

    @classmethod
    def weighted(cls, parts: Sequence["Estimate"], weights: NDArray) -> "Estimate":
        """Σ w mean of independent parts, which has the variance Σ w² variance."""
        return cls.summed(parts, weights, weights**2, weights**2)

    @classmethod
    def summed(cls, parts: Sequence["Estimate"], mean: NDArray, variance: NDArray, alone: NDArray) -> "Estimate":
        """With these weights on each of the three."""
        of_amount = [part.alone for part in parts if part.alone is not None]
        return cls(
            _sum(mean, [part.mean for part in parts]),
            _sum(variance, [part.variance for part in parts]),
            _sum(alone, of_amount) if of_amount else None,
        )

    def of_periods(self, numbers: list[int]) -> "Estimate":
        return Estimate(self.mean[numbers], self.variance[numbers], None if self.alone is None else self.alone[numbers])


@dataclass(frozen=True)
class PeriodStatistics:
    """A block's statistics for one set of series: a band of the sites, or the regions. Or a run's, or a model's."""

    draws: int  # of a run
    estimates: dict[str, Estimate]  # by quantity
    moments: dict[str, Array]  # by return level, [3, period, series]: the draws' mean probability-weighted moments
    memory: Memory

    @classmethod
    def of_run(cls, blocks: Sequence["PeriodStatistics"], new_weather: bool) -> "PeriodStatistics":
        """Blocks that share their weather do not divide the variance."""
        draws = sum(block.draws for block in blocks)
        shares = np.array([block.draws / draws for block in blocks])
        return cls._summed(blocks, draws, shares, shares**2 if new_weather else shares, shares)

    @classmethod
    def of_model(cls, runs: Sequence["PeriodStatistics"]) -> "PeriodStatistics":
        shares = np.full(len(runs), 1 / len(runs))
        return cls._summed(runs, runs[0].draws, shares, shares**2, shares**2)

    @classmethod
    def _summed(cls, parts: Sequence["PeriodStatistics"], draws: int, *weights: NDArray) -> "PeriodStatistics":
        if len(parts) == 1:
            return parts[0]
        return cls(
            draws,
            {name: Estimate.summed([part.estimates[name] for part in parts], *weights) for name in parts[0].estimates},
            {name: _sum(weights[0], [part.moments[name] for part in parts]) for name in parts[0].moments},
            Memory.mean([part.memory for part in parts], weights[0]),
        )

    def inflated(self, correlations: Correlations) -> "PeriodStatistics":
        """From the variances that independent years would give."""
        estimates = {
            name: replace(each, variance=(each.variance * correlations.of_counts[name][..., None]).astype(np.float32))
            for name, each in self.estimates.items()
        }
        return replace(self, estimates=estimates, memory=correlations.memory)

    def of_periods(self, numbers: list[int]) -> "PeriodStatistics":
        estimates = {name: estimate.of_periods(numbers) for name, estimate in self.estimates.items()}
        moments = {name: values[:, numbers] for name, values in self.moments.items()}
        return PeriodStatistics(self.draws, estimates, moments, self.memory.of_periods(numbers))


@dataclass(frozen=True)
class YearlyProbabilities:
    """How often a block's draws have each event in each year; for a monthly event, the share of months."""

    draws: int
    first_year: int
    in_regions: dict[str, Array]  # by quantity, [year, region]; NaN in years that cannot hold the event
    so_far: dict[str, Array]  # the same for the job's events, of at least one from a given year to each


def period_means(sums: NDArray, samples: NDArray, periods: Sequence[slice]) -> tuple[Estimate, NDArray]:
    """The mean per sample in each period, its variance if years were independent, and sums for `Correlations`.

    `sums` are [year, k, series], over `samples` [year, k] values each. Draws may share their run's weather,
    so years are the units. With sums s and samples n in each of Y years,

        mean = Σ s / Σ n,   d = (s - n mean) / Σ n,   variance = Y / (Y - 1) Σ d².

    A mean of no samples is NaN. The second result is [2, period, k]: Σ d[t] d[t - 1] and Σ d², over all series.
    """
    means, variances, lagged, squared = [], [], [], []
    for rows in periods:
        total = nan_if_none(samples[rows].sum(axis=0))[:, None]
        years = (samples[rows] > 0).sum(axis=0)
        mean = sums[rows].sum(axis=0, dtype=np.float32) / total
        departures = (sums[rows] - mean * samples[rows, :, None].astype(np.float32)) / total
        squares = np.einsum("yks,yks->ks", departures, departures)
        means.append(mean)
        variances.append(squares * (years / np.maximum(years - 1, 1))[:, None])
        lagged.append(np.nansum(np.einsum("yks,yks->ks", departures[1:], departures[:-1]), axis=1, dtype=float))
        squared.append(np.nansum(squares, axis=1, dtype=float))
    estimate = Estimate(np.array(means, dtype=np.float32), np.array(variances, dtype=np.float32))
    return estimate, np.array([lagged, squared], dtype=float)


def nan_if_none(counts: NDArray) -> NDArray:
    """A divisor that gives NaN, with no warning, where nothing was counted."""
    return np.where(counts > 0, counts, np.nan).astype(np.float32)


def _sum(weights: NDArray, parts: Sequence[NDArray]) -> NDArray:
    return np.einsum("m,m...->...", weights, np.array(parts)).astype(parts[0].dtype)
