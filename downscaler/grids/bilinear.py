"""Bilinear weights from a rectilinear grid to points."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def bilinear_weights(
    grid_lat: NDArray,  # [row], ascending centres
    grid_lon: NDArray,  # [column], ascending centres
    lat: NDArray,  # [point]
    lon: NDArray,  # [point], in the grid's convention
) -> sparse.csr_array:  # [point, cell], with cells numbered row by row
    """Each point's weights on the four centres around it, which sum to one.

    A point a share s of the way from row i to i + 1, and t from column j to j + 1, has the value

        (1 - s)(1 - t) f[i, j] + (1 - s) t f[i, j + 1] + s (1 - t) f[i + 1, j] + s t f[i + 1, j + 1].

    Beyond an axis's outer centres, the value is constant along that axis.
    """
    points = np.arange(len(lat))
    shape = len(points), len(grid_lat) * len(grid_lon)
    weights = sparse.csr_array(shape)
    for (row, of_row), (column, of_column) in product(_neighbours(grid_lat, lat), _neighbours(grid_lon, lon)):
        cell = row * len(grid_lon) + column
        weights += sparse.csr_array((of_row * of_column, (points, cell)), shape)
    return weights


def _neighbours(centres: NDArray, positions: NDArray) -> list[tuple[NDArray, NDArray]]:
    """The index and the linear weight of the centre below each position, then of that above."""
    place = np.interp(positions, centres, np.arange(len(centres)))
    below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = place - below
    return [(below, 1 - share), (above, share)]
