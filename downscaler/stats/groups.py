"""Means by calendar month or season that pass over missing values."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, season_of


def group_mean(values: NDArray, groups: NDArray, count: int) -> NDArray:
    """[row, ...] to [group, ...]. A group with no value is NaN."""
    flat = values.reshape(len(values), -1)
    members = (groups == np.arange(count)[:, None]).astype(np.result_type(flat, np.float32))
    valid = np.isfinite(flat)
    if valid.all():
        total, number = members @ flat, members.sum(axis=1, keepdims=True)
    else:
        total, number = members @ np.where(valid, flat, 0), members @ valid.astype(members.dtype)
    return (total / np.where(number > 0, number, np.nan)).reshape(count, *values.shape[1:])


def monthly_mean(values: NDArray, months: NDArray) -> NDArray:
    return group_mean(values, calendar_month(months), 12)


def seasonal_mean(values: NDArray, months: NDArray) -> NDArray:
    return group_mean(values, season_of(months), 4)


def monthly_anomalies(values: NDArray, months: NDArray) -> NDArray:
    return values - monthly_mean(values, months)[calendar_month(months)]


def area_mean(values: NDArray, area: NDArray) -> NDArray:
    """[..., site] to [...], over the sites that have a value."""
    valid = np.isfinite(values)
    if valid.all():
        return values @ area / area.sum()
    covered = valid @ area
    return np.where(valid, values, 0) @ area / np.where(covered > 0, covered, np.nan)


def lag_correlation(anomalies: NDArray, months: NDArray) -> NDArray:
    """[month, ...] to [...]: the correlation of consecutive months."""
    known = np.nan_to_num(anomalies)
    follows = np.flatnonzero(np.diff(months) == 1)
    earlier, later = known[follows], known[follows + 1]
    scale = np.sqrt((earlier**2).sum(axis=0) * (later**2).sum(axis=0))
    return (earlier * later).sum(axis=0) / np.where(scale > 0, scale, 1)


def by_season(monthly: NDArray) -> NDArray:
    """[12, ...] to [4, ...]."""
    return seasonal_mean(monthly, np.arange(12))
