"""The Box-Cox warp between precipitation and the latent space in which it is nearly Gaussian."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.stats.groups import monthly_anomalies

# Near-dry months pull the likelihood's power below a third, at the cost of wet months' skill.
_POWERS = np.linspace(1 / 3, 1, 21)
_ANY_POWERS = np.linspace(0.05, 1, 39)
_SITES_SAMPLED = 400


@dataclass(frozen=True)
class Warp:
    """z = ((y + offset)^power - 1) / power (Box and Cox 1964, doi:10.1111/j.2517-6161.1964.tb00553.x)."""

    power: float
    offset: float  # mm/day

    @classmethod
    def fit(cls, precipitation: NDArray, months: NDArray, *, pooled: bool = False) -> "Warp":
        """Maximum likelihood, with a mean for each site and calendar month and a variance per site.

        `precipitation` is [month, site] in mm/day. Missing values and constant sites do not count. With n values
        of variance σ² in z at each site, the power maximises (power - 1) Σ log(y + offset) - Σ n log(σ²) / 2.
        `pooled` is the plain Box-Cox fit: one mean and variance, and any power from 0.05.
        """
        offset = 0.005 * float(np.mean(precipitation, where=np.isfinite(precipitation), dtype=float))
        varied = np.flatnonzero(np.fmax.reduce(precipitation) > np.fmin.reduce(precipitation))
        sample = precipitation[:, varied[:: max(1, len(varied) // _SITES_SAMPLED)]].astype(float)
        counts = np.isfinite(sample).sum(axis=0)
        log_sum = np.nansum(np.log(sample + offset))

        def log_likelihood(power: float) -> float:
            latent = cls(power, offset).forward(sample)
            variance = np.nanvar(latent) if pooled else np.nanvar(monthly_anomalies(latent, months), axis=0)
            return (power - 1) * log_sum - 0.5 * np.sum(counts * np.log(variance + 1e-12))

        powers = _ANY_POWERS if pooled else _POWERS
        return cls(float(max(powers, key=log_likelihood)), offset)

    def forward(self, precipitation: NDArray) -> NDArray:
        latent = precipitation + self.offset
        latent **= self.power
        latent -= 1
        latent /= self.power
        return latent

    def back(self, latent: NDArray) -> NDArray:
        """y = (1 + power z)^(1 / power) - offset, in place. It is never below zero."""
        latent *= self.power
        latent += 1
        np.maximum(latent, 1e-6, out=latent)
        if self.power == 1 / 3:  # the usual one, and five times as quick
            latent *= np.square(latent)
        else:
            np.power(latent, 1 / self.power, out=latent)
        latent -= self.offset
        return np.maximum(latent, 0, out=latent)

    @property
    def zero(self) -> float:
        """The latent value of no precipitation."""
        return (self.offset**self.power - 1) / self.power


def soft_floor(values: NDArray, floor: NDArray | float, width: NDArray) -> NDArray:
    """floor + (d + sqrt(d² + width²)) / 2 with d = values - floor, in place: smooth, rising and above the floor."""
    values -= floor
    root = np.square(values)
    root += np.square(width)
    values += np.sqrt(root, out=root)
    values *= 0.5
    values += floor
    return values
