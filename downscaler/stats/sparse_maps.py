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


class NeighbourMap:
    """[year, k, in] to [year, k, out] in float32: each output a weighted sum of its neighbours among the inputs.

    `neighbours` are [out, n], and `weights` [12, out, n] by calendar month. Outputs with the same neighbours make
    one dense product.
    """

    def __init__(self, neighbours: NDArray, weights: NDArray) -> None:
        order = neighbours.argsort(axis=1)
        sets, group = np.unique(np.take_along_axis(neighbours, order, 1), axis=0, return_inverse=True)
        by_group = np.argsort(group.ravel(), kind="stable")
        ends = np.cumsum(np.bincount(group.ravel()))
        self._groups = []
        for inputs, outputs, end in zip(sets, np.split(by_group, ends[:-1]), ends, strict=True):
            block = np.take_along_axis(weights[:, outputs], order[None, outputs], 2).swapaxes(1, 2)
            self._groups.append((inputs, slice(end - len(outputs), end), np.ascontiguousarray(block, dtype=np.float32)))
        self._places = by_group.argsort()

    def __call__(self, values: NDArray, calendar: NDArray) -> NDArray:
        """`calendar` names the k calendar months."""
        values = values.astype(np.float32).swapaxes(0, 1)
        months = slice(None) if np.array_equal(calendar, np.arange(12)) else calendar
        sums = np.empty((values.shape[1], len(calendar), len(self._places)), dtype=np.float32)
        for inputs, outputs, block in self._groups:
            np.matmul(values.take(inputs, axis=2), block[months], out=sums.swapaxes(0, 1)[..., outputs])
        return sums if len(self._groups) == 1 else sums.take(self._places, axis=2)
