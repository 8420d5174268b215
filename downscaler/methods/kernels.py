"""GPflow's Matérn 3/2 in NumPy, so that drawing from a fitted model needs no TensorFlow."""

import numpy as np
from numpy.typing import NDArray


def matern32(distance: NDArray) -> NDArray:
    """`distance` is in lengthscales."""
    scaled = np.sqrt(3) * distance
    return (1 + scaled) * np.exp(-scaled)


def distances(one: NDArray, other: NDArray) -> NDArray:
    squares = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * one @ other.T
    return np.sqrt(np.maximum(squares, 0))
