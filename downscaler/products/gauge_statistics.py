"""The statistics of gauge series that can be mapped."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import by_year, calendar_month
from downscaler.core.errors import InputError
from downscaler.inputs.target import Record
from downscaler.model import surfaces
from downscaler.stats.groups import monthly_mean

LEAST_GAUGES, MOST_GAUGES = 5, 3000


def yearly_values(record: Record, statistic: str) -> NDArray:
    """Each whole year's wettest month; or the mean of the calendar months' means, which gaps do not bias.

    The result is [year, gauge], with NaN for a year that has a gap; or [1, gauge].
    """
    calendar = np.unique(calendar_month(record.months))
    if statistic == "mean":
        return monthly_mean(record.values, record.months)[calendar].mean(axis=0, keepdims=True)
    return by_year(record.values, record.months, np.nan)[:, calendar].max(axis=1)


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
