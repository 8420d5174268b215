"""A member's monthly values, and the table of 31 days a month in which its days are made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DAYS = np.arange(31)


@dataclass(frozen=True)
class MonthlyWeather:
    """Means, as [month, site]."""

    months: NDArray
    pr: NDArray  # mm/day
    tas: NDArray | None = None  # K
    range: NDArray | None = None  # of tasmax - tasmin

    def during(self, rows: slice | NDArray) -> "MonthlyWeather":
        pr, tas, extent = (None if part is None else part[rows] for part in (self.pr, self.tas, self.range))
        assert pr is not None
        return MonthlyWeather(self.months[rows], pr, tas, extent)


def in_month(lengths: NDArray) -> NDArray:
    """[month, 31]: which of the table's days exist."""
    return lengths[:, None] > DAYS


def table_of(values: NDArray, starts: NDArray, of_site: NDArray | None = None) -> NDArray:
    """[month, 31, site], from [day, column] values: the 31 rows from each start."""
    table = values.take(starts[:, None] + DAYS, axis=0, mode="clip")
    return table if of_site is None else at_sites(table, of_site)


def at_sites(values: NDArray, of_site: NDArray) -> NDArray:
    """[..., column] to [..., site]. Most records are at the sites themselves, and need no copy."""
    return values if np.array_equal(of_site, np.arange(values.shape[-1])) else values.take(of_site, axis=-1)
