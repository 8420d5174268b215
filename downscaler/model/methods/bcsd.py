"""`bcsd`: each coarse cell's ratio to its normal, kriged to the sites."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import HeldOut, Regression, Training, site_batches, year_blocks
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.precipitation import normal_of
from downscaler.stats.cycles import pooled_ratio
from downscaler.stats.kriging import area_to_point
from downscaler.stats.sparse_maps import NeighbourMap, from_neighbours
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class Bcsd(Regression):
    """x = normal[m] Σ λ v in calendar month m, where x = (y + offset)^power = 1 + power z.

    v is a coarse cell's x over its own normal, and λ are the weights of area-to-point kriging.
    It is the spatial disaggregation of Wood et al. (2004, doi:10.1023/B:CLIM.0000013685.99609.9e). The shared
    path from a GCM is its bias correction, and the shared noise makes it stochastic.
    """

    warp: Warp
    coarse_normal: Annotated[Array, Dims("calendar_month", "cell")]
    cells: Annotated[Array, Dims("site", "neighbour")]
    kriging: Annotated[Array, Dims("site", "neighbour")]  # λ
    normal: Annotated[Array, Dims("calendar_month", "site")]

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        return tasks(cls.with_held_out, tasks.shared(data))

    @classmethod
    def fit_warp(cls, precipitation: NDArray, months: NDArray, options: job.Method, *, has_coarse_pr: bool) -> Warp:
        return replace(Warp.fit(precipitation, months), power=1 / 3)

    @classmethod
    def with_held_out(cls, data: Training) -> tuple[Self, HeldOut]:
        assert data.support is not None
        warp, calendar, blocks = data.warp, calendar_month(data.months), year_blocks(data.months)
        coarse = data.features.coarse_roots(warp)
        coarse_normal = normal_of(coarse, data.months)
        cells, kriging = area_to_point(data.support, data.sites.points)
        of_month = calendar == np.arange(12)[:, None]
        sums = np.array([*(of_month & ~block for block in blocks), of_month], dtype=float)  # the last on all years
        normal, held_out = np.empty((12, len(cells)), np.float32), np.empty(data.latent.shape, np.float32)
        for sites in site_batches(data):
            to_sites = from_neighbours(cells[sites], kriging[sites], coarse.shape[1]).T
            ratios, roots = (coarse / coarse_normal[calendar]) @ to_sites, 1 + warp.power * data.latent[:, sites]
            # A site's ratio to the smooth coarse normal changes slowly with the season, so months can be pooled.
            smooth = np.exp(np.log(coarse_normal) @ to_sites)
            expected = np.isfinite(roots) * smooth[calendar] * ratios
            normals = smooth * pooled_ratio(sums @ np.nan_to_num(roots), sums @ expected)
            normal[:, sites] = normals[-1]
            held_out[:, sites] = (normals[np.argmax(blocks, axis=0), calendar] * ratios - 1) / warp.power
        return cls(warp, coarse_normal, cells.astype(np.int32), kriging.astype(np.float32), normal), HeldOut(held_out)

    @property
    def needs_bias(self) -> bool:
        return False

    @property
    def keeps_cell_means(self) -> bool:
        return False

    @cached_property
    def _of_cells(self) -> NeighbourMap:
        return NeighbourMap(self.cells, self.normal[..., None] * self.kriging / np.float32(self.warp.power))

    def predict(self, features: Features) -> NDArray:
        ratios = features.coarse_roots(self.warp) / self.coarse_normal[calendar_month(features.months)]
        latent = self._of_cells(*in_cycles(ratios, features.months))
        latent -= 1 / self.warp.power
        return latent.reshape(len(ratios), -1)
