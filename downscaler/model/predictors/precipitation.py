"""Coarse precipitation as ratios to its normal, in cube roots. These are nearly Gaussian and alike in all seasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import monthly_mean
from downscaler.stats.linear import leading_patterns
from downscaler.stats.warp import soft_floor

_MOST_SCORES = 200


def coarse_pr_among(predictors: Sequence[job.Predictor]) -> int | None:
    """The position of the plain field of precipitation over the sites, if there is one."""
    return next((number for number, predictor in enumerate(predictors) if predictor.label in job.COARSE_PR), None)


def normal_of(roots: NDArray, months: NDArray) -> NDArray:
    """[12, cell] means, and 1 in the calendar months that there are no values for."""
    return np.nan_to_num(monthly_mean(roots, months), nan=1)


@dataclass(frozen=True)
class CoarsePrecipitation:
    """v = (pr + offset)^⅓ / normal - 1 on its encoder's cells. Series are [month, cell]."""

    position: int  # among the predictors
    offset: float  # mm/day
    normal: Annotated[Array, Dims("calendar_month", "cell", units="(mm/day)^(1/3)")]
    spread: Annotated[Array, Dims("calendar_month", "cell")]  # of v
    patterns: Annotated[Array, Dims("score", "cell")]  # its EOFs, in which it is simulated

    @classmethod
    def fit(cls, position: int, pr: NDArray, months: NDArray, offset: float) -> "CoarsePrecipitation":
        roots = np.cbrt(pr + offset)
        normal = normal_of(roots, months)
        anomalies = roots / normal[calendar_month(months)] - 1
        return cls(
            position, offset, normal, spread_cycle(anomalies, months), leading_patterns(anomalies, _MOST_SCORES)[0]
        )

    def anomalies(self, pr: NDArray, months: NDArray) -> NDArray:
        return np.cbrt(pr + self.offset) / self.normal[calendar_month(months)] - 1

    def amounts(self, anomalies: NDArray, months: NDArray) -> NDArray:
        """mm/day. It stays above zero: which sites are dry is for their margins to say."""
        normal = self.normal[calendar_month(months)]
        width = 0.5 * normal * self.spread[calendar_month(months)]
        roots = soft_floor(normal * (1 + anomalies), np.cbrt(self.offset), width)
        return np.maximum(roots * roots * roots - self.offset, 0)
