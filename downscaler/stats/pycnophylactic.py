"""A smooth field of ratios that keeps the ratios of coarse cells and does not ring."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

OVERSHOOT = 0.05  # beyond the surrounding cells; with none, a peak could keep its mean only as a step
_BLUR = 0.085  # in cells
_STEPS = 40  # the blur has then reached √40 × 0.085, or half a cell
_INTEGRAL_GAIN = 0.3


def smooth_ratios(ratios: NDArray, overlap: sparse.csr_array, weights: NDArray) -> NDArray:
    """[field, cell] positive ratios to [field, row, column] on a finer lattice.

    `overlap` is [node, cell], each node's shares in the cells, and `weights` [field, row, column] what the
    means are weighted by. Tobler's pycnophylactic interpolation (1979, doi:10.1080/01621459.1979.10481647)
    blurs a field and restores its cells' means in turn. Here it runs on logarithms, between bounds:

        r = log(ratio / weighted mean of exp f),   a ← a + 0.3 r,   f ← blur(clip(f + a + r, low, high)).

    The source a accumulates what the blur takes, so that the blur can come last and leave no edge. The bounds
    are the range of the four cells around a node, and `OVERSHOOT`.
    """
    shape = weights.shape
    height, width = _cell_size(overlap, shape[2])
    overlap, weights = overlap.astype(np.float32), weights.reshape(shape[0], -1).astype(np.float32)
    wanted = (ratios * (weights @ overlap)).astype(np.float32)

    def on_lattice(of_cells: NDArray) -> NDArray:
        return (of_cells @ overlap.T).reshape(shape)

    steps = on_lattice(ratios.astype(np.float32))
    around = 1, height // 2 * 2 + 1, width // 2 * 2 + 1
    least, most = ndimage.minimum_filter(steps, around), ndimage.maximum_filter(steps, around)
    # The blur must not carry a wider range across a cell's centre, where the four cells around change.
    reach = 1, 2 * math.ceil(2 * _BLUR * height) + 1, 2 * math.ceil(2 * _BLUR * width) + 1
    least, most = (
        np.minimum(ndimage.maximum_filter(least, reach), steps),
        np.maximum(ndimage.minimum_filter(most, reach), steps),
    )
    low, high = np.log(np.maximum(least - OVERSHOOT, least / 2)), np.log(most + OVERSHOOT)
    field, source = np.log(steps), np.zeros_like(wanted)
    for _ in range(_STEPS):
        shortfall = np.log(wanted / ((weights * np.exp(field).reshape(weights.shape)) @ overlap))
        source += _INTEGRAL_GAIN * shortfall
        field = np.clip(field + on_lattice(source + shortfall), low, high)
        field = ndimage.gaussian_filter(field, (0, _BLUR * height, _BLUR * width), truncate=3)
    return np.exp(field)


def _cell_size(overlap: sparse.csr_array, columns: int) -> tuple[int, int]:
    """Of the largest cell, in rows and in columns."""
    node, cell = (overlap >= 0.25).nonzero()
    if not len(node):
        return 1, 1
    height, width = (
        int(np.max(ndimage.maximum(place, cell, cell) - ndimage.minimum(place, cell, cell))) + 1
        for place in np.divmod(node, columns)
    )
    return height, width
