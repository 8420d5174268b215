"""Temperatures that must not become analogues. One mistyped reading would return in every member."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from downscaler.stats.groups import monthly_anomalies

_MONTH = 31  # days
_LARGEST_EXCESS = 5  # standard deviations, which a Gaussian passes once in 10,000 years of days
_FURTHEST, _LEAST_NEIGHBOURS = 10.0, 3  # K


def spikes(values: NDArray) -> NDArray:
    """[day, column]: values far above the month around them."""
    known = np.isfinite(values)
    sums, counts = (
        uniform_filter1d(part, _MONTH, axis=0) for part in (np.nan_to_num(values), known.astype(np.float32))
    )
    excess = np.where(known, values - sums / np.maximum(counts, 1e-3), 0)
    return excess > _LARGEST_EXCESS * np.sqrt((excess**2).sum(axis=0) / np.maximum(known.sum(axis=0), 1))


def uncorroborated(values: NDArray, months: NDArray, neighbours: NDArray) -> NDArray:
    """[day, column]: anomalies that are over 10 K from those of all `neighbours`, [column, k], with itself first.

    It is the spatial corroboration check of Durre et al. (2010), doi:10.1175/2010JAMC2375.1.
    """
    anomalies = monthly_anomalies(values, months)
    agreeing, known = np.zeros((2, *values.shape), dtype=np.uint8)
    for column in neighbours.T[1:]:
        difference = np.abs(anomalies - anomalies[:, column])
        agreeing += difference <= _FURTHEST
        known += np.isfinite(difference)
    return (agreeing == 0) & (known >= _LEAST_NEIGHBOURS)
