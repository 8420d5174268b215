"""From the members' yearly indices to figures by period, with 90% intervals."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.products.daily.indices import INDICES, SNOW_SHARE, WETTEST, Yearly, total_of
from downscaler.products.extremes.blocks import Estimate, PeriodStatistics
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.events import passes
from downscaler.products.extremes.memory import Memory
from downscaler.products.extremes.pooling import Models, Variables
from downscaler.products.extremes.quantities import Quantity, YearlyExtreme
from downscaler.stats.gev import Gev
from downscaler.stats.l_moments import moments_of_ordered

_EXTREMES = {
    index.name: YearlyExtreme(
        Quantity(f"{index.name}_return_level", f"return level of {index.long_name}", "mm", "return_period", months=1),
        Quantity(
            f"{index.name}_future_return_period",
            f"return period of today's level of {index.long_name}",
            "common_year",
            "todays_return_period",
        ),
        Gev,
        sign=1,
    )
    for index in WETTEST.values()
}
Draws = Sequence[Sequence[Yearly]]  # of one run: by draw, then by period


def pool_indices(
    design: EnsembleDesign, events: Sequence[job.DayEvent], thresholds: Yearly, draws_of: Callable[[int], Draws]
) -> xr.Dataset:
    """For one set of series, along `series`. `thresholds` are [series] by event, and `draws_of` takes a run."""
    models = Models.of(design, lambda run: [_statistics(draws_of(run), events, thresholds)])
    variables: Variables = {}
    for index in (index for index in INDICES if index.name in models.statistics[0].estimates):
        variables |= models.amount(index, most=1 if index == SNOW_SHARE else np.inf)
    for extreme in _EXTREMES.values():
        variables |= models.return_levels(extreme)
    for event in events:
        variables |= models.probability(_probability_of(event))
        attrs = {"long_name": f"threshold of {event.name}", "units": "mm"}
        variables[f"threshold_{event.name}"] = xr.Variable("series", thresholds[event.name].astype(np.float32), attrs)
    return xr.Dataset(variables)


def _statistics(draws: Draws, events: Sequence[job.DayEvent], thresholds: Yearly) -> PeriodStatistics:
    def stacked(name: str) -> list[NDArray]:
        """By period, [draw, year, series]."""
        return [np.array([draw[name] for draw in period]) for period in zip(*draws, strict=True)]

    estimates = {index.name: Estimate.of_draws(stacked(index.name)) for index in INDICES if index.name in draws[0][0]}
    for event in events:
        above, threshold = event.above is not None, thresholds[event.name]
        happens = [1.0 * passes(totals, threshold, above=above) for totals in stacked(total_of(event))]
        estimates[_probability_of(event).name] = Estimate.of_draws(happens)
    moments = {}
    for name, extreme in _EXTREMES.items():
        of_periods = [moments_of_ordered(np.sort(values.swapaxes(1, 2))).mean(axis=1) for values in stacked(name)]
        moments[extreme.level.name], estimates[extreme.level.name] = np.stack(of_periods, axis=1), estimates[name]
    return PeriodStatistics(len(draws), estimates, moments, Memory.none(len(draws[0])))


def _probability_of(event: job.DayEvent) -> Quantity:
    level = f"{event.level.mm:g} mm" if event.level.percentile is None else f"percentile {event.level.percentile:g}"
    months = f", ending in months {', '.join(map(str, event.months))}" if event.months else ""
    words = f"a {event.days}-day total {'above' if event.above else 'below'} {level}{months}"
    is_absolute = event.level.percentile is None
    return Quantity(f"p_{event.name}", f"yearly probability: {words}", "1", months=1, is_absolute=is_absolute)
