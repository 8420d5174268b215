"""Filling gaps with values that are as variable as the real ones."""

import numpy as np
from numpy.typing import NDArray

_NUGGET = 0.05  # correlations from different pairs of years need not fit together
_LEAST_OVERLAP = 100  # rows


def simulated_gaps(scores: NDArray, neighbours: NDArray, rng: np.random.Generator) -> NDArray:
    """[row, series] standard scores, with each NaN drawn given the series' `neighbours`, [series, k], in its row.

    With C the correlations of the neighbours x that have a value, and c theirs with the series,

        u = wᵀx + sqrt(1 - 2 wᵀc + wᵀCw) e,   w = (C + nugget)⁻¹ c,   e standard normal.

    The most complete series go first, and what they draw conditions the others. This is sequential Gaussian
    simulation (Gómez-Hernández and Journel 1993, doi:10.1007/978-94-011-1739-5_8).
    """
    missing = np.isnan(scores)
    filled, counts = scores.copy(), missing.sum(axis=0)
    for series in np.argsort(counts, kind="stable")[(counts == 0).sum() :]:
        rows, others = missing[:, series], neighbours[series][neighbours[series] != series]
        correlation = _correlation(scores[:, [series, *others]])
        given = filled[np.ix_(rows, others)]
        known = np.isfinite(given)
        among = correlation[1:, 1:] * known[:, :, None] * known[:, None] + _NUGGET * np.eye(len(others))
        wanted = correlation[0, 1:] * known
        weights = np.linalg.solve(among, wanted[..., None])[..., 0]
        variance = 1 - (weights * wanted).sum(axis=1) - _NUGGET * (weights**2).sum(axis=1)
        noise = np.sqrt(variance.clip(0)) * rng.standard_normal(len(given))
        filled[rows, series] = (weights * np.nan_to_num(given)).sum(axis=1) + noise
    return filled


def _correlation(scores: NDArray) -> NDArray:
    """Over the rows that both of a pair have, and then made positive semi-definite. Few such rows give zero."""
    known, values = np.isfinite(scores).astype(float), np.nan_to_num(scores).astype(float)
    squares = (values**2).T @ known
    pairwise = values.T @ values / np.sqrt(squares * squares.T + 1e-12) * (known.T @ known >= _LEAST_OVERLAP)
    sizes, directions = np.linalg.eigh(pairwise)
    return (directions * sizes.clip(0)) @ directions.T
