"""What is kept of a block of one run's draws, and how its yearly sums become means with errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """Arrays are [period, k, series]. `k` is the quantity's own axis, and has length one if it has none."""

    mean: Array
    variance: Array  # of that mean, from the differences between years; see `inflation`


@dataclass(frozen=True)
class PeriodStatistics:
    """A block's statistics for one set of series: a band of the sites, or the regions."""

    draws: int
    estimates: dict[str, Estimate]  # by quantity
    yearly_values: dict[str, list[Array]]  # by return level, then by period: [draw, year, series]

    def inflated(self, factors: dict[str, NDArray]) -> "PeriodStatistics":
        """With the variances of independent years multiplied by each quantity's [period, k] `inflation`."""
        estimates = {
            name: Estimate(estimate.mean, (estimate.variance * factors[name][..., None]).astype(np.float32))
            for name, estimate in self.estimates.items()
        }
        return replace(self, estimates=estimates)


@dataclass(frozen=True)
class YearlyProbabilities:
    """How often a block's draws have each event in each year; for a monthly event, the share of months."""

    draws: int
    first_year: int
    in_regions: dict[str, Array]  # by quantity, [year, region]; NaN in years that cannot hold the event


def period_means(sums: NDArray, samples: NDArray, periods: Sequence[slice]) -> tuple[Estimate, NDArray]:
    """The mean per sample in each period, its variance if years were independent, and sums for `inflation`.

    `sums` are [year, k, series], over `samples` [year, k] values each. Draws share their run's weather,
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
        lagged.append(np.einsum("yks,yks->k", departures[1:], departures[:-1]))
        squared.append(squares.sum(axis=1))
    estimate = Estimate(np.array(means, dtype=np.float32), np.array(variances, dtype=np.float32))
    return estimate, np.array([lagged, squared], dtype=float)


def inflation(products: NDArray) -> NDArray:
    """[period, k]: 1 + 2 r, by which the lag-1 correlation r ≥ 0 of the years raises the variance of their mean.

    `products` are those of `period_means`, summed over all sites and regions, since one series' thirty years
    say little about r.
    """
    lagged, squared = products
    return 1 + 2 * np.maximum(lagged / (squared + 1e-30), 0)


def nan_if_none(counts: NDArray) -> NDArray:
    """A divisor that gives NaN, with no warning, where nothing was counted."""
    return np.where(counts > 0, counts, np.nan).astype(np.float32)
