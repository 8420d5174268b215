"""From gauges on a grid to its factors, their uncertainty, and their skill at gauges left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.randomness import stream
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.correction import Correction, normal_of
from downscaler.grids.factor_uncertainty import FactorUncertainty, unit_columns
from downscaler.grids.gauge_pairs import GaugePairs, Normals
from downscaler.inputs.target import Record
from downscaler.model.correction.basin_range import SHARED_VARIANCE, range_update
from downscaler.model.correction.posterior import Posterior
from downscaler.model.gp.startup import start_gpflow

LENGTHSCALES = {"elevation": 2000.0, "distance to coast": 200.0}  # m and km: the medians of their priors
_LEAST_REACH = 50.0  # km
_GAUGES_TO_LEARN_FROM, _MOST_GAUGES = 60, 400  # the cost grows with the cube of each
_LANDMARKS, _MODES = 1000, 128


@dataclass(frozen=True)
class GaugeCorrection:
    """What the factors are fitted to. It holds no statistic, so that any years can be left out."""

    pairs: GaugePairs
    covariates: dict[str, Array]  # [site] each, named as in `LENGTHSCALES`
    basin: Array  # [site] weights, summing to one
    basin_total: tuple[float, float] | None  # mm a year

    def posterior(self, grid: Record, training: NDArray) -> Posterior:
        start_gpflow()
        from downscaler.model.gp.correction import CorrectionGP

        normals, points = self.pairs.normals(grid, training), grid.sites.points
        places = np.column_stack([points, *(values / LENGTHSCALES[name] for name, values in self.covariates.items())])
        some = np.sort(stream("gauges to learn from").permutation(len(normals.site))[:_GAUGES_TO_LEARN_FROM])
        gp = CorrectionGP(normals.select(some), places, _reach(points[normals.site]))
        gp.minimise("the gauges' correction", maxiter=200, ftol=1e-6)
        if len(normals.site) > _MOST_GAUGES:
            centres, group = _spread_out(points[normals.site], _MOST_GAUGES)
            normals = normals.merged(group, normals.site[centres])
        return Posterior(gp, normals)

    def fit(self, grid: Record, training: NDArray) -> Correction:
        """From the months of the grid that `training` marks."""
        normal = normal_of(grid, training)
        if self.basin_total:
            _require_comparable(self.basin_total, (normal @ self.basin).sum(), grid.months[training])
        posterior = self.posterior(grid, training)
        mean, variance = posterior.mean(), posterior.variance()
        landmarks, nearest = _spread_out(grid.sites.points, _LANDMARKS)
        yearly = posterior.yearly_covariance(landmarks)
        shared, explained, basin, totals = 0.0, np.zeros_like(mean), None, None
        if self.basin_total:
            update = range_update(posterior, normal * np.exp(mean) * self.basin, self.basin_total, landmarks, nearest)
            mean, shared, explained = mean + update.shift, SHARED_VARIANCE, update.explained
            basin, totals = self.basin, update.totals / update.totals.mean()
        of_year = explained.mean(axis=0)

        def covariance(sites: NDArray) -> NDArray:
            return yearly(sites) + shared - np.outer(of_year[landmarks], of_year[sites])

        uncertainty = FactorUncertainty(
            spread=np.sqrt(np.maximum(variance + shared - explained**2, 0)).astype(np.float32),
            seasons=np.linalg.cholesky(posterior.prior / posterior.prior[0, 0] + 1e-9 * np.eye(12)),
            patterns=_patterns(covariance, landmarks, nearest, posterior.parts),
            normal=(normal * np.exp(mean)).astype(np.float32),
            basin=basin,
            totals=totals,
        )
        used = len(self.pairs.normals(grid, training).site)
        return Correction(
            np.exp(mean), credits=self.pairs.credits, uncertainty=uncertainty, fit=self._facts(posterior, used)
        )

    def _facts(self, posterior: Posterior, used: int) -> dict[str, Any]:
        normals, (error, spread) = posterior.normals, posterior.leave_one_out()
        corrected = normals.grid * np.exp(normals.log_ratio - error)
        return {
            "gauges": used,
            "gauges_left_out": self.pairs.off_grid + len(self.pairs.site) - used,
            "gauges_without_heights": int(np.isnan(self.pairs.height).sum()),
            "reach_km": posterior.gp.lasting.reach,
            "leave_one_out_rmse": {"raw": _rmse(normals.grid, normals), "corrected": _rmse(corrected, normals)},
            "coverage_90": float(np.mean((np.abs(error) / spread)[np.isfinite(error)] < special.ndtri(0.95))),
        }


def _rmse(gridded: NDArray, normals: Normals) -> float:
    return float(np.sqrt(np.nanmean((gridded - normals.gauge) ** 2)))


def _require_comparable(bounds: tuple[float, float], total: float, months: NDArray) -> None:
    if not 0 < bounds[0] < bounds[1] < np.inf:
        raise InputError(
            f"The basin's total is stated as {bounds[0]:g} to {bounds[1]:g}. Give the least, then the most."
        )
    if len(np.unique(calendar_month(months))) < 12:
        raise InputError("A range of the basin's yearly total needs a grid with all twelve calendar months.")
    if bounds[0] > total * LARGEST_PRECIPITATION_RATIO or bounds[1] < total / LARGEST_PRECIPITATION_RATIO:
        raise InputError(
            f"The basin's total is stated as {bounds[0]:g} to {bounds[1]:g}, and the grid has {total:.0f} mm a year. "
            "Give the range in mm a year."
        )


def _reach(gauges: NDArray) -> float:
    """In km: about the network's width. Gauges cannot show that an error lasts further than they lie apart.

    Three times the median distance is that width for an even network, and one far gauge does not stretch it.
    """
    return max(3 * float(np.median(pdist(gauges))), _LEAST_REACH) if len(gauges) > 1 else _LEAST_REACH


def _spread_out(points: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """The rows of distinct points that are each the farthest from those before, and every point's nearest of them."""
    chosen, distance = [0], np.full(len(points), np.inf)
    while len(chosen) < most:
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if not distance.any():
            break
        chosen.append(int(distance.argmax()))
    return np.array(chosen), KDTree(points[chosen]).query(points)[1]


def _patterns(
    covariance: Callable[[NDArray], NDArray], landmarks: NDArray, nearest: NDArray, parts: list[NDArray]
) -> NDArray:
    """[mode, site], whose products are about the correlations. `covariance` takes sites to [landmark, site].

    By Nyström's method: with U Λ Uᵀ the landmarks' covariance, a site's modes are Λ^-½ Uᵀ k. The first half of those
    kept are exact. The rest are random sums of all the others, which keeps the covariance in expectation.
    """
    at_landmarks = covariance(landmarks)
    values, vectors = linalg.eigh(at_landmarks)
    kept = np.flatnonzero(values > 1e-9 * values[-1])[::-1]
    to_modes = (vectors[:, kept] / np.sqrt(values[kept])).T
    if len(kept) > _MODES:
        half = _MODES // 2
        mixing = stream("lesser modes").standard_normal((half, len(kept) - half)) / np.sqrt(half)
        to_modes = np.vstack([to_modes[:half], mixing @ to_modes[half:]])
    # On a vast grid a site may be out of every landmark's reach. It then follows the nearest.
    return np.hstack(
        [unit_columns(to_modes @ (covariance(part) + 1e-6 * at_landmarks[:, nearest[part]])) for part in parts]
    )
