"""The slow part of a series: its climate, as against its weather."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import by_year, calendar_month, year_of
from downscaler.stats.groups import monthly_anomalies

_WIDTH_YEARS = 9.0  # of a Gaussian window, the same as that of a 31-year running mean
_SLOPE_CAUTION = 6.0  # years; damps the trend of a record not much longer than this


def slow_part(values: NDArray, months: NDArray) -> NDArray:
    """[month, series]: each season's local linear trend over about 31 years, about its mean."""
    years, row = np.unique(year_of(months), return_inverse=True)
    anomalies = by_year(np.nan_to_num(monthly_anomalies(values, months)), months)
    counts = by_year(np.ones(len(months)), months)
    anomalies, counts = (part + np.roll(part, 1, axis=1) + np.roll(part, -1, axis=1) for part in (anomalies, counts))
    slow = np.zeros_like(anomalies)
    apart = years - years[:, None]
    for month in np.unique(calendar_month(months)):
        window = np.exp(-0.5 * (apart / _WIDTH_YEARS) ** 2)
        total = (window * counts[:, month]).sum(axis=1, keepdims=True)
        centre = (window * counts[:, month] * apart).sum(axis=1, keepdims=True) / total
        spread = (window * counts[:, month] * (apart - centre) ** 2).sum(axis=1, keepdims=True) / total
        damped = spread + _SLOPE_CAUTION**2 * max(0.0, 1 - len(years) / 30) + 1e-9
        slow[:, month] = (window / total * (1 - centre * (apart - centre) / damped)) @ anomalies[:, month]
    return slow[row, calendar_month(months)]
