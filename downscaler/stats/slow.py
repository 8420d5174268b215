"""The slow part of a series: its climate, as against its weather."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import by_year, calendar_month, year_of
from downscaler.stats.groups import monthly_anomalies

_WIDTH_YEARS = 9.0  # of a Gaussian window, the same as that of a 31-year running mean
_SLOPE_CAUTION = 6.0  # years; damps the trend of a record not much longer than this
_LONG_RECORD = 30  # years, from which the trend is not damped


def slow_part(values: NDArray, months: NDArray) -> NDArray:
    """[month, series]: each season's local linear trend over about 31 years, about its mean.

    For each year and calendar month, a line is fitted to the anomalies a of that month and its two
    neighbours, with Gaussian weights w in the distance d in years. Its value at d = 0 is

        Σ w a (1 - m (d - m) / (v + damping)) / Σ w,

    where m and v are the weighted mean and variance of d. A missing value counts as an anomaly of zero.
    """
    years, row = np.unique(year_of(months), return_inverse=True)
    anomalies = _with_neighbours(by_year(np.nan_to_num(monthly_anomalies(values, months)), months))
    counts = _with_neighbours(by_year(np.ones(len(months)), months))
    distance = years - years[:, None]
    window = np.exp(-0.5 * (distance / _WIDTH_YEARS) ** 2)
    damping = _SLOPE_CAUTION**2 * max(0.0, 1 - len(years) / _LONG_RECORD)
    slow = np.zeros_like(anomalies)
    for month in np.unique(calendar_month(months)):
        weights = window * counts[:, month]
        total = weights.sum(axis=1, keepdims=True)
        centre = (weights * distance).sum(axis=1, keepdims=True) / total
        variance = (weights * (distance - centre) ** 2).sum(axis=1, keepdims=True) / total
        smoother = window / total * (1 - centre * (distance - centre) / (variance + damping + 1e-9))
        slow[:, month] = smoother @ anomalies[:, month]
    return slow[row, calendar_month(months)]


def _with_neighbours(table: NDArray) -> NDArray:
    """[year, 12, ...] sums of three calendar months. January and December of one year are neighbours."""
    return table + np.roll(table, 1, axis=1) + np.roll(table, -1, axis=1)
