"""L-moments, by way of probability-weighted moments (Hosking 1990, doi:10.1111/j.2517-6161.1990.tb01775.x)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LMoments:
    """Three arrays of one shape."""

    mean: NDArray  # λ1
    scale: NDArray  # λ2, in the values' units
    skewness: NDArray  # τ3 = λ3 / λ2

    @classmethod
    def of_sample(cls, values: NDArray) -> "LMoments":
        """Of one sample, of any shape. Missing values do not count."""
        moments, _ = weighted_moments(values[np.isfinite(values)][None])
        return cls.of_weighted(moments[:, 0])

    @classmethod
    def of_weighted(cls, moments: NDArray) -> "LMoments":
        """From [3, ...] probability-weighted moments: λ1 = b0, λ2 = 2 b1 - b0, λ3 = 6 b2 - 6 b1 + b0."""
        b0, b1, b2 = moments
        scale = np.maximum(2 * b1 - b0, 1e-9)  # a constant series has none
        return cls(b0, scale, (6 * b2 - 6 * b1 + b0) / scale)


def weighted_moments(values: NDArray) -> tuple[NDArray, NDArray]:
    """b_r = E[X F(X)^r] for r = 0, 1, 2, as [3, series], and each value's influence, [3, series, sample].

    `values` are [series, sample], all finite and at least three. With x sorted and j counted from zero,

        b_r = mean of p_r[j] x[j],   p_r[j] = j (j - 1) ... (j - r + 1) / ((n - 1) (n - 2) ... (n - r)).

    A value acts through its own term, and by raising F at every larger value. Its influence is

        p_r[j] x[j] + r Σ_{i > j} p_{r-1}[i] x[i] / (n - 1),

    less the mean of that. A resample's moments are, to first order, b_r plus its mean influence.
    """
    count = values.shape[1]
    order = values.argsort(axis=1)
    ordered = np.take_along_axis(values, order, axis=1).astype(float)
    powers = _powers(count)
    influence = np.empty((3, *values.shape))
    for r, power in enumerate(powers):
        by_rank = ordered * power
        if r > 0:
            terms = ordered * powers[r - 1] / (count - 1)
            by_rank += r * (terms.sum(axis=1, keepdims=True) - terms.cumsum(axis=1))
        by_rank -= by_rank.mean(axis=1, keepdims=True)
        np.put_along_axis(influence[r], order, by_rank, axis=1)
    return moments_of_ordered(ordered), influence


def moments_of_ordered(ordered: NDArray) -> NDArray:
    """[3, ...]: b_r alone, of [..., sample] values that ascend."""
    count = ordered.shape[-1]
    return np.moveaxis(ordered @ _powers(count).T / count, -1, 0)


def _powers(count: int) -> NDArray:
    rank = np.arange(count)
    return np.array([np.ones(count), rank / (count - 1), rank * (rank - 1) / ((count - 1) * (count - 2))])
