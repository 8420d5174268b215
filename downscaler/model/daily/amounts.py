"""Daily precipitation as latent values, and fitting an analogue to a month's total."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.special import ndtr, ndtri

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import season_of
from downscaler.core.randomness import stream
from downscaler.model.daily.observed import Columns
from downscaler.stats.days import WET_DAY
from downscaler.stats.gaps import simulated_gaps
from downscaler.stats.kriging import nearest_cells
from downscaler.stats.sparse_maps import SparseMap, from_neighbours

NEIGHBOURS = 13  # a place and the twelve nearest
LEVELS = np.linspace(-2, 3.875, 48)  # normal scores, to the wettest day in 200 years of one season
_NEARNESS = 0.4 ** np.abs(np.arange(-7, 8), dtype=np.float32)  # of the days around a dry one
NO_DAY = np.float32(-1e3)  # a latent value that no shift makes wet
# Of 0, ¼, ½ and 1, this had the least error when half of four regions' training years were made from the other half.
# Choosing it anew for each record did worse, since the choice rests on a few storms.
_SHIFTED_SHARE = 0.25
_NEWTON_STEPS = 3
_LEAST_ROOT = 1e-3  # of the wettest day, so that a month always has one to scale


@dataclass(frozen=True)
class LatentDays:
    """A day has max(z, 0)² mm. A dry day's z says how near it came to rain, so that a wetter month can wet it."""

    z: Annotated[Array, Dims("day", "column", units="mm^(1/2)")]
    level: Annotated[Array, Dims("day", "column")]  # into `quantiles`, with its first two axes as one
    quantiles: Annotated[Array, Dims("season", "level", "column", units="mm^(1/2)")]  # of z, at `LEVELS`
    wet_share: Annotated[Array, Dims("season", "column")]  # of days with 1 mm or more
    usual_amount: Annotated[Array, Dims("column", units="mm")]  # of a day with any
    of_site: Annotated[Array, Dims("site")]

    @classmethod
    def fit(cls, pr: NDArray, months: NDArray, columns: Columns) -> "LatentDays":
        """By season, days get normal scores u by rank, the dry ones by the rain around them in space and time.

        Gaps are drawn in u. A wet day's z is the root of its amount, and a dry day's is σ (u - u₀), where u₀ is
        the score at which rain begins and σ the slope of the wet days' z against u.
        """
        rng, neighbours = stream("daily gaps"), nearest_cells(columns.points, columns.points, NEIGHBOURS)
        roots = np.sqrt(pr)
        order = _wetness(roots, neighbours, rng)
        seasons = {season: season_of(months) == season for season in np.unique(season_of(months))}
        scores = np.empty_like(roots)
        for rows in seasons.values():
            scores[rows] = _normal_scores(order[rows])
        filled = simulated_gaps(scores, neighbours, rng)

        z, quantiles = np.empty_like(roots), np.zeros((4, len(LEVELS), roots.shape[1]), dtype=np.float32)
        wet_share = np.zeros((4, roots.shape[1]), dtype=np.float32)
        for season, rows in seasons.items():
            z[rows], quantiles[season] = _latent(roots[rows], scores[rows], filled[rows])
            wet_share[season] = (z[rows] >= np.sqrt(WET_DAY)).mean(axis=0)
        step = LEVELS[1] - LEVELS[0]
        level = np.rint((filled - LEVELS[0]) / step).clip(0, len(LEVELS) - 1).astype(np.uint8)
        level += (len(LEVELS) * season_of(months)).astype(np.uint8)[:, None]
        usual = (np.nansum(pr, axis=0) + WET_DAY) / ((pr > 0).sum(axis=0) + 1)
        return cls(z, level, quantiles, wet_share, usual.astype(np.float32), columns.of_site)


def _wetness(roots: NDArray, neighbours: NDArray, rng: np.random.Generator) -> NDArray:
    """[day, column], to rank by: the root on a wet day, and on a dry one a number from -1 to 0. NaN stays."""
    total = SparseMap(from_neighbours(neighbours, np.ones(neighbours.shape), len(neighbours)))
    around = total(np.nan_to_num(roots)) / np.maximum(total(np.isfinite(roots)), 1)
    nearness = convolve1d(around, _NEARNESS, axis=0)
    ties = 1e-5 * rng.random(roots.shape, dtype=np.float32)
    return np.where(roots == 0, -1 / (1 + nearness), roots) + ties


def _normal_scores(values: NDArray) -> NDArray:
    """Φ⁻¹((rank + ½) / n) down each column, among its n values."""
    series = np.ascontiguousarray(values.T)
    scores = np.full_like(series, np.nan)
    counts, order = np.isfinite(series).sum(axis=1), series.argsort(axis=1)
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        scores[alike[:, None], order[alike, :count]] = ndtri((np.arange(count) + 0.5) / max(count, 1))
    return scores.T


def _latent(roots: NDArray, scores: NDArray, filled: NDArray) -> tuple[NDArray, NDArray]:
    """One season's z, [day, column], and its quantiles, [level, column]."""
    count = np.isfinite(roots).sum(axis=0)
    begins = ndtri(((roots == 0).sum(axis=0) + 0.25) / (count + 0.5)).astype(np.float32)
    slope = (np.nansum(roots, axis=0) + 1) / (np.nansum(np.maximum(scores - begins, 0), axis=0) + 1)
    z = np.where(roots > 0, roots, np.minimum(slope * (filled - begins), 0))
    ordered = np.sort(np.where(np.isnan(roots), np.nan, z), axis=0)

    def quantile(score: NDArray, column: NDArray) -> NDArray:
        rank = np.minimum(ndtr(score) * count[column], count[column] - 1).astype(int)
        return np.nan_to_num(ordered[rank, column])

    gaps = np.nonzero(np.isnan(roots))
    z[gaps] = quantile(filled[gaps], gaps[1])
    return z, quantile(LEVELS[:, None], np.arange(len(count)))


def fitted_to_totals(z: NDArray, totals: NDArray, usual_amount: NDArray) -> NDArray:
    """y = s max(z + δ, 0)², with Σ y = T over each month. z and y are [month, day, site], and T is [month, site].

    Scaling by s keeps the wet days, and shifting by δ adds or removes some. With W = Σ max(z, 0)², θ the shifted
    share and a the usual amount, s = ((T + a) / (W + a))^(1 - θ). So an analogue with little rain is mostly shifted.
    The norm of max(z + δ, 0) is convex and nearly linear in δ, which suits Newton's method.
    """
    y, wettest = np.maximum(z, 0), z.max(axis=1)
    own = _squares(y)
    wanted = np.sqrt(totals * ((own + usual_amount) / (totals + usual_amount)) ** (1 - _SHIFTED_SHARE))
    shift = np.where(own > 0, 0, wanted - wettest)
    for step in range(_NEWTON_STEPS + 1):
        shift = np.maximum(shift, _LEAST_ROOT - wettest)
        np.maximum(np.add(z, shift[:, None], out=y), 0, out=y)
        if step < _NEWTON_STEPS:
            norm = np.sqrt(_squares(y))
            shift -= (norm - wanted) * norm / y.sum(axis=1)
    return _scaled_to(np.square(y, out=y), totals)


def sharpened(pr: NDArray, power: NDArray) -> NDArray:
    """y^power, scaled to the same total in each month, in place. `pr` is [month, day, site], and `power` [site]."""
    totals, wet = pr.sum(axis=1), pr > 0
    pr /= pr.max(axis=1, keepdims=True) + np.float32(1e-30)
    # Logarithms of zero are slow.
    np.exp(np.log(np.maximum(pr, 1e-12, out=pr), out=pr) * power, out=pr)
    return _scaled_to(np.multiply(pr, wet, out=pr), totals)


def _scaled_to(pr: NDArray, totals: NDArray) -> NDArray:
    pr *= (totals / (pr.sum(axis=1) + np.float32(1e-30)))[:, None]
    return pr


def _squares(values: NDArray) -> NDArray:
    return np.einsum("mds,mds->ms", values, values)
