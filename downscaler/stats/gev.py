"""The generalised extreme value and generalised normal distributions, fitted by L-moments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, gamma, ndtr, ndtri


@dataclass(frozen=True)
class Gev:
    """F(x) = exp(-(1 - k (x - location) / scale)^(1/k)). A negative k is a heavy upper tail."""

    location: NDArray
    scale: NDArray
    k: NDArray

    @classmethod
    def of_moments(cls, moments: NDArray) -> "Gev":
        """From the probability-weighted moments b0, b1 and b2, along the first axis."""
        b0, spread, skew = _l_moments(moments)
        c = 2 / (3 + skew) - np.log(2) / np.log(3)
        k = 7.8590 * c + 2.9554 * c**2
        k = np.where(np.abs(k) < 1e-5, 1e-5, k)
        factorial = gamma(1 + k)
        scale = spread * k / ((1 - 2**-k) * factorial)
        return cls(b0 - scale * (1 - factorial) / k, scale, k)

    def level(self, return_period: NDArray | float) -> NDArray:
        reduced = np.log(-np.log1p(-1 / np.asarray(return_period)))
        return self.location - self.scale / self.k * np.expm1(self.k * reduced)

    def exceedance(self, level: NDArray) -> NDArray:
        return -np.expm1(-np.exp(self._log_rate(level)))

    def density(self, level: NDArray) -> NDArray:
        log_rate, inside = self._log_rate(level), self.k * (level - self.location) < self.scale
        return inside * np.exp((1 - self.k) * log_rate - np.exp(log_rate)) / self.scale

    def _log_rate(self, level: NDArray) -> NDArray:
        """log(-log F)."""
        base = np.maximum(1 - self.k * (level - self.location) / self.scale, 1e-12)
        return np.minimum(np.log(base) / self.k, 50)


@dataclass(frozen=True)
class GeneralisedNormal:
    """F(x) = Φ(-log(1 - k (x - location) / scale) / k): a lognormal of either skew, or a normal.

    A year's total is a sum and not a maximum. A GEV fitted to it ends too soon on the dry side.
    """

    location: NDArray
    scale: NDArray
    k: NDArray

    @classmethod
    def of_moments(cls, moments: NDArray) -> "GeneralisedNormal":
        mean, spread, skew = _l_moments(moments)
        first = skew / 0.4886  # then the next terms of the inverse series
        k = np.where(np.abs(first) < 1e-5, 1e-5, -first * (1 + 0.0556 * first**2 + 0.009 * first**4))
        scale = spread * k * np.exp(-(k**2) / 2) / erf(k / 2)
        return cls(mean + scale / k * np.expm1(k**2 / 2), scale, k)

    def level(self, return_period: NDArray | float) -> NDArray:
        return self.location - self.scale / self.k * np.expm1(self.k * ndtri(1 / np.asarray(return_period)))

    def exceedance(self, level: NDArray) -> NDArray:
        return ndtr(np.log(np.maximum(1 - self.k * (level - self.location) / self.scale, 1e-12)) / self.k)


def _l_moments(moments: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The mean, the L-scale and the L-skewness, the last within what precipitation shows."""
    b0, b1, b2 = moments
    spread = np.maximum(2 * b1 - b0, 1e-9)
    return b0, spread, ((6 * b2 - 6 * b1 + b0) / spread).clip(-0.4, 0.5)


def weighted_moments(values: NDArray) -> tuple[NDArray, NDArray]:
    """b0, b1 and b2 of [place, sample], and each sample's influence on them, [3, place, sample].

    b_r = E[X F(X)^r]. A resample's moments are, to first order, b_r plus its mean influence.
    """
    count = values.shape[1]
    order = values.argsort(axis=1)
    ordered, rank = np.take_along_axis(values, order, 1).astype(float), np.arange(count)
    powers = [np.ones(count), rank / (count - 1), rank * (rank - 1) / ((count - 1) * (count - 2))]
    influence = np.empty((3, *values.shape))
    for r, power in enumerate(powers):
        sorted_influence = ordered * power
        if r:
            terms = ordered * powers[r - 1] / (count - 1)
            sorted_influence += r * (terms.sum(axis=1, keepdims=True) - terms.cumsum(axis=1))
        np.put_along_axis(influence[r], order, sorted_influence - sorted_influence.mean(axis=1, keepdims=True), 1)
    return np.array([ordered @ power / count for power in powers]), influence
