"""The linear algebra that several stages share."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg


def leading_patterns(values: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """EOFs of [row, column]: orthonormal patterns [k, column] and their root mean square scores.

    Works on the smaller of the two Gram matrices. Each pattern's largest entry is positive.
    """
    wide = values.shape[1] > len(values)
    gram = values @ values.T if wide else values.T @ values
    power, vectors = linalg.eigh(gram, subset_by_index=(max(len(gram) - most, 0), len(gram) - 1))
    count = max(1, min(most, int((power > 1e-10 * power[-1]).sum())))
    singular = np.sqrt(np.maximum(power[::-1][:count], 1e-24))
    patterns = vectors[:, ::-1][:, :count].T
    if wide:
        patterns = patterns @ values / singular[:, None]
    signs = np.sign(patterns[np.arange(count), np.abs(patterns).argmax(axis=1)])
    return patterns * signs[:, None], singular / np.sqrt(len(values))


def fill_gaps(anomalies: NDArray, rank: int = 20, sweeps: int = 15) -> NDArray:
    """Replace NaN by what the other columns imply, by regularised iterative PCA."""
    missing = np.isnan(anomalies)
    if not missing.any():
        return anomalies
    filled = np.where(missing, 0, anomalies)
    rank = min(rank, min(anomalies.shape) // 2)
    for _ in range(sweeps if rank else 0):
        patterns, spread = leading_patterns(filled, rank + 1)
        shrinkage = 1 - (spread[-1] / spread) ** 2
        filled = np.where(missing, (filled @ patterns.T * shrinkage) @ patterns, anomalies)
    return filled


def matrix_power(symmetric: NDArray, power: float) -> NDArray:
    """Of positive semi-definite matrices [..., n, n]; null directions stay null."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-12 * values[..., -1:]
    scaled = np.where(kept, values, 1) ** power * kept
    return (vectors * scaled[..., None, :]) @ vectors.swapaxes(-1, -2)


def with_memory(white: NDArray, memory: NDArray) -> NDArray:
    """Unit AR(1) series from white noise [month, series]: z[t] = ρ z[t-1] + sqrt(1 - ρ²) e[t]."""
    rho = memory.astype(white.dtype)
    series = white * np.sqrt(1 - rho**2)
    series[0] = white[0]  # the first value already has the stationary variance
    lag = 1
    while lag < len(white) and np.abs(rho).max(initial=0) > 1e-8:  # the recursion, by doubling
        series[lag:] += rho * series[:-lag]
        rho, lag = rho**2, 2 * lag
    return series
