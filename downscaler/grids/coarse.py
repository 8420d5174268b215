"""The coarse grid, and how the target's sites lie on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.geometry import Extent, wrap
from downscaler.core.sites import Sites
from downscaler.grids.bilinear import bilinear_weights
from downscaler.job import Job

_NODES_PER_CELL = 6
_FALLBACK_WEIGHT = 1e-9  # counts only where a point has no other


@dataclass(frozen=True)
class CoarseGrid:
    """The cells that a box touches. Cells are numbered row by row from the south-west."""

    box: Extent
    resolution: float

    def _edges(self, limits: tuple[float, float]) -> NDArray:
        first = np.floor(limits[0] / self.resolution + 1e-6)
        last = max(np.ceil(limits[1] / self.resolution - 1e-6), first + 1)
        return np.arange(first, last + 1) * self.resolution

    def over(self, box: Extent | None) -> "CoarseGrid":
        """Cells of the same size over another box, if one is given."""
        return CoarseGrid(box or self.box, self.resolution)

    @property
    def lattice(self) -> "CoarseGrid":
        """The same cells, each cut into 6 × 6 nodes. On these a GCM's own cells meet the reanalysis and the sites."""
        return CoarseGrid(self.whole_cells, self.resolution / _NODES_PER_CELL)

    @property
    def cells_of_nodes(self) -> sparse.csr_array:
        """[node of the lattice, cell]: 1 where the cell holds the node."""
        cells = self.cell_of(*self.lattice.centres)
        return sparse.csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells)), (len(cells), self.size))

    @property
    def lat_edges(self) -> NDArray:
        return self._edges(self.box.lat).clip(-90, 90)

    @property
    def lon_edges(self) -> NDArray:
        return self._edges(self.box.lon)

    @property
    def lat(self) -> NDArray:
        return (self.lat_edges[1:] + self.lat_edges[:-1]) / 2

    @property
    def lon(self) -> NDArray:
        return (self.lon_edges[1:] + self.lon_edges[:-1]) / 2

    @property
    def centres(self) -> tuple[NDArray, NDArray]:
        return np.repeat(self.lat, len(self.lon)), np.tile(self.lon, len(self.lat))

    @property
    def size(self) -> int:
        return len(self.lat) * len(self.lon)

    @property
    def whole_cells(self) -> Extent:
        lat, lon = self.lat_edges.tolist(), self.lon_edges.tolist()
        return Extent((lat[0], lat[-1]), (lon[0], lon[-1]))

    @property
    def area(self) -> NDArray:
        """[cell], relative: the cosine of the latitude."""
        return np.cos(np.radians(self.centres[0]))

    def cell_of(self, lat: NDArray, lon: NDArray) -> NDArray:
        """The cell that holds each point, or the nearest. An edge belongs to the cell above it."""
        rows = np.searchsorted(self.lat_edges[1:-1], lat + 1e-6)
        columns = np.searchsorted(self.lon_edges[1:-1], wrap(lon, self.lon.mean()) + 1e-6)
        return rows * len(self.lon) + columns

    def interpolation(self, lat: NDArray, lon: NDArray, cells: NDArray) -> sparse.csr_array:
        """[point, len(cells)] bilinear weights among these cells only, scaled to sum to one.

        A point with none of them around it, or a whole cell beyond the grid's centres, takes the nearest.
        """
        from scipy.spatial import KDTree

        lon = wrap(lon, self.lon.mean())
        beyond = np.maximum(_distance_beyond(self.lat, lat), _distance_beyond(self.lon, lon))
        weights = bilinear_weights(self.lat, self.lon, lat, lon)[:, cells]
        weights = weights * (beyond < self.resolution)[:, None]
        centres = KDTree(np.column_stack(self.centres)[cells] / self.resolution)
        # How the tree breaks a tie depends on k, and saved models were fitted with nine.
        _, neighbours = centres.query(np.c_[lat, lon] / self.resolution, k=range(1, min(9, len(cells)) + 1))
        nearest = neighbours[:, 0]
        fallback = np.full(len(lat), _FALLBACK_WEIGHT)
        weights = weights + sparse.csr_array((fallback, (np.arange(len(lat)), nearest)), weights.shape)
        return sparse.csr_array(weights / weights.sum(axis=1)[:, None])


def _distance_beyond(centres: NDArray, positions: NDArray) -> NDArray:
    return np.abs(positions - np.clip(positions, centres[0], centres[-1]))


def coarse_grid_over(sites: Sites, job: Job) -> CoarseGrid:
    """The grid over the target, on which the reanalysis and every GCM must agree."""
    return CoarseGrid(sites.extent, job.reanalysis.resolution)
