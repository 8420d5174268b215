"""The linear algebra that several stages share."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg


def leading_patterns(values: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """EOFs of [row, column]: orthonormal patterns [k, column] and their root mean square scores [k].

    With values = U S Vᵀ, these are the first rows of Vᵀ and S / sqrt(rows). `values` are finite, and are not
    centred here. k is `most`, or the rank if that is less. Each pattern's largest entry is positive.
    """
    wide = values.shape[1] > len(values)
    gram = values @ values.T if wide else values.T @ values  # the smaller of the two
    eigenvalues, vectors = linalg.eigh(gram, subset_by_index=(max(len(gram) - most, 0), len(gram) - 1))
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1]
    rank = int((eigenvalues > 1e-10 * eigenvalues[0]).sum())
    count = max(1, min(most, rank))
    singular = np.sqrt(np.maximum(eigenvalues[:count], 1e-24))
    patterns = vectors[:, :count].T
    if wide:
        patterns = patterns @ values / singular[:, None]
    signs = np.sign(patterns[np.arange(count), np.abs(patterns).argmax(axis=1)])
    return patterns * signs[:, None], singular / np.sqrt(len(values))


def fill_gaps(anomalies: NDArray, rank: int = 20, sweeps: int = 15) -> NDArray:
    """Replace NaN in [row, column] by what the other columns imply.

    Regularised iterative PCA, after Josse and Husson (2012, J. Soc. Fr. Stat. 153, 79-99). Gaps start at zero.
    Each sweep rebuilds them from the leading EOFs, shrunk by 1 - σ² / s², where s² is an EOF's variance and
    σ² that of the first one left out.
    """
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
    """V Λ^power Vᵀ of positive semi-definite matrices V Λ Vᵀ, [..., n, n]; null directions stay null."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = values > 1e-12 * values[..., -1:]
    scaled = np.where(kept, values, 1) ** power * kept
    return (vectors * scaled[..., None, :]) @ vectors.swapaxes(-1, -2)


def with_memory(white: NDArray, memory: NDArray) -> NDArray:
    """Unit AR(1) series from white noise [month, series]: z[t] = ρ z[t-1] + sqrt(1 - ρ²) e[t].

    `memory` is ρ, each series' lag-1 correlation. The recursion is summed by doubling: after the step
    at lag L, z[t] holds the terms ρ^j e[t-j] for all j < 2 L.
    """
    rho = memory.astype(white.dtype)
    series = white * np.sqrt(1 - rho**2)
    series[0] = white[0]  # the first value already has the stationary variance
    lag = 1
    while lag < len(white) and np.abs(rho).max(initial=0) > 1e-8:
        series[lag:] += rho * series[:-lag]
        rho, lag = rho**2, 2 * lag
    return series


def compact_root(roots: NDArray) -> NDArray:
    """[..., k, n] to [..., min(k, n), n] with the same RᵀR, so that a draw e R needs no more than n normals."""
    return np.asarray(np.linalg.qr(roots, mode="r"))
