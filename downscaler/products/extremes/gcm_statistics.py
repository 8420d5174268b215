"""The driving runs' own precipitation over the basin, to set beside the downscaled."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.quantities import (
    DRY_WATER_YEAR,
    MEAN_PRECIPITATION,
    WETTEST_MONTH,
    Quantity,
    YearlyExtreme,
)
from downscaler.products.extremes.tails import RETURN_PERIODS
from downscaler.products.extremes.years import YearTable, rows_of
from downscaler.stats.l_moments import LMoments


def gcm_statistics(design: EnsembleDesign, runs: Sequence[tuple[NDArray, NDArray]]) -> dict[Quantity, NDArray]:
    """Monthly means and return levels, [model, period, k], from each run's months and its mm/day in them."""
    tables = [YearTable.of(values[:, None], months) for months, values in runs]
    water_years = [table.water_years(design.extremes.water_year_start) for table in tables]
    means, wet, dry = [], [], []
    for model in design.model_weights:
        for period in range(len(design.periods)):
            rows = {
                run: rows_of(design.periods_of(run)[period], tables[run].first_year) for run in design.runs_of(model)
            }
            rates = np.concatenate([tables[run].rate[years, :, 0] for run, years in rows.items()])
            totals = np.concatenate([water_years[run][years, 0] for run, years in rows.items()])
            means.append(rates.mean(axis=0))
            wet.append(_return_levels(rates.max(axis=1), WETTEST_MONTH))
            dry.append(_return_levels(totals, DRY_WATER_YEAR))
    shape = len(design.model_weights), len(design.periods), -1
    return {
        MEAN_PRECIPITATION: np.reshape(means, shape),
        WETTEST_MONTH.level: np.reshape(wet, shape),
        DRY_WATER_YEAR.level: np.reshape(dry, shape),
    }


def _return_levels(yearly: NDArray, extreme: YearlyExtreme) -> NDArray:
    fitted = extreme.distribution.of_moments(LMoments.of_sample(extreme.sign * yearly))
    return np.maximum(extreme.sign * fitted.level(RETURN_PERIODS), 0)
