"""Each gauge against its neighbours: a step in its record, dates that run off theirs, and typing errors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from downscaler.core.calendars import Years, by_year, calendar_month, year_of
from downscaler.core.sites import Sites
from downscaler.inputs.periods import weighted_means
from downscaler.inputs.quality.stretches import median, scatter
from downscaler.stats.groups import monthly_mean

_LEAST_YEARS = 5  # on each side of a step
_LEAST_SIGMAS = 6.0  # of a step, which is the greatest of many
_LONGEST_LAG = 3  # days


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

    def mean(self, values: NDArray) -> NDArray:
        """[row, site]: the mean of each site's neighbours, and NaN if none has a value."""
        sites, count = self.nearest.shape
        weights = np.ones(sites * count, dtype=values.dtype)
        matrix = sparse.csr_array((weights, self.nearest.ravel(), count * np.arange(sites + 1)), shape=(sites, sites))
        return weighted_means(matrix, np.ascontiguousarray(values.T))[0].T


def steps(
    months: NDArray, values: NDArray, neighbours: Neighbours, *, by_ratio: bool
) -> Iterator[tuple[int, Years, float]]:
    """Each site's stretch of years that differs most from its others, against its neighbours, and by how much.

    d is a year's log ratio to the neighbours, or its difference from them. Of all stretches, the one with the greatest
    |t| = |mean inside - mean outside| / (σ sqrt(1/n + 1/m)) counts if |t| > 6, with σ the `scatter` of d.
    """
    normal = monthly_mean(values, months)[calendar_month(months)]
    if by_ratio:
        normal = np.where(np.isnan(values), np.nan, normal)
        around = normal * neighbours.mean(values) / np.maximum(neighbours.mean(normal), 1e-6)
    else:
        around = normal + neighbours.mean(values - normal)
    both = np.isfinite(values + around)
    own, theirs, count = (by_year(np.where(both, part, 0), months).sum(axis=1) for part in (values, around, 1.0))
    with np.errstate(divide="ignore", invalid="ignore"):
        d = np.log(own / theirs) if by_ratio else (own - theirs) / count
    known = np.isfinite(d) & (count >= 0.75 * len(np.unique(calendar_month(months))))
    years, sigma = np.unique(year_of(months)), scatter(np.where(known, d, np.nan))
    for site in np.flatnonzero((known.sum(axis=0) >= 2 * _LEAST_YEARS) & (sigma > 0)):
        series, held = d[known[:, site], site], years[known[:, site]]
        total = np.r_[0, np.cumsum(series - series.mean())]
        inside = np.arange(len(total)) - np.arange(len(total))[:, None]  # [first, last + 1]
        is_long = (inside >= _LEAST_YEARS) & (len(series) - inside >= _LEAST_YEARS)
        weight = np.where(is_long, len(series) / np.maximum(inside * (len(series) - inside), 1), 0)
        t = np.abs(total - total[:, None]) * np.sqrt(weight) / sigma[site]
        first, end = np.unravel_index(t.argmax(), t.shape)
        if t[first, end] > _LEAST_SIGMAS:
            yield site, (held[first], held[end - 1]), (total[end] - total[first]) * weight[first, end]


def lags(days: NDArray, neighbours: Neighbours, *, is_rain: bool) -> Iterator[tuple[int, int]]:
    """The sites whose `days` [day, site] follow their neighbours' best at a lag, and that lag; 1 is a day late.

    It correlates the square roots of rain, or the changes of temperature from day to day. The best lag counts if
    its correlation is over 0.2, and 0.1 above that at the opposite lag.
    """
    signal = np.sqrt(days, dtype=np.float32) if is_rain else np.diff(days.astype(np.float32), axis=0)
    valid = np.isfinite(signal)
    signal = np.where(valid, signal - signal.sum(axis=0, where=valid) / valid.sum(axis=0).clip(1), np.float32(0))
    around = neighbours.mean(signal)
    reach, length = _LONGEST_LAG, len(signal)
    if length < 90:
        return
    shifts = np.arange(-reach, reach + 1)
    middle = around[reach:-reach]
    products = np.array([np.einsum("ds,ds->s", signal[reach + s : length - reach + s], middle) for s in shifts])
    scale = np.sqrt(np.einsum("ds,ds->s", signal, signal) * np.einsum("ds,ds,ds->s", around, around, valid))
    correlation = products / np.where(scale > 0, scale, np.inf)
    best, opposite = correlation.max(axis=0), correlation[::-1][correlation.argmax(axis=0), np.arange(len(scale))]
    for site in np.flatnonzero((best > 0.2) & (best > opposite + 0.1) & (valid.sum(axis=0) >= 90)):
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
