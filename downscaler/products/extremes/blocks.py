"""What is kept of a block of one run's draws, and how its yearly sums become means with errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """Arrays are [period, k, series]. `k` is the quantity's own axis, and has length one if it has none."""

    mean: Array
    variance: Array  # of that mean, from the differences between years


@dataclass(frozen=True)
class PeriodStatistics:
    """A block's statistics for one set of series: some or all of the sites, or the regions."""

    draws: int
    estimates: dict[str, Estimate]  # by quantity
    yearly_values: dict[str, list[Array]]  # by return level, then by period: [draw, year, series]

    def select(self, series: slice) -> "PeriodStatistics":
        estimates = {
            name: Estimate(estimate.mean[..., series], estimate.variance[..., series])
            for name, estimate in self.estimates.items()
        }
        yearly = {name: [values[..., series] for values in periods] for name, periods in self.yearly_values.items()}
        return PeriodStatistics(self.draws, estimates, yearly)


@dataclass(frozen=True)
class YearlyProbabilities:
    """How often a block's draws have each event in each year; for a monthly event, the share of months."""

    draws: int
    first_year: int
    in_regions: dict[str, Array]  # by quantity, [year, region]; NaN in years that cannot hold the event


@dataclass(frozen=True)
class BlockStatistics:
    sites: PeriodStatistics
    regions: PeriodStatistics
    yearly: YearlyProbabilities


def period_means(sums: Sequence[NDArray], samples: NDArray, periods: Sequence[slice]) -> list[Estimate]:
    """The mean per sample in each period, and its variance, for each set of series in `sums`.

    `sums` are [year, k, series], over `samples` [year, k] values each. Draws share their run's weather,
    so years are the independent units. With sums s and samples n in each of Y years,

        mean = Σ s / Σ n,   d = (s - n mean) / Σ n,   variance = (1 + 2 r) Y / (Y - 1) Σ d².

    r ≥ 0 is the lag-1 correlation of d. It is pooled over all series of all sets, since one series'
    thirty years say little about it. A mean of no samples is NaN.
    """
    by_period = [_one_period([part[years] for part in sums], samples[years]) for years in periods]
    estimates = []
    for of_one_set in zip(*by_period, strict=True):
        means, variances = zip(*of_one_set, strict=True)
        estimates.append(Estimate(np.array(means, dtype=np.float32), np.array(variances, dtype=np.float32)))
    return estimates


def nan_if_none(counts: NDArray) -> NDArray:
    """A divisor that gives NaN, with no warning, where nothing was counted."""
    return np.where(counts > 0, counts, np.nan).astype(np.float32)


def _one_period(sums: Sequence[NDArray], samples: NDArray) -> list[tuple[NDArray, NDArray]]:
    total = nan_if_none(samples.sum(axis=0))[:, None]
    years = (samples > 0).sum(axis=0)
    means, squares = [], []
    lagged_products = np.zeros(samples.shape[1])
    for part in sums:
        mean = part.sum(axis=0, dtype=np.float32) / total
        departures = (part - mean * samples[..., None].astype(np.float32)) / total
        means.append(mean)
        squares.append(np.einsum("yks,yks->ks", departures, departures))
        lagged_products += np.einsum("yks,yks->k", departures[1:], departures[:-1])
    correlation = lagged_products / (sum(part.sum(axis=1) for part in squares) + 1e-30)
    factor = (1 + 2 * np.maximum(correlation, 0)) * years / np.maximum(years - 1, 1)
    return [(mean, part * factor[:, None]) for mean, part in zip(means, squares, strict=True)]
