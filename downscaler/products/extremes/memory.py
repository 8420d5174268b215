"""How far months and years go together, which raises the variance of their means.

One series' thirty years say little about that, so it is pooled over all sites and regions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array

_MOST_CORRELATION = 0.8  # of consecutive years; more is a trend, and no weather


@dataclass(frozen=True)
class Memory:
    """Of single draws' precipitation. Arrays are [period, 1, 1]."""

    persistence: Array  # the variance of a mean over years, over that of independent years
    coherence: Array  # the same of a year's mean over its months

    @classmethod
    def none(cls, periods: int) -> "Memory":
        return cls(*np.ones((2, periods, 1, 1)))

    @classmethod
    def of(cls, sums: NDArray, years: NDArray) -> "Memory":
        """From `memory_sums`. The years are taken for an AR(1), whose r has the bias -(1 + 4 r) / years."""
        lagged, of_years, of_months = sums[..., None, None]
        r = lagged / (of_years + 1e-30)
        r = np.clip(r + (1 + 4 * r) / years[:, None, None], 0, _MOST_CORRELATION)
        return cls((1 + r) / (1 - r), np.maximum(of_years / (of_months + 1e-30), 1))

    @classmethod
    def mean(cls, parts: Sequence["Memory"], weights: NDArray) -> "Memory":
        """Each part's weight may be an array."""
        pairs = list(zip(weights, parts, strict=True))
        persistence = np.sum([weight * part.persistence for weight, part in pairs], axis=0)
        return cls(persistence, np.sum([weight * part.coherence for weight, part in pairs], axis=0))

    def of_periods(self, numbers: list[int]) -> "Memory":
        return Memory(self.persistence[numbers], self.coherence[numbers])

    def inflation(self, months: int) -> NDArray:
        """For a total over so many months, in whose variance what is slow has a share that grows with them."""
        return 1 + (self.persistence - 1) * min(months, 12) / 12

    def of_average(self, span: NDArray) -> NDArray:
        """The variance of a year's average of standardised running totals over `span` months.

        With a mean correlation ρ between months, a total of n has the variance n (1 + (n - 1) ρ).
        """
        return span / 12 * self.coherence / (1 + (span - 1) * (self.coherence - 1) / 11)


def memory_sums(rates: NDArray) -> NDArray:
    """[3], from one period's [year, month, series]: Σ s[t] s[t - 1], Σ s² and Σ z², where s is a year's sum of z.

    z are the anomalies in units of their calendar month's spread.
    """
    z = rates - rates.mean(axis=0)
    spread = np.sqrt(np.einsum("yms,yms->ms", z, z))
    z /= np.where(spread > 1e-4, spread, np.inf)
    yearly = z.sum(axis=1, dtype=float)
    return np.array([np.sum(yearly[1:] * yearly[:-1]), np.sum(yearly**2), np.sum(spread > 1e-4)])


@dataclass(frozen=True)
class Correlations:
    """A block's."""

    of_counts: dict[str, Array]  # by quantity, [period, k]: the factor on the variance of its mean
    memory: Memory

    @classmethod
    def of(cls, products: dict[str, NDArray], memory: Memory) -> "Correlations":
        """From the products that `period_means` gives. Counts overlap or cluster by a year, and get 1 + 2 r."""
        factors = {
            name: 1 + 2 * np.maximum(lagged / (squared + 1e-30), 0) for name, (lagged, squared) in products.items()
        }
        return cls(factors, memory)
