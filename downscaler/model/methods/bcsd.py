"""`bcsd`: each coarse cell's ratio to its normal, kriged to the sites. The default method starts from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import HeldOut, Regression, Training, year_blocks
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.precipitation import normal_of
from downscaler.stats.cycles import pooled_ratio
from downscaler.stats.kriging import area_to_point
from downscaler.stats.sparse_maps import SparseMap, from_neighbours
from downscaler.stats.warp import Warp

SITES_PER_TASK = 4096


@dataclass(frozen=True)
class Bcsd(Regression):
    """x = normal[m] (1 + Σ λ v) in calendar month m, where x = (y + offset)^power = 1 + power z.

    v is a coarse cell's x over its own normal, less one, and λ are the weights of area-to-point kriging.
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
    def with_held_out(cls, data: Training) -> tuple[Self, HeldOut]:
        fits = (Kriged(data, sites) for sites in site_batches(data))
        methods, held_out = zip(*((fit.method, fit.held_out(0)) for fit in fits), strict=True)
        return cls.joined(methods), HeldOut(np.hstack(held_out))

    @classmethod
    def joined(cls, parts: Sequence["Bcsd"]) -> Self:
        """Of batches of sites."""
        cells, kriging = (np.vstack([getattr(part, name) for part in parts]) for name in ("cells", "kriging"))
        return cls(parts[0].warp, parts[0].coarse_normal, cells, kriging, np.hstack([part.normal for part in parts]))

    @property
    def keeps_cell_means(self) -> bool:
        return False

    def anomalies(self, features: Features) -> NDArray:
        """v, [month, cell]."""
        return _coarse_roots(features, self.warp) / self.coarse_normal[calendar_month(features.months)] - 1

    @cached_property
    def _to_sites(self) -> SparseMap:
        return SparseMap(from_neighbours(self.cells, self.kriging, self.coarse_normal.shape[1]))

    def predict(self, features: Features) -> NDArray:
        return self.latent(np.ascontiguousarray(self._to_sites(self.anomalies(features))), features.months)

    def latent(self, anomalies: NDArray, months: NDArray) -> NDArray:
        """z = (normal (1 + anomalies) - 1) / power, in place."""
        table, calendar = in_cycles(anomalies, months)
        table *= self.normal[calendar] / self.warp.power
        table += (self.normal[calendar] - 1) / self.warp.power
        return anomalies


def site_batches(data: Training) -> list[slice]:
    return [slice(first, first + SITES_PER_TASK) for first in range(0, len(data.sites), SITES_PER_TASK)]


class Kriged:
    """The fit at some of the sites: on all years but each block, and last on all years."""

    def __init__(self, data: Training, sites: slice | NDArray) -> None:
        assert data.support is not None
        months, warp = data.months, data.warp
        self.calendar, self.blocks = calendar_month(months), year_blocks(months)
        roots = _coarse_roots(data.features, warp)
        coarse_normal = normal_of(roots, months)
        cells, kriging = area_to_point(data.support, data.sites.points[sites])
        to_sites = SparseMap(from_neighbours(cells, kriging, roots.shape[1]))
        self.coarse = roots / coarse_normal[self.calendar] - 1  # v
        self.kriged = to_sites(self.coarse)
        self.roots = (1 + warp.power * data.latent[:, sites]).astype(np.float32)  # x

        # A site's ratio to the smooth coarse normal changes slowly with the season, so months can be pooled.
        smooth = np.exp(to_sites(np.log(coarse_normal)))
        valid = np.isfinite(self.roots)
        observed, expected = np.nan_to_num(self.roots), valid * smooth[self.calendar] * (1 + self.kriged)
        of_month = (self.calendar == np.arange(12)[:, None]).astype(np.float32)
        sums = [of_month * ~block for block in self.blocks] + [of_month]
        self.normals = np.array([smooth * pooled_ratio(s @ observed, s @ expected) for s in sums], dtype=np.float32)
        self.method = Bcsd(warp, coarse_normal, cells.astype(np.int32), kriging.astype(np.float32), self.normals[-1])

    def residuals(self, sites: slice) -> NDArray:
        """[fit, month, site]: x / normal - 1 - Σ λ v."""
        return self.roots[:, sites] / self.normals[..., sites][:, self.calendar] - 1 - self.kriged[:, sites]

    def held_out(self, residuals: NDArray | float) -> NDArray:
        """[month, site] latent values, each block's from the fit without it, given its predicted residuals."""
        normal = self.normals[np.argmax(self.blocks, axis=0), self.calendar]
        return (normal * (1 + self.kriged + residuals) - 1) / self.method.warp.power


def _coarse_roots(features: Features, warp: Warp) -> NDArray:
    assert features.coarse_pr is not None
    return (features.coarse_pr + warp.offset) ** warp.power
