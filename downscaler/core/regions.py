"""The basin, its sub-basins and its elevation bands, as sparse weights on the sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array, Sparse
from downscaler.core.sites import Sites

_FEW_REGIONS = 64  # up to here, a dense product is the quicker


@dataclass(frozen=True)
class Regions:
    names: tuple[str, ...]  # the basin first
    kinds: tuple[str, ...]
    area: Sparse  # [region, site], km² of each cell within each region
    coverage: Array  # [region], the share of the outline that has cells; NaN for gauges

    @classmethod
    def whole(cls, sites: Sites) -> "Regions":
        return cls(("basin",), ("basin",), sparse.csr_array(sites.area[None]), np.ones(1))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def weights(self) -> sparse.csr_array:
        """[region, site], summing to one over the sites."""
        return sparse.csr_array(sparse.diags_array(1 / self.area.sum(axis=1)) @ self.area, dtype=np.float32)

    @property
    def basin(self) -> NDArray:
        """[site] weights of the basin's mean."""
        return self.weights[[0]].toarray()[0]

    def mean(self, values: NDArray) -> NDArray:
        """[..., site] to [..., region]."""
        return (values.reshape(-1, values.shape[-1]) @ self._to_regions).reshape(*values.shape[:-1], len(self))

    def known_mean(self, values: NDArray) -> NDArray:
        """Of values with gaps. NaN unless nine tenths of a region has values: a few gauges are not its mean."""
        covered = self.mean(np.isfinite(values))
        return (self.mean(np.nan_to_num(values)) / np.where(covered > 0.9, covered, np.nan)).astype(np.float32)

    @cached_property
    def _to_regions(self) -> NDArray | sparse.csc_array:
        return self.weights.T.toarray() if len(self) <= _FEW_REGIONS else self.weights.T
