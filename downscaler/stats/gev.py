"""The generalised extreme value and generalised normal distributions, fitted by L-moments.

Parameters are arrays of one shape, against which levels and return periods broadcast. The shape k has
Hosking's sign, as in SciPy's `genextreme`: a negative k is a heavy upper tail.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, gamma, ndtr, ndtri

from downscaler.stats.l_moments import LMoments

SKEWNESS_RANGE = -0.4, 0.5  # of the L-skewness: what precipitation shows
_LEAST_SHAPE = 1e-5  # the formulas divide by k


@dataclass(frozen=True)
class Gev:
    """F(x) = exp(-(1 - k (x - location) / scale)^(1/k))."""

    location: NDArray
    scale: NDArray
    k: NDArray

    @classmethod
    def of_moments(cls, moments: LMoments) -> "Gev":
        """The estimator of Hosking, Wallis and Wood (1985, doi:10.1080/00401706.1985.10488049).

        c = 2 / (3 + τ3) - log 2 / log 3,   k = 7.8590 c + 2.9554 c²,
        scale = λ2 k / ((1 - 2^-k) Γ(1 + k)),   location = λ1 - scale (1 - Γ(1 + k)) / k.
        """
        c = 2 / (3 + np.clip(moments.skewness, *SKEWNESS_RANGE)) - np.log(2) / np.log(3)
        k = 7.8590 * c + 2.9554 * c**2
        k = np.where(np.abs(k) < _LEAST_SHAPE, _LEAST_SHAPE, k)
        factorial = gamma(1 + k)
        scale = moments.scale * k / ((1 - 2**-k) * factorial)
        return cls(moments.mean - scale * (1 - factorial) / k, scale, k)

    def level(self, return_period: NDArray | float) -> NDArray:
        """The x with F(x) = 1 - 1/T: location + scale (1 - (-log F)^k) / k."""
        log_rate = np.log(-np.log1p(-1 / np.asarray(return_period)))
        return self.location - self.scale / self.k * np.expm1(self.k * log_rate)

    def exceedance(self, level: NDArray) -> NDArray:
        """1 - F(x)."""
        return -np.expm1(-np.exp(self._log_rate(level)))

    def density(self, level: NDArray) -> NDArray:
        """F(x) (-log F(x))^(1 - k) / scale, and zero beyond the distribution's end."""
        log_rate = self._log_rate(level)
        inside = self.k * (level - self.location) < self.scale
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
    def of_moments(cls, moments: LMoments) -> "GeneralisedNormal":
        """The lognormal's L-moments, solved for its parameters.

        Near zero τ3 = -sqrt(3 / 4π) k = -0.4886 k. Two more terms of the inverse series give k, and then

            scale = λ2 k exp(-k² / 2) / erf(k / 2),   location = λ1 + scale (exp(k² / 2) - 1) / k.
        """
        linear = np.clip(moments.skewness, *SKEWNESS_RANGE) / 0.4886
        k = -linear * (1 + 0.0556 * linear**2 + 0.009 * linear**4)
        k = np.where(np.abs(k) < _LEAST_SHAPE, _LEAST_SHAPE, k)
        scale = moments.scale * k * np.exp(-(k**2) / 2) / erf(k / 2)
        return cls(moments.mean + scale / k * np.expm1(k**2 / 2), scale, k)

    def level(self, return_period: NDArray | float) -> NDArray:
        """The x with F(x) = 1 - 1/T: location + scale (1 - exp(-k Φ⁻¹(F))) / k."""
        return self.location - self.scale / self.k * np.expm1(self.k * ndtri(1 / np.asarray(return_period)))

    def exceedance(self, level: NDArray) -> NDArray:
        """1 - F(x)."""
        base = np.maximum(1 - self.k * (level - self.location) / self.scale, 1e-12)
        return ndtr(np.log(base) / self.k)
