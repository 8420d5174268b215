"""Smooth seasonal cycles of the mean and of the spread."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.stats.groups import monthly_mean

MEAN_HARMONICS = 3
_SAMPLES_PER_SEASON = 40  # what a variance needs to be good to about a fifth
LEAST_WIDTH = 0.6  # months, of the window in which a spread is pooled
_RATIO_WIDTH = 0.8  # months; within the training years of three regions, 0.6 to 1 did equally well
_SURE_T_SQUARED = 4**2  # a mean this many standard errors from zero is no chance


def harmonics(count: int) -> NDArray:
    """[12, 2 * count] cosines and sines of the calendar month."""
    angle = 2 * np.pi * np.outer(np.arange(12), np.arange(1, count + 1)) / 12
    return np.hstack([np.cos(angle), np.sin(angle)])


SEASON = np.c_[np.ones(12), harmonics(1)]  # [12, term], by which a slope may vary
CYCLE = np.c_[np.ones(12), harmonics(6)[:, :11]]  # [12, term], which spans any twelve values


def cycle_basis(months: NDArray) -> NDArray:
    """[12, k]: a constant and three harmonics, or one level per month for a part-year record."""
    present = np.unique(calendar_month(months))
    if len(present) < 12:
        return np.eye(12)[:, present]
    return np.hstack([np.ones((12, 1)), harmonics(MEAN_HARMONICS)])


def _counts(values: NDArray, months: NDArray) -> NDArray:
    """[12, series]: how many values each calendar month has."""
    valid, calendar = np.isfinite(values), calendar_month(months)
    return np.array([valid[calendar == month].sum(axis=0) for month in range(12)], dtype=float)


def mean_cycle(values: NDArray, months: NDArray) -> NDArray:
    """[month, series] to [12, series], by least squares on the values that are there.

    With B the basis, and W and m each calendar month's count and mean, the cycle is B (BᵀWB)⁻¹ BᵀW m.
    """
    basis = cycle_basis(months)
    counts = _counts(values, months)
    means = np.nan_to_num(monthly_mean(values, months))
    # Months without a value lean, very lightly, on the series' own mean.
    overall = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    weights = np.maximum(counts, 1e-2)
    gram = np.einsum("mi,ms,mj->sij", basis, weights, basis, optimize=True)
    projections = (weights * np.where(counts > 0, means, overall)).T @ basis
    coefficients = np.linalg.solve(gram, projections[..., None])[..., 0]
    return basis @ coefficients.T


def season_windows(months: NDArray) -> NDArray:
    """[12, 12] weights that pool each calendar month with its neighbours, more in a short record.

    They are Gaussian in the months between two, and as wide as it takes to hold about 40 values.
    """
    years = len(months) / len(np.unique(calendar_month(months)))
    return month_windows(np.clip(_SAMPLES_PER_SEASON / (years * np.sqrt(2 * np.pi)), LEAST_WIDTH, 1.6))


def pooled(sums: NDArray) -> NDArray:
    """[..., 12, series]: each month with about half of each month beside it."""
    return month_windows(_RATIO_WIDTH) @ sums


def pooled_ratio(wanted: NDArray, found: NDArray) -> NDArray:
    """Of `pooled` sums. It is 1 where both are empty."""
    return (pooled(wanted) + 1e-12) / (pooled(found) + 1e-12)


def month_windows(width: float) -> NDArray:
    """[12, 12] Gaussian weights in the months between two."""
    apart = np.abs(np.arange(12) - np.arange(12)[:, None])
    around_the_year = np.minimum(apart, 12 - apart)
    return np.exp(-0.5 * (around_the_year / width) ** 2)


def spread_cycle(anomalies: NDArray, months: NDArray, *, seasonal: bool = True) -> NDArray:
    """[month, series] to [12, series] root mean squares, smooth through the year and never zero.

    s² = Σ w a² / Σ w over the anomalies that are there, with w from `season_windows`, or equal if not `seasonal`.
    """
    windows = season_windows(months) + 1e-3 if seasonal else np.ones((12, 12))
    counts = _counts(anomalies, months)
    squares = counts * np.nan_to_num(monthly_mean(anomalies**2, months))
    spread = np.sqrt(windows @ squares / np.maximum(windows @ counts, 1e-9))
    return np.maximum(spread, 1e-6 * spread.max(initial=0) + 1e-12)


def trusted_monthly_means(anomalies: NDArray, months: NDArray) -> NDArray:
    """[12, series]: what harmonics miss of the monthly means, shrunk as far as it may be chance.

    A sharp monsoon onset needs more than three harmonics, and a short record cannot afford them.
    The means are scaled by the positive-part James-Stein weight, max(0, 1 - p / Σ t²), where p counts
    what the harmonics leave free and Σ t² is averaged over the series. A mean more than four standard
    errors from zero is kept whole. `anomalies` are [month, series]; a month with no value gives zero.
    """
    means = np.nan_to_num(monthly_mean(anomalies, months))
    spread = spread_cycle(anomalies - means[calendar_month(months)], months)
    t_squared = (means / spread) ** 2 * np.maximum(_counts(anomalies, months) - 1, 0)
    free = max(len(np.unique(calendar_month(months))) - cycle_basis(months).shape[1], 0)
    evidence = np.minimum(t_squared, _SURE_T_SQUARED).sum(axis=0).mean()
    weight = max(0.0, 1 - free / max(evidence, 1e-9))
    return means * np.where(t_squared > _SURE_T_SQUARED, 1, weight)
