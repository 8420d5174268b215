"""A run's slow change on its own cells, by calendar month, and the same as a smooth field at the sites."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from downscaler.core.calendars import Years, by_year, within
from downscaler.core.geometry import wrap
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.bilinear import bilinear_weights
from downscaler.grids.own_cells import OwnCells
from downscaler.model.trained import Model
from downscaler.stats.pycnophylactic import smooth_ratios
from downscaler.stats.sparse_maps import row_shares

_TRACE = 1e-3  # mm/day
_OUTSIDE = 0.002  # the weight in a cell's mean of ground that has no site


class OwnChange:
    """Ratios of each window to the reference, as [window, 12, site]."""

    def __init__(self, model: Model, run: OwnCells, windows: list[Years], reference: int) -> None:
        sites, self.lattice = model.sites, model.coarse_grid.lattice
        self.reference = reference
        self.tables = [by_year(run.values[rows], run.months[rows]) for rows in (within(run.months, w) for w in windows)]
        self.shape = len(self.lattice.lat), len(self.lattice.lon)
        self.overlap = self._everywhere(run.overlap)
        self.to_sites = bilinear_weights(
            self.lattice.lat, self.lattice.lon, sites.lat, wrap(sites.lon, self.lattice.lon.mean())
        )
        area = sites.area @ self.to_sites
        amount = (model.present.mean + _TRACE) * sites.area @ self.to_sites  # [12, node]
        self.weights = amount + _OUTSIDE * amount[:, area > 0].mean(axis=1, keepdims=True)
        # A ratio of two nearly dry means says little about a place that is wet in reality.
        observed = (amount @ self.overlap) / np.maximum(area @ self.overlap, 1e-30)
        self.base = self.tables[reference].mean(axis=0)
        self.divisor = np.maximum(self.base, observed / LARGEST_PRECIPITATION_RATIO + _TRACE)

    def of_mean(self) -> NDArray:
        """1 + (mean - base) / base, where the divisor is no less than a sixth of the observed mean."""
        means = np.array([table.mean(axis=0) for table in self.tables])
        return self._at_sites(1 + (means - self.base) / (self.divisor + _TRACE))

    def of_spread(self) -> NDArray:
        """Of the cube roots' standard deviation over their mean, pooled over three months."""
        roots = [np.cbrt(table + self.divisor - self.base + _TRACE) for table in self.tables]
        squared = np.array([table.var(axis=0) / table.mean(axis=0) ** 2 for table in roots])
        pooled = ndimage.uniform_filter1d(squared, 3, axis=1, mode="wrap") + 1e-4
        return self._at_sites(np.sqrt(pooled / pooled[self.reference]))

    def _at_sites(self, ratios: NDArray) -> NDArray:
        found = np.ones((len(ratios), 12, self.to_sites.shape[0]), dtype=np.float32)
        for window in set(range(len(ratios))) - {self.reference}:
            smooth = smooth_ratios(ratios[window], self.overlap, self.weights.reshape(12, *self.shape))
            found[window] = smooth.reshape(12, -1) @ self.to_sites.T
        return found

    def _everywhere(self, overlap: sparse.csr_array) -> sparse.csr_array:
        """A node that the run does not cover goes with the nearest that it does."""
        bare = (overlap.sum(axis=1) == 0).reshape(self.shape)
        nearest = ndimage.distance_transform_edt(bare, return_distances=False, return_indices=True)
        return row_shares(overlap[np.ravel_multi_index(tuple(nearest), self.shape).ravel()])
