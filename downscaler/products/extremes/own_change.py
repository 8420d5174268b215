"""The driving runs' own precipitation over the basin, to set beside the downscaled."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.calendars import Years
from downscaler.core.regions import Regions
from downscaler.products.extremes.tails import RETURN_PERIODS
from downscaler.products.extremes.years import YearTable
from downscaler.stats.gev import GeneralisedNormal, Gev, weighted_moments

_ONE_PLACE = Regions(("basin",), ("basin",), sparse.csr_array([[1.0]]), np.ones(1))


def own_statistics(
    runs: Sequence[tuple[NDArray, NDArray, list[Years]]], water_year_start: int
) -> tuple[NDArray, NDArray, NDArray]:
    """For one model's runs, each as months, values and periods.

    Returns the monthly means [period, 12] and the wet and dry return levels [period, return period].
    """
    rates, totals = [], []
    for months, values, periods in runs:
        table = YearTable.of(values[:, None].astype(np.float32), months, _ONE_PLACE)
        spans = [slice(first - table.first_year, last - table.first_year + 1) for first, last in periods]
        rates.append([table.rate[span, :, 0] for span in spans])
        totals.append([table.water_years(water_year_start)[span, 0] for span in spans])

    def levels(sample: NDArray, kind: type[Gev | GeneralisedNormal]) -> NDArray:
        moments = weighted_moments(sample[np.isfinite(sample)][None])[0]
        return kind.of_moments(moments).level(RETURN_PERIODS)

    rate, total = ([np.concatenate(period) for period in zip(*part, strict=True)] for part in (rates, totals))
    return (
        np.array([years.mean(axis=0) for years in rate]),
        np.array([levels(years.max(axis=1), Gev) for years in rate]),
        np.maximum([-levels(-years, GeneralisedNormal) for years in total], 0),
    )
