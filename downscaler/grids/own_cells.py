"""A GCM's precipitation on its own cells, and where those lie."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Sparse
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.grids.weights import weights_for
from downscaler.stats.sparse_maps import from_neighbours, row_shares

_LEAST_OVERLAP = 0.02  # of a node; ESMF's edges are great circles, and graze cells that lie outside


@dataclass(frozen=True)
class OwnCells:
    months: Array
    values: Array  # [month, cell], mm/day
    overlap: Sparse  # [node of the coarse grid's lattice, cell]; a node that no cell covers is empty

    @classmethod
    def of(cls, field: xr.DataArray, grid: CoarseGrid, regridder: str) -> "OwnCells":
        """Those that touch the grid and have values."""
        values, weights = field.values.reshape(len(field), -1), row_shares(weights_for(field, grid.lattice, regridder))
        if regridder == "inverse-distance":  # which knows no edges
            weights = from_neighbours(weights.argmax(axis=1)[:, None], np.ones((weights.shape[0], 1)), values.shape[1])
        weights = weights.multiply(weights >= _LEAST_OVERLAP).tocsr()
        used = np.flatnonzero((weights.sum(axis=0) > 0) & np.isfinite(values).any(axis=0))
        return cls(field["time"].values, values[:, used], row_shares(weights[:, used]))

    @classmethod
    def of_coarse(cls, field: CoarseField, grid: CoarseGrid) -> "OwnCells":
        """As if the coarse grid were a GCM's own."""
        return cls(field.months, field.values, grid.cells_of_nodes).complete()

    def at(self, months: NDArray) -> "OwnCells":
        return replace(self, months=months, values=self.values[np.searchsorted(self.months, months)])

    def complete(self) -> "OwnCells":
        """Without the cells that are missing at times."""
        known = np.flatnonzero(np.isfinite(self.values).all(axis=0))
        return OwnCells(self.months, self.values[:, known], row_shares(self.overlap[:, known]))

    def after(self, history: "OwnCells") -> "OwnCells":
        """With the earlier months before its own. A history on another grid is averaged onto these cells."""
        history = history.at(history.months[history.months < self.months[0]])
        values = history.values
        if history.overlap.shape != self.overlap.shape or (history.overlap != self.overlap).nnz:
            values = values @ row_shares(self.overlap.T @ history.overlap).T
        return OwnCells(np.r_[history.months, self.months], np.r_[values, self.values], self.overlap)
