"""Area-to-point kriging: from the means of cells to a smooth field that keeps them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

LENGTHSCALE = 333.0  # km, or 3°. Half or double that moves the CRPS by under 0.3%.
_NEIGHBOURS = 25  # cells; one further away would get under 1% of the weight
_NUGGET = 1e-4  # of the variance; two slivers of cells may lie side by side
_PARTS = 3  # of a cell, each way


def matern32(distance: NDArray) -> NDArray:
    """(1 + √3 r) exp(-√3 r), with r in lengthscales. It is GPflow's kernel in NumPy, so drawing needs no TensorFlow."""
    scaled = np.sqrt(3) * distance
    return (1 + scaled) * np.exp(-scaled)


@dataclass(frozen=True)
class Support:
    """What each cell's mean is taken over, as a few weighted points."""

    points: NDArray  # [cell, part, 3], km
    weights: NDArray  # [cell, part], summing to one

    @classmethod
    def of(cls, weights: sparse.csr_array, lat: NDArray, lon: NDArray, points: NDArray) -> "Support":
        """From [cell, point] weights on many points: the centroids of 3 × 3 parts of each cell."""
        shares = np.zeros((weights.shape[0], _PARTS**2))
        centroids = np.zeros((*shares.shape, 3))
        for cell, (start, end) in enumerate(zip(weights.indptr[:-1], weights.indptr[1:], strict=True)):
            inside, share = weights.indices[start:end], weights.data[start:end]
            part = _PARTS * _third(lat[inside]) + _third(lon[inside])
            np.add.at(shares[cell], part, share)
            np.add.at(centroids[cell], part, share[:, None] * points[inside])
        return cls(centroids / np.maximum(shares, 1e-30)[..., None], shares / shares.sum(axis=1, keepdims=True))

    @property
    def centres(self) -> NDArray:
        return np.einsum("cp,cpx->cx", self.weights, self.points)

    def covariance(self, cells: NDArray, points: NDArray) -> NDArray:
        """[cell, point]: k̄(c, x) = Σ w k(p, x) over the cell's points p."""
        each = matern32(cdist(self.points[cells].reshape(-1, 3), points) / LENGTHSCALE)
        return np.einsum("cp,cpx->cx", self.weights[cells], each.reshape(len(cells), -1, len(points)))


def _third(positions: NDArray) -> NDArray:
    return (_PARTS * (positions - positions.min()) / (np.ptp(positions) + 1e-6)).astype(int)


def nearest_cells(centres: NDArray, points: NDArray, most: int) -> NDArray:
    """[point, min(most, cells)], the nearest first."""
    from scipy.spatial import KDTree

    return KDTree(centres).query(points, range(1, min(most, len(centres)) + 1))[1]


def area_to_point(support: Support, points: NDArray) -> tuple[NDArray, NDArray]:
    """The cells that each point is kriged from, and its weights on them. Both are [point, neighbour].

    Ordinary kriging with a Matérn 3/2 kernel: K̄ λ + μ = k̄(x) and Σ λ = 1, where K̄ is the kernel's mean over
    each pair of cells. All points of a cell share its neighbours, so that their mean is the cell's.
    Kyriakidis (2004), doi:10.1111/j.1538-4632.2004.tb01135.x.
    """
    centres = support.centres
    around = nearest_cells(centres, centres, _NEIGHBOURS)
    host = nearest_cells(centres, points, 1)[:, 0]
    count = around.shape[1]
    weights = np.empty((len(points), count))
    for cell in np.unique(host):
        cells, inside = around[cell], np.flatnonzero(host == cell)
        with_parts = support.covariance(cells, support.points[cells].reshape(-1, 3)).reshape(count, count, -1)
        among = np.einsum("cdp,dp->cd", with_parts, support.weights[cells]) + _NUGGET * np.eye(count)
        system = np.block([[among, np.ones((count, 1))], [np.ones((1, count)), np.zeros((1, 1))]])
        wanted = np.vstack([support.covariance(cells, points[inside]), np.ones(len(inside))])
        weights[inside] = np.linalg.solve(system, wanted)[:count].T
    return around[host], weights
