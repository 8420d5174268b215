"""The coarse cells that hold sites, and the ways between the two."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.stats.sparse_maps import SparseMap, row_shares


@dataclass(frozen=True)
class Cells:
    grid: CoarseGrid
    sites: Sites

    @cached_property
    def numbers(self) -> NDArray:
        """[cell], among the grid's."""
        return np.unique(self.grid.cell_of(self.sites.lat, self.sites.lon))

    @cached_property
    def of_site(self) -> NDArray:
        """[site], among `numbers`."""
        return np.searchsorted(self.numbers, self.grid.cell_of(self.sites.lat, self.sites.lon))

    @cached_property
    def interpolation(self) -> sparse.csr_array:
        """[site, cell]."""
        return self.grid.interpolation(self.sites.lat, self.sites.lon, self.numbers)

    @cached_property
    def to_sites(self) -> SparseMap:
        return SparseMap(self.interpolation)

    @cached_property
    def means(self) -> SparseMap:
        return SparseMap(row_shares(sparse.csr_array((self.sites.area, (self.of_site, np.arange(len(self.sites)))))))
