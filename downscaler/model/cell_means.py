"""Keeping the coarse cells' means, where they are known to be the target's own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array, Dims
from downscaler.core.geometry import on_sphere
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.target import Record
from downscaler.stats.kriging import Support
from downscaler.stats.sparse_maps import SparseMap, row_shares

_AS_GOOD_AS_EQUAL = 0.01  # root mean square difference, over the cell's mean
_TRACE = 1e-3  # of the offset


@dataclass(frozen=True)
class CellMeans:
    """The cells whose precipitation was the mean of their sites throughout the record.

    That holds where the target is the reanalysis itself. At the edge of a basin that was cut from a wider
    reanalysis, or for another product, a cell's mean is only a predictor.
    """

    cells: Annotated[Array, Dims("kept_cell")]  # among those of the predictor
    # Two sparse matrices, as rows of (kept cell, site) and their values.
    members: Annotated[Array, Dims("member", "index")]
    shares: Annotated[Array, Dims("member")]  # of a cell's mean
    around: Annotated[Array, Dims("neighbour", "index")]
    interpolation: Annotated[Array, Dims("neighbour")]  # bilinear
    site_count: int
    offset: float  # mm/day; a cell that has less is not felt by its neighbours

    @classmethod
    def fit(
        cls, record: Record, pr: NDArray, weights: sparse.csr_array, grid: CoarseGrid, cells: NDArray, offset: float
    ) -> "CellMeans | None":
        """`pr` is [month, cell] on these `cells` of the grid, and `weights` [grid's cell, site]."""
        sites, shares = record.sites, row_shares(weights[cells])
        difference = np.sqrt(np.mean((SparseMap(shares)(record.values) - pr) ** 2, axis=0))
        kept = np.flatnonzero(difference < _AS_GOOD_AS_EQUAL * pr.mean(axis=0))
        if sites.are_gauges or not len(kept):
            return None
        means = shares[kept].tocoo()
        smooth = grid.interpolation(sites.lat, sites.lon, cells)[:, kept].T.tocoo()
        members, around = (np.column_stack(matrix.coords).astype(np.int32) for matrix in (means, smooth))
        return cls(kept, members, means.data, around, smooth.data, len(sites), offset)

    def _matrix(self, places: NDArray, values: NDArray) -> sparse.csr_array:
        return sparse.csr_array((values, tuple(places.T)), (len(self.cells), self.site_count))

    @cached_property
    def weights(self) -> sparse.csr_array:
        """[kept cell, site]."""
        return self._matrix(self.members, self.shares)

    @cached_property
    def _maps(self) -> tuple[SparseMap, SparseMap, SparseMap]:
        """To the cells' means; and back to the sites, smoothly and by cell."""
        by_cell = row_shares(self.weights.T.tocsr())
        return SparseMap(self.weights), SparseMap(self._matrix(self.around, self.interpolation).T), SparseMap(by_cell)

    def keep(self, values: NDArray, pr: NDArray) -> NDArray:
        """Rescale [month, site] draws in place, until their cells' means are those in `pr`, [month, cell].

        The shortfall (given - drawn) / max(given, drawn) is first interpolated between the cells. It lies between -1
        and 1, so no cell can more than double its neighbours. What that leaves is taken up cell by cell, except
        that a cell whose sites are all dry stays so.
        """
        to_cells, smoothly, by_cell = self._maps
        given, drawn = pr[:, self.cells].astype(np.float32), to_cells(values)
        values *= _plus_one(smoothly((given - drawn) / (np.maximum(given, drawn) + self.offset)))
        drawn = to_cells(values)
        values *= _plus_one(by_cell((given - drawn) / (drawn + _TRACE * self.offset) * (drawn > 0)))
        return values


def _plus_one(values: NDArray) -> NDArray:
    """In place, and never below zero by rounding."""
    values += 1 + 1e-6
    return values


def support_of(grid: CoarseGrid, cells: NDArray, kept: CellMeans | None, sites: Sites) -> Support:
    """What the predictor's cells are means over: a kept cell's sites, and all of any other."""
    lat, lon = grid.lattice.centres
    support = Support.of(grid.cells_of_nodes.T.tocsr()[cells], lat, lon, on_sphere(lat, lon))
    if kept:
        own = Support.of(kept.weights, sites.lat, sites.lon, sites.points)
        support.points[kept.cells], support.weights[kept.cells] = own.points, own.weights
    return support
