"""Means by calendar month or season that pass over missing values."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, season_of


def group_mean(values: NDArray, groups: NDArray, count: int) -> NDArray:
    """[row, ...] to [group, ...]. A group with no value is NaN."""
    flat = values.reshape(len(values), -1)
    indicator = (groups == np.arange(count)[:, None]).astype(np.result_type(flat, np.float32))
    valid = np.isfinite(flat)
    if valid.all():
        total = indicator @ flat
        number = indicator.sum(axis=1, keepdims=True)
    else:
        total = indicator @ np.where(valid, flat, 0)
        number = indicator @ valid.astype(indicator.dtype)
    return (total / np.where(number > 0, number, np.nan)).reshape(count, *values.shape[1:])


def monthly_mean(values: NDArray, months: NDArray) -> NDArray:
    """[month, ...] to [12, ...], January first."""
    return group_mean(values, calendar_month(months), 12)


def seasonal_mean(values: NDArray, months: NDArray) -> NDArray:
    """[month, ...] to [4, ...], DJF first."""
    return group_mean(values, season_of(months), 4)


def monthly_anomalies(values: NDArray, months: NDArray) -> NDArray:
    """[month, ...] less the mean of each value's calendar month. Gaps stay gaps."""
    return values - monthly_mean(values, months)[calendar_month(months)]


def area_mean(values: NDArray, area: NDArray) -> NDArray:
    """[..., site] to [...]: Σ area x / Σ area over the sites that have a value, and NaN if none has."""
    valid = np.isfinite(values)
    if valid.all():
        return values @ area / area.sum()
    covered = valid @ area
    return np.where(valid, values, 0) @ area / np.where(covered > 0, covered, np.nan)


def lag_correlation(anomalies: NDArray, months: NDArray) -> NDArray:
    """[month, ...] to [...]: the correlation of consecutive months.

    r = Σ a[t] a[t+1] / sqrt(Σ a[t]² Σ a[t+1]²), over pairs one month apart. A missing anomaly counts as zero.
    """
    known = np.nan_to_num(anomalies)
    follows = np.flatnonzero(np.diff(months) == 1)
    earlier, later = known[follows], known[follows + 1]
    scale = np.sqrt((earlier**2).sum(axis=0) * (later**2).sum(axis=0))
    return (earlier * later).sum(axis=0) / np.where(scale > 0, scale, 1)


def by_season(monthly: NDArray) -> NDArray:
    """[12, ...] to [4, ...]."""
    return seasonal_mean(monthly, np.arange(12))
