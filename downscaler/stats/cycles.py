"""Smooth seasonal cycles of the mean and of the spread."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.stats.groups import monthly_mean

MEAN_HARMONICS = 3
_SAMPLES_PER_SEASON = 40  # what a variance needs to be good to about a fifth


def harmonics(count: int) -> NDArray:
    """[12, 2 * count] cosines and sines of the calendar month."""
    angle = 2 * np.pi * np.outer(np.arange(12), np.arange(1, count + 1)) / 12
    return np.hstack([np.cos(angle), np.sin(angle)])


def cycle_basis(months: NDArray) -> NDArray:
    """[12, k]: a constant and three harmonics, or one level per month for a part-year record."""
    present = np.unique(calendar_month(months))
    if len(present) < 12:
        return np.eye(12)[:, present]
    return np.hstack([np.ones((12, 1)), harmonics(MEAN_HARMONICS)])


def _counts(values: NDArray, months: NDArray) -> NDArray:
    return (calendar_month(months) == np.arange(12)[:, None]).astype(float) @ np.isfinite(values)


def mean_cycle(values: NDArray, months: NDArray) -> NDArray:
    """[month, series] to [12, series], by least squares on the values that are there."""
    basis, counts = cycle_basis(months), _counts(values, months)
    means = np.nan_to_num(monthly_mean(values, months))
    # Months without a value lean, very lightly, on the series' own mean.
    overall = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    weights = np.maximum(counts, 1e-2)
    gram = np.einsum("mi,ms,mj->sij", basis, weights, basis, optimize=True)
    moments = (weights * np.where(counts > 0, means, overall)).T @ basis
    return basis @ np.linalg.solve(gram, moments[..., None])[..., 0].T


def season_windows(months: NDArray) -> NDArray:
    """[12, 12] weights that pool each calendar month with its neighbours, more in a short record."""
    years = len(months) / len(np.unique(calendar_month(months)))
    width = np.clip(_SAMPLES_PER_SEASON / (years * np.sqrt(2 * np.pi)), 0.6, 1.6)
    apart = np.abs(np.arange(12) - np.arange(12)[:, None])
    return np.exp(-0.5 * (np.minimum(apart, 12 - apart) / width) ** 2)


def spread_cycle(anomalies: NDArray, months: NDArray, *, seasonal: bool = True) -> NDArray:
    """[month, series] to [12, series] root mean squares, smooth through the year and never zero."""
    windows = season_windows(months) + 1e-3 if seasonal else np.ones((12, 12))
    counts = _counts(anomalies, months)
    squares = counts * np.nan_to_num(monthly_mean(anomalies**2, months))
    spread = np.sqrt(windows @ squares / np.maximum(windows @ counts, 1e-9))
    return np.maximum(spread, 1e-6 * spread.max(initial=0) + 1e-12)


def trusted_monthly_means(anomalies: NDArray, months: NDArray) -> NDArray:
    """[12, series]: what harmonics miss of the monthly means, shrunk as far as it may be chance.

    A sharp monsoon onset needs more than three harmonics, and a short record cannot afford them.
    The weight is the positive-part James-Stein one, shared by all series; a mean more than four
    standard errors from zero is kept whole.
    """
    means, counts = np.nan_to_num(monthly_mean(anomalies, months)), _counts(anomalies, months)
    spread = spread_cycle(anomalies - means[calendar_month(months)], months)
    t_squared = (means / spread) ** 2 * np.maximum(counts - 1, 0)
    free = max(len(np.unique(calendar_month(months))) - cycle_basis(months).shape[1], 0)
    weight = max(0.0, 1 - free / max(np.minimum(t_squared, 16).sum(axis=0).mean(), 1e-9))
    return means * np.where(t_squared > 16, 1, weight)
