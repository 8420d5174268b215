"""Sparse linear maps along the last axis."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_FEW = 64  # up to this many on the shorter side, a dense product is the quicker


def from_neighbours(neighbours: NDArray, weights: NDArray, columns: int) -> sparse.csr_array:
    """The matrix whose row i has `weights[i]` in the columns `neighbours[i]`."""
    rows, width = neighbours.shape
    return sparse.csr_array((weights.ravel(), neighbours.ravel(), width * np.arange(rows + 1)), (rows, columns))


def row_shares(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each row over its sum. An empty row stays empty."""
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(matrix.sum(axis=1), 1e-300)) @ matrix)


class SparseMap:
    """[row, in] to [row, out] in float32, by an [out, in] matrix."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        matrix = matrix.astype(np.float32)
        self._transposed = matrix.T.toarray() if min(matrix.shape) <= _FEW else matrix.T

    def __call__(self, values: NDArray) -> NDArray:
        return values.astype(np.float32, copy=False) @ self._transposed
