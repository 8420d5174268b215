"""What a method leaves unexplained: noise that is coherent in space and in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from downscaler.core.arrays import Array, Dims
from downscaler.core.bands import slabs_of
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.core.randomness import Key, stream
from downscaler.core.sites import Sites
from downscaler.model.methods.base import INNER_FOLDS
from downscaler.stats.cycles import cycle_basis, spread_cycle
from downscaler.stats.groups import lag_correlation
from downscaler.stats.kriging import nearest_cells
from downscaler.stats.linear import fill_gaps, leading_patterns, matrix_power, with_memory
from downscaler.stats.sparse_maps import from_neighbours

_MOST_PATTERNS = 60
_SHARE_IN_PATTERNS = 0.9
_NEIGHBOURS = 5
_LARGEST_AUTOCORRELATION = 0.7
_BLOCK = 48  # months per random stream; also long enough for the AR(1) to forget its start
_MANY_SITES = 4096  # from here, members are drawn in short stretches, and a stream holds one year


@dataclass(frozen=True)
class CorrelatedNoise:
    """Low-rank plus local, so that its cost is linear in the sites.

    In month t, of calendar month m: ε[t] = scale[m] (a[t] P + W w[t] + E[m] (A P + V Wᵀ)).

    The scores a[t] = ρ a[t-1] + sqrt(1 - ρ²) e[t] are AR(1) on the patterns P, and W smooths white
    noise w over each site's neighbours. These two terms have unit variance together. The third is the
    sampling error of the fitted seasonal mean: A and V are drawn once, and stay with a member.
    """

    scale: Annotated[Array, Dims("calendar_month", "site")]
    patterns: Annotated[Array, Dims("pattern", "site")]  # P
    autocorrelation: Annotated[Array, Dims("pattern")]  # ρ, at a lag of one month
    neighbours: Annotated[Array, Dims("site", "neighbour")]  # the columns of W
    local_weights: Annotated[Array, Dims("site", "neighbour")]  # its values
    mean_error: Annotated[Array, Dims("calendar_month", "cycle_term")]  # E, in units of the noise

    @classmethod
    def fit(cls, residuals: NDArray, months: NDArray, sites: Sites, accounted: NDArray | float) -> "CorrelatedNoise":
        """From out-of-sample residuals [month, site], less the variance [12, site] that is drawn elsewhere.

        The residuals are used up, since on a large domain a copy is a worker's largest array.
        """
        total = spread_cycle(residuals, months)
        table, calendar = in_cycles(residuals, months)
        table /= total.astype(residuals.dtype)[calendar]
        unit = table.reshape(residuals.shape)

        filled = fill_gaps(unit)
        patterns, spread = leading_patterns(filled, _MOST_PATTERNS)
        explained = np.cumsum(spread**2) / max(_squares(filled).sum() / len(filled), 1e-12)
        count = np.searchsorted(explained, _SHARE_IN_PATTERNS) + 1
        patterns, spread = patterns[:count], spread[:count]
        scores = filled @ patterns.T

        # At each site, the patterns carry the share of the variance that the local noise does not.
        del filled
        whole = np.zeros(len(sites))
        for month, of_month in zip(unit, scores, strict=True):
            whole += np.nan_to_num(month) ** 2
            month -= of_month @ patterns
        remainder = np.nan_to_num(unit, copy=False)
        local_share = (_squares(remainder) / (whole + 1e-12)).clip(0, 1)
        loadings = patterns * spread[:, None]
        loadings *= np.sqrt((1 - local_share) / ((loadings**2).sum(axis=0) + 1e-24))
        neighbours, weights = _smoother(remainder, sites)

        # Least squares on the design X has errors of covariance (XᵀX)⁻¹, so E = B (XᵀX)^-½.
        basis = cycle_basis(months)
        mean_error = basis @ matrix_power(basis[calendar_month(months)].T @ basis[calendar_month(months)], -0.5)
        # The residuals come from fits on fewer years, whose own errors are larger.
        fewer = 1 - 1 / INNER_FOLDS
        inflation = 1 + (mean_error**2).sum(axis=1, keepdims=True) / fewer
        variance = np.maximum(total**2 - accounted, 0.25 * total**2)
        return cls(
            scale=np.sqrt(variance / inflation).astype(np.float32),
            patterns=loadings.astype(np.float32),
            autocorrelation=lag_correlation(scores, months).clip(0, _LARGEST_AUTOCORRELATION),
            neighbours=neighbours,
            local_weights=(weights * np.sqrt(local_share)[:, None]).astype(np.float32),
            mean_error=mean_error.astype(np.float32),
        )

    @property
    def variance(self) -> NDArray:
        """[12, site]: scale² (1 + |E[m]|²)."""
        return self.scale**2 * (1 + (self.mean_error**2).sum(axis=1, keepdims=True))

    @cached_property
    def _local_matrix(self) -> sparse.csr_array:
        return from_neighbours(self.neighbours, self.local_weights, len(self.neighbours))

    def draw(self, months: NDArray, key: Key) -> NDArray:
        """[month, site] float32. A month's noise does not depend on which others are asked for."""
        ranks, sites = self.patterns.shape
        length = _BLOCK if sites < _MANY_SITES else 12
        first, last, earlier = int(months[0] // length), int(months[-1] // length), _BLOCK // length
        white = np.empty((earlier + last - first + 1, length, ranks), dtype=np.float32)
        noise = np.empty((last - first + 1, length, sites), dtype=np.float32)
        for block in range(first - earlier, last + 1):
            rng = stream(*key, "noise", block)
            rng.standard_normal(out=white[earlier + block - first], dtype=np.float32)
            if block >= first:  # those before only warm up the AR(1)
                noise[block - first] = self._local(rng, length)
        rng = stream(*key, "seasonal mean")
        terms = self.mean_error.shape[1]
        cycle_terms = rng.standard_normal((terms, ranks), dtype=np.float32) @ self.patterns + self._local(rng, terms)
        scores = with_memory(white.reshape(-1, ranks), self.autocorrelation)[_BLOCK:]
        by_year = noise.reshape(-1, 12, sites)
        by_year += (scores @ self.patterns).reshape(by_year.shape)
        by_year += self.mean_error @ cycle_terms
        by_year *= self.scale
        rows = months - first * length
        consecutive = rows[-1] - rows[0] + 1 == len(rows)
        return noise.reshape(-1, sites)[slice(rows[0], rows[-1] + 1) if consecutive else rows]

    def stratified(self, pairs: int, years: int, key: Key = ()) -> NDArray:
        """[2 × pairs, year, site] unit noise for integrating over it. The second half mirrors the first.

        It has the noise's ranks, and at each site exactly the normal quantiles (Iman and Conover 1982,
        doi:10.1080/03610918208812265), of which each year gets an even spread. So even a tail that holds all of a
        desert's rain is sampled well.
        """
        months = np.arange(pairs * years)
        by_site = (self.draw(months, ("stratified", *key)) / self.scale[calendar_month(months)]).T
        noise = np.empty((2 * pairs, years, len(by_site)), dtype=np.float32)
        for sites in slabs_of(by_site):
            drawn = np.ascontiguousarray(by_site[sites]).reshape(-1, pairs, years)
            noise[:pairs, :, sites] = _with_normal_sizes(drawn).transpose(1, 2, 0)
        np.negative(noise[:pairs], out=noise[pairs:])
        return noise

    def _local(self, rng: np.random.Generator, count: int) -> NDArray:
        """[count, site] draws of W w."""
        return (self._local_matrix @ rng.standard_normal((len(self.neighbours), count), dtype=np.float32)).T


def _with_normal_sizes(drawn: NDArray) -> NDArray:
    """[site, pair, year] values with their signs, and as sizes the half-normal quantiles: one per stratum and year."""
    _, pairs, years = drawn.shape
    quantiles = ndtri(0.5 + (np.arange(pairs * years) + 0.5) / (2 * pairs * years)).reshape(pairs, years)
    sizes = np.abs(drawn)
    by_stratum = sizes.argsort(axis=1)
    strata = np.take_along_axis(sizes, by_stratum, 1)
    np.put_along_axis(strata, strata.argsort(axis=2), quantiles, 2)
    np.put_along_axis(sizes, by_stratum, strata, 1)
    return np.copysign(sizes, drawn)


def _squares(values: NDArray) -> NDArray:
    """[month, site] to [site] sums of squares, without a copy."""
    return np.einsum("ms,ms->s", values, values).astype(float)


def _smoother(remainder: NDArray, sites: Sites) -> tuple[NDArray, NDArray]:
    """Each site's nearest sites, itself first, and unit-variance weights on them. Both are [site, neighbour].

    The weights give the correlation that `remainder`, [month, site], has between nearest sites.
    """
    count = min(_NEIGHBOURS, len(sites))
    points = sites.points + 1e-6 * np.arange(len(sites))[:, None]  # two gauges may share a place
    neighbours = nearest_cells(points, points, count)
    nearest = neighbours[:, min(1, count - 1)]
    observed = sum(month @ month[nearest] for month in remainder) / max(_squares(remainder).sum(), 1e-12)
    # With weight w on each neighbour, two mutual neighbours correlate at about 2w / (1 + k w²).
    candidates = np.linspace(0, 0.5, 26)
    implied = 2 * candidates / (1 + (count - 1) * candidates**2)
    weights = np.full(neighbours.shape, candidates[np.abs(implied - observed).argmin()])
    weights[:, 0] = 1
    return neighbours.astype(np.int32), weights / np.linalg.norm(weights, axis=1, keepdims=True)
