"""The statistics of gauge series that can be mapped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import by_year, calendar_month, on_time_axis
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.terrain import at_sites
from downscaler.inputs.target import LEAST_YEARS, Record
from downscaler.model import surfaces
from downscaler.stats.groups import monthly_mean

LEAST_GAUGES, MOST_GAUGES = 5, 3000
_DRIZZLE = 0.05  # mm/day; keeps the ratio of two nearly dry months near one


def yearly_values(record: Record, statistic: str) -> NDArray:
    """Each whole year's wettest month; or the mean of the calendar months' means, which gaps do not bias.

    The result is [year, gauge], with NaN for a year that has a gap; or [1, gauge].
    """
    calendar = np.unique(calendar_month(record.months))
    if statistic == "mean":
        return monthly_mean(record.values, record.months)[calendar].mean(axis=0, keepdims=True)
    return by_year(record.values, record.months, np.nan)[:, calendar].max(axis=1)


def monthly_factors(record: Record, field: Any, where: str) -> NDArray:
    """[12, gauge]: the gauge's mean over the grid's, in the months that both have; NaN if those are too few."""
    gridded = on_time_axis(at_sites(field, record.sites), field["time"].values, record.months)
    both = np.isfinite(record.values * gridded)
    gauge = monthly_mean(np.where(both, record.values, np.nan), record.months)
    grid = monthly_mean(np.where(both, gridded, np.nan), record.months)
    enough = by_year(both, record.months).sum(axis=0) >= LEAST_YEARS
    if not (enough.sum(axis=1) >= LEAST_GAUGES).all():
        raise InputError(
            f"{where}: each calendar month needs {LEAST_GAUGES} gauges that share {LEAST_YEARS} years with the grid."
        )
    ratio = gauge[enough].mean() / grid[enough].mean()
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(f"{where}: the gauges have {ratio:.3g} times the grid's precipitation. Check --units.")
    return np.where(enough, (gauge + _DRIZZLE) / (grid + _DRIZZLE), np.nan)


def usable_gauges(data: NDArray, statistic: str, where: str) -> NDArray:
    """[gauge] mask, from [row, gauge] values. A tail needs years that differ."""
    counts = np.isfinite(data).sum(axis=0)
    keep = counts > 0
    if statistic == "gev":
        keep = (counts >= surfaces.LEAST_YEARS) & (np.fmax.reduce(data) > np.fmin.reduce(data))
    if not LEAST_GAUGES <= keep.sum() <= MOST_GAUGES:
        raise InputError(
            f"{where}: {keep.sum()} gauges have enough values; a map needs {LEAST_GAUGES} to {MOST_GAUGES:,}."
        )
    return keep
