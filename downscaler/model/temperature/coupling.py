"""How a month's temperature follows its precipitation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, in_cycles
from downscaler.stats.cycles import SEASON, spread_cycle
from downscaler.stats.groups import monthly_mean

_RIDGE = 5.0  # months; the drivers have about unit variance, and a site's follows its region's closely
_LEAST_SPREAD = 0.05  # (mm/day)^(1/3), so that a shower in a desert is not a hundred standard deviations


@dataclass(frozen=True)
class Wetness:
    """q = (pr^⅓ - normal[m]) / spread[m] in calendar month m. A missing month has zero."""

    normal: Annotated[Array, Dims("calendar_month", "site", units="(mm/day)^(1/3)")]
    spread: Annotated[Array, Dims("calendar_month", "site", units="(mm/day)^(1/3)")]

    @classmethod
    def fit(cls, pr: NDArray, months: NDArray) -> "Wetness":
        normal = np.nan_to_num(monthly_mean(np.cbrt(pr), months))
        spread = spread_cycle(np.cbrt(pr) - normal[calendar_month(months)], months) + _LEAST_SPREAD
        return cls(normal.astype(np.float32), spread.astype(np.float32))

    def of(self, pr: NDArray, months: NDArray) -> NDArray:
        """Both are [month, site]."""
        table, calendar = in_cycles(np.cbrt(pr, dtype=np.float32), months)
        table -= self.normal[calendar]
        table /= self.spread[calendar]
        table[np.isnan(table)] = 0
        return table.reshape(pr.shape)


def fit_slopes(anomalies: NDArray, drivers: Sequence[NDArray], months: NDArray) -> NDArray:
    """[driver, 12, series]: β of a = Σ β[m] d, by ridge regression, where β is a constant plus one yearly harmonic.

    The anomalies a and each driver d are [month, series].
    """
    season = SEASON[calendar_month(months)]
    terms, pairs = season.shape[1], (season[:, :, None] * season[:, None]).reshape(len(season), -1)
    gram = np.block([[((one * other).T @ pairs).reshape(-1, terms, terms) for other in drivers] for one in drivers])
    products = np.hstack([(driver * anomalies).T @ season for driver in drivers])
    found = np.linalg.solve(gram + _RIDGE * np.eye(gram.shape[1]), products[..., None])
    return (SEASON @ found.reshape(-1, len(drivers), terms).transpose(1, 2, 0)).astype(np.float32)


def coupled(slopes: NDArray, drivers: Sequence[NDArray], months: NDArray) -> NDArray:
    """[month, series]: Σ β[m] d."""
    total = np.zeros(drivers[0].shape, dtype=np.float32)
    table, calendar = in_cycles(total, months)
    for of_driver, driver in zip(slopes, drivers, strict=True):
        table += of_driver[calendar] * driver.reshape(table.shape)
    return total
