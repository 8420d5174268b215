"""From the members' yearly indices to figures by period, with 90% intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import special

from downscaler import job
from downscaler.core.randomness import stream
from downscaler.products.daily.indices import INDICES, SNOW_SHARE, WETTEST, Yearly, total_of
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.pooling import Variables, labelled, return_level_variables, with_range
from downscaler.products.extremes.quantities import Quantity, YearlyExtreme
from downscaler.products.extremes.tails import Tail
from downscaler.products.extremes.thresholds import passes
from downscaler.stats.gev import Gev

_TAIL = 0.05  # on each side of an interval
_EXTREMES = {
    index.name: YearlyExtreme(
        Quantity(f"{index.name}_return_level", f"return level of {index.long_name}", "mm", "return_period"),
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


@dataclass(frozen=True)
class _Mean:
    """Of one model. Each is [period, series]."""

    mean: NDArray
    variance: NDArray  # of that mean
    years: NDArray  # that have a value, in all runs

    @classmethod
    def of(cls, runs: Sequence[Sequence[NDArray]]) -> "_Mean":
        """By run and period, [draw, year, series]. A run's draws share their months, so the years are the units."""
        parts = []
        for of_runs in zip(*runs, strict=True):
            yearly = np.ma.concatenate([np.ma.masked_invalid(values).mean(axis=0) for values in of_runs])
            count = yearly.count(axis=0)
            variance = yearly.var(axis=0) / np.maximum(count - 1, 1)
            parts.append((yearly.mean(axis=0).filled(np.nan), variance.filled(np.nan), count))
        return cls(*np.moveaxis(np.array(parts, dtype=float), 1, 0))


def pool_indices(
    design: EnsembleDesign, events: Sequence[job.DayEvent], thresholds: Yearly, draws_of: Callable[[int], Draws]
) -> xr.Dataset:
    """For one set of series, along `series`. `thresholds` are [series] by event, and `draws_of` takes a run."""
    means: dict[Quantity, list[_Mean]] = {}
    tails: dict[str, list[list[Tail]]] = {name: [] for name in _EXTREMES}
    for model in design.model_weights:
        runs = [draws_of(run) for run in design.runs_of(model)]
        for index in (index for index in INDICES if index.name in runs[0][0][0]):
            means.setdefault(index, []).append(_Mean.of(_stacked(runs, index.name)))
        for event in events:
            totals, threshold, above = _stacked(runs, total_of(event)), thresholds[event.name], event.above is not None
            happens = [[1.0 * passes(total, threshold, above=above) for total in run] for run in totals]
            means.setdefault(_probability_of(event), []).append(_Mean.of(happens))
        for name, of_models in tails.items():
            by_period = enumerate(zip(*_stacked(runs, name), strict=True))
            of_models.append([Tail.fit(values, stream(model, period)) for period, values in by_period])
    variables: Variables = {}
    for quantity, of_models_ in means.items():
        variables |= _pooled(quantity, of_models_, design.weights)
    for name, extreme in _EXTREMES.items():
        variables |= return_level_variables(extreme, tails[name], design.weights)
    for event in events:
        attrs = {"long_name": f"threshold of {event.name}", "units": "mm"}
        variables[f"threshold_{event.name}"] = xr.Variable("series", thresholds[event.name].astype(np.float32), attrs)
    return xr.Dataset(variables)


def _stacked(runs: Sequence[Draws], name: str) -> list[list[NDArray]]:
    """By run and period, [draw, year, series]."""
    return [[np.array([draw[name] for draw in period]) for period in zip(*run, strict=True)] for run in runs]


def _pooled(quantity: Quantity, models: Sequence[_Mean], weights: NDArray) -> Variables:
    """Σ w mean, with the variance Σ w² variance. The interval holds the models fixed: their differences are the range.

    A mean's interval is Student's. A probability p gets that of Clopper and Pearson for the effective number of years,
    p (1 - p) / variance, or the years themselves if it was never or always seen (Korn and Graubard 1998, Survey
    Methodology 24, 193-201).
    """
    by_model = np.array([model.mean for model in models])
    mean, variance = np.tensordot(weights, by_model, 1), np.tensordot(weights**2, [m.variance for m in models], 1)
    years = 1 / np.tensordot(weights**2, [1 / np.maximum(model.years, 1) for model in models], 1)
    student = special.stdtrit(np.maximum(years - 1, 1), 1 - _TAIL)
    if quantity in INDICES:
        reach = student * np.sqrt(variance)
        lower, upper = np.maximum(mean - reach, 0), np.minimum(mean + reach, 1 if quantity == SNOW_SHARE else np.inf)
    else:
        mean = mean.clip(0, 1)
        effective = np.divide(mean * (1 - mean), variance, out=years.copy(), where=variance > 1e-12)
        effective *= (special.ndtri(1 - _TAIL) / student) ** 2
        seen, unseen = effective * mean, effective * (1 - mean)
        lower = np.nan_to_num(special.betaincinv(seen, unseen + 1, _TAIL), nan=0)
        upper = np.nan_to_num(special.betaincinv(seen + 1, unseen, 1 - _TAIL), nan=1)
    variables = with_range(quantity, mean[:, None], by_model[:, :, None])
    for side, bound in (("lower", lower), ("upper", upper)):
        variables |= labelled(quantity.variant(side, f"{side} end of the 90% interval"), bound[:, None])
    return variables


def _probability_of(event: job.DayEvent) -> Quantity:
    level = f"{event.level.mm:g} mm" if event.level.percentile is None else f"percentile {event.level.percentile:g}"
    months = f", ending in months {', '.join(map(str, event.months))}" if event.months else ""
    words = f"a {event.days}-day total {'above' if event.above else 'below'} {level}{months}"
    return Quantity(f"p_{event.name}", f"yearly probability: {words}", "1")
