"""Each gauge against its neighbours: a step in its record, dates that run off theirs, and typing errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from downscaler.core.calendars import Years, calendar_month, year_of
from downscaler.core.sites import Sites
from downscaler.inputs.quality.stretches import median, scatter
from downscaler.stats.groups import monthly_mean

_LEAST_YEARS = 5  # on each side of a step
_LEAST_SIGMAS = 6.0  # of a step, which is the greatest of many
_LONGEST_LAG = 3  # days
_MOST_FOR_DENSE = 400  # sites, up to which a dense product is quicker


@dataclass(frozen=True)
class Neighbours:
    nearest: NDArray  # [site, neighbour], the nearest first

    @classmethod
    def of(cls, sites: Sites, most: int = 8) -> "Neighbours":
        count = min(most, len(sites) - 1)
        found = KDTree(sites.points).query(sites.points, k=list(range(1, count + 2)))[1]
        # Of two gauges at one place, either may come first.
        is_self = found == np.arange(len(sites))[:, None]
        return cls(np.take_along_axis(found, is_self.argsort(axis=1, kind="stable"), axis=1)[:, :count])

    def total(self, values: NDArray) -> NDArray:
        """[row, site]: the sum over each site's neighbours."""
        sites, count = self.nearest.shape
        ones = np.ones(sites * count, dtype=values.dtype)
        matrix = sparse.csc_array((ones, self.nearest.ravel(), count * np.arange(sites + 1)), shape=(sites, sites))
        return values @ (matrix.toarray() if sites <= _MOST_FOR_DENSE else matrix)


def steps(
    months: NDArray, values: NDArray, neighbours: Neighbours, *, by_ratio: bool
) -> Iterator[tuple[int, Years, float]]:
    """Each site's stretch of years that differs most from its others, against its neighbours, and by how much.

    d is a year's log ratio to the neighbours, or its difference from them. Of all stretches, the one with the greatest
    |t| = |mean inside - mean outside| / (σ sqrt(1/n + 1/m)) counts if |t| > 6, with σ the `scatter` of d.
    """
    valid = ~np.isnan(values)
    single, normal = np.where(valid, values, 0).astype(np.float32), monthly_mean(values, months)
    normal = np.nan_to_num(normal).astype(np.float32)[calendar_month(months)] * valid
    with np.errstate(divide="ignore", invalid="ignore"):
        if by_ratio:
            around = normal * neighbours.total(single) / neighbours.total(normal)
        else:
            around = normal + neighbours.total(single - normal) / neighbours.total(valid.astype(np.float32))
        both = valid & np.isfinite(around)
        years = np.unique(year_of(months))
        in_year = (year_of(months) == years[:, None]).astype(np.float32)
        own, theirs, count = (in_year @ np.where(both, part, np.float32(0)) for part in (single, around, np.float32(1)))
        d = np.log(own / theirs) if by_ratio else (own - theirs) / count
    known = np.isfinite(d) & (count >= 0.75 * len(np.unique(calendar_month(months))))
    d = np.where(known, d, np.nan)
    sigma, held = scatter(d), known.sum(axis=0)
    centred = np.nan_to_num(d - np.nansum(d, axis=0) / held.clip(1))
    totals = np.cumsum(np.concatenate([np.zeros_like(centred[:1]), centred]), axis=0)
    for site in np.flatnonzero((held >= 2 * _LEAST_YEARS) & (sigma > 0)):
        weight = _weights(held[site])
        # Most sites' totals vary too little for any stretch.
        if np.ptp(totals[:, site]) * np.sqrt(weight.max()) < _LEAST_SIGMAS * sigma[site]:
            continue
        total, own_years = totals[np.r_[True, known[:, site]], site], years[known[:, site]]
        t_squared = (total - total[:, None]) ** 2 * weight
        first, end = divmod(t_squared.argmax(), len(total))
        if t_squared[first, end] > (_LEAST_SIGMAS * sigma[site]) ** 2:
            yield site, (own_years[first], own_years[end - 1]), (total[end] - total[first]) * weight[first, end]


@cache
def _weights(years: int) -> NDArray:
    """[first, last + 1]: 1/n + 1/m for the stretch, and zero where it or the rest is too short."""
    inside = np.arange(years + 1) - np.arange(years + 1)[:, None]
    is_long = (inside >= _LEAST_YEARS) & (years - inside >= _LEAST_YEARS)
    return np.where(is_long, years / np.maximum(inside * (years - inside), 1), 0).astype(np.float32)


def lags(days: NDArray, neighbours: Neighbours, *, is_rain: bool) -> Iterator[tuple[int, int]]:
    """The sites whose `days` [day, site] follow their neighbours' best at a lag, and that lag; 1 is a day late.

    It correlates the square roots of rain, or the changes of temperature from day to day. The best lag counts if
    its correlation is over 0.2, and 0.1 above that at the opposite lag.
    """
    signal = np.sqrt(days, dtype=np.float32) if is_rain else np.diff(days.astype(np.float32), axis=0)
    valid = np.isfinite(signal)
    counts = valid.sum(axis=0, dtype=np.float32)
    signal[~valid] = 0
    signal -= signal.sum(axis=0) / counts.clip(1)
    signal *= valid
    around = neighbours.total(signal)
    reach, length = _LONGEST_LAG, len(signal)
    if length < 90:
        return
    shifts = np.arange(-reach, reach + 1)
    middle = around[reach:-reach]
    products = np.array([np.einsum("ds,ds->s", signal[reach + s : length - reach + s], middle) for s in shifts])
    scale = np.sqrt(np.einsum("ds,ds->s", signal, signal) * np.einsum("ds,ds->s", around * valid, around))
    correlation = products / np.where(scale > 0, scale, np.inf)
    best, opposite = correlation.max(axis=0), correlation[::-1][correlation.argmax(axis=0), np.arange(len(scale))]
    for site in np.flatnonzero((best > 0.2) & (best > opposite + 0.1) & (counts >= 90)):
        yield site, int(shifts[correlation[:, site].argmax()])


def outliers(months: NDArray, values: NDArray, neighbours: Neighbours) -> NDArray[np.bool_]:
    """[row, site]: temperatures far from their normal, where no neighbour has a third of that anomaly.

    Far is five standard deviations of the calendar month, and 15 K above or 20 K below: rain cools a summer day by 15.
    """
    calendar = calendar_month(months)
    anomaly = values - monthly_mean(values, months)[calendar]
    found = (anomaly > 15) | (anomaly < -20)
    for row, site in np.argwhere(found):
        own, season = anomaly[row, site], anomaly[calendar == calendar[row], site]
        sigma = 1.48 * median(np.abs(season - median(season)))
        is_shared = (anomaly[row, neighbours.nearest[site, :4]] / own > 1 / 3).any()
        has_normal = len(np.unique(months[calendar == calendar[row]][np.isfinite(season)])) >= 3
        found[row, site] = has_normal and abs(own) > 5 * sigma and not is_shared
    return found
