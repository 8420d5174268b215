"""δ given the gauges. The prior is a sum of products of place and season, so no array has both for all sites."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from downscaler.grids.gauge_pairs import Normals

if TYPE_CHECKING:
    from downscaler.model.gp.correction import CorrectionGP

_SITES_AT_ONCE = 1000


class Posterior:
    """The mean is kᵀ K⁻¹ y and the covariance k(x, x') - kᵀ K⁻¹ k' (Rasmussen and Williams 2006, section 2.2)."""

    def __init__(self, gp: "CorrectionGP", normals: Normals) -> None:
        self.gp, self.normals, self.seasons = gp, normals, gp.seasons()
        self.month, self.gauge = np.nonzero(np.isfinite(normals.log_ratio))
        self.factor = linalg.cho_factor(gp.covariance(normals).numpy(), lower=True)
        self.alpha = linalg.cho_solve(self.factor, normals.log_ratio[self.month, self.gauge])
        sites = np.arange(len(gp.places))
        self.parts, first = np.array_split(sites, 1 + len(sites) // _SITES_AT_ONCE), sites[:1]
        self.prior = np.tensordot(gp.terms(first, first)[:, 0, 0], self.seasons, 1)  # [12, 12], at any one site

    def mean(self) -> NDArray:
        """[12, site]."""
        return self._at_all_sites(self._by_gauge(self.alpha), self.normals.site)

    def variance(self) -> NDArray:
        """[12, site]."""
        explaining, explained = [self._explaining(month) for month in np.eye(12)], []
        for part in self.parts:
            k = self._to_gauges(part)
            explained.append([(k * (matrix @ k)).sum(axis=0) for matrix in explaining])
        return self.prior.diagonal()[:, None] - np.hstack(explained)

    def covariance_with_sum(self, weights: NDArray, sites: NDArray) -> NDArray:
        """[12, site]: of δ with Σ w δ, whose `weights` are [12, one of `sites`]."""
        with_gauges = self._weighted(weights, sites, self.normals.site)[self.month, self.gauge]
        through_gauges = self._by_gauge(linalg.cho_solve(self.factor, with_gauges))
        return self._at_all_sites(np.hstack([weights, -through_gauges]), np.r_[sites, self.normals.site])

    def yearly_covariance(self, sites: NDArray) -> Callable[[NDArray], NDArray]:
        """Of δ's mean over the year, as a function from other sites to [one of `sites`, other]."""
        explaining = self._to_gauges(sites).T @ self._explaining(np.full(12, 1 / 12))

        def with_sites(others: NDArray) -> NDArray:
            prior = np.tensordot(self.seasons.mean(axis=(1, 2)), self.gp.terms(sites, others), 1)
            return prior - explaining @ self._to_gauges(others)

        return with_sites

    def leave_one_out(self) -> tuple[NDArray, NDArray]:
        """[12, gauge]: the error of each gauge's log ratios as the other gauges predict them, and its spread.

        With P = K⁻¹ and b one gauge's rows, the error is P_bb⁻¹ (P y)_b and its covariance P_bb⁻¹.
        """
        precision = linalg.cho_solve(self.factor, np.eye(len(self.alpha)))
        error, spread = np.full((2, *self.normals.gauge.shape), np.nan)
        for gauge in range(error.shape[1]):
            rows = np.flatnonzero(self.gauge == gauge)
            covariance = np.linalg.inv(precision[np.ix_(rows, rows)])
            error[self.month[rows], gauge] = covariance @ self.alpha[rows]
            spread[self.month[rows], gauge] = np.sqrt(covariance.diagonal())
        return error, spread

    def _by_gauge(self, values: NDArray) -> NDArray:
        table = np.zeros(self.normals.gauge.shape)
        table[self.month, self.gauge] = values
        return table

    def _weighted(self, weights: NDArray, sites: NDArray, others: NDArray) -> NDArray:
        """[12, other]: the prior covariance with Σ w δ."""
        return (self.seasons @ weights @ self.gp.terms(sites, others)).sum(axis=0)

    def _at_all_sites(self, weights: NDArray, sites: NDArray) -> NDArray:
        return np.hstack([self._weighted(weights, sites, part) for part in self.parts])

    def _to_gauges(self, sites: NDArray) -> NDArray:
        """[term × gauge, site]."""
        return self.gp.terms(self.normals.site, sites).reshape(-1, len(sites))

    def _explaining(self, months: NDArray) -> NDArray:
        """A, for which the gauges explain kᵀ A k' of the covariance of Σ months δ, with k from `_to_gauges`."""
        of_gauge = np.eye(len(self.normals.site))[self.gauge]
        cross = np.hstack([of_gauge * (season @ months)[self.month, None] for season in self.seasons])
        whitened = linalg.solve_triangular(self.factor[0], cross, lower=True)
        return whitened.T @ whitened
