"""From the statistics of blocks of draws to figures for each model, and pooled by the models' weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.randomness import stream
from downscaler.products.extremes import quantities, tails
from downscaler.products.extremes.blocks import Estimate, PeriodStatistics
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.quantities import Quantity, YearlyExtreme

Variables = dict[str, xr.Variable]


def pool(design: EnsembleDesign, blocks_of_run: Callable[[int], Sequence[PeriodStatistics]]) -> xr.Dataset:
    """The extremes of one set of series, along `series`: a band of the sites, or the regions.

    `blocks_of_run` gives a run's blocks in the order of their draws. It is called once for each run,
    and only one model's blocks are in memory at a time.
    """
    models = [
        _ModelStatistics.of(name, [blocks_of_run(run) for run in design.runs_of(name)]) for name in design.model_weights
    ]
    variables = _means(models, design) | _droughts(models, design.weights)
    for extreme in quantities.YEARLY_EXTREMES:
        variables |= return_level_variables(extreme, [model.fits[extreme] for model in models], design.weights)
    return xr.Dataset(variables)


@dataclass(frozen=True)
class _ModelStatistics:
    estimates: dict[str, Estimate]  # by quantity
    fits: dict[YearlyExtreme, list[tails.Tail]]  # by period

    @classmethod
    def of(cls, name: str, runs: Sequence[Sequence[PeriodStatistics]]) -> "_ModelStatistics":
        """Runs are independent, so they divide the variance. The blocks of one run are not, and do not."""
        blocks = [block for run in runs for block in run]
        draws = np.array([block.draws for block in blocks])
        estimates = {}
        for key in blocks[0].estimates:
            mean = np.average([block.estimates[key].mean for block in blocks], axis=0, weights=draws)
            variance = np.average([block.estimates[key].variance for block in blocks], axis=0, weights=draws)
            estimates[key] = Estimate(mean.astype(np.float32), variance.astype(np.float32) / len(runs))
        fits: dict[YearlyExtreme, list[tails.Tail]] = {}
        for extreme in quantities.YEARLY_EXTREMES:
            by_run = [run[0].yearly_values[extreme.level.name] for run in runs]  # the first block has their draws
            fits[extreme] = []
            for period, of_runs in enumerate(zip(*by_run, strict=True)):
                signed = [extreme.sign * values for values in of_runs]
                fits[extreme].append(tails.Tail.fit(signed, stream(name, period), extreme.distribution))
        return cls(estimates, fits)


def _means(models: Sequence[_ModelStatistics], design: EnsembleDesign) -> Variables:
    """Σ w mean over the models, and for a probability the standard error sqrt(Σ w² variance)."""
    probabilities = [*quantities.event_probabilities(design.extremes.events), quantities.DROUGHT_PROBABILITY]
    variables: Variables = {}
    for quantity in (quantities.MEAN_PRECIPITATION, *probabilities):
        by_model = _mean_by_model(models, quantity)
        variables |= with_range(quantity, _weighted(design.weights, by_model), by_model)
    least_error = 0.5 / (design.effective_years + 1)  # that of a chance which was never counted
    for quantity in probabilities:
        variances = np.array([model.estimates[quantity.name].variance for model in models])
        error = np.sqrt(_weighted(design.weights**2, variances))
        variables |= labelled(quantity.variant("error", "sampling error"), error.clip(least_error[:, None, None]))
    return variables


def _droughts(models: Sequence[_ModelStatistics], weights: NDArray) -> Variables:
    """Months in drought, and their sum of -SPI, over the number of droughts. NaN where none began."""
    onsets = _mean_by_model(models, quantities.DROUGHT_ONSETS)
    totals = {
        quantities.DROUGHT_DURATION: _mean_by_model(models, quantities.DROUGHT_PROBABILITY),
        quantities.DROUGHT_SEVERITY: _mean_by_model(models, quantities.DROUGHT_DEFICIT),
    }
    variables: Variables = {}
    for quantity, total in totals.items():
        pooled = _ratio(_weighted(weights, total), _weighted(weights, onsets))
        variables |= with_range(quantity, pooled, _ratio(total, onsets))
    return variables


def return_level_variables(
    extreme: YearlyExtreme, by_model: Sequence[Sequence[tails.Tail]], weights: NDArray
) -> Variables:
    """The levels with their intervals, and how often the reference period's levels come in each period."""
    by_period = list(zip(*by_model, strict=True))
    of_mixture, of_models = zip(*(tails.return_levels(fits, weights) for fits in by_period), strict=True)
    # [3, period, return period, series], and the same with models before periods
    pooled, each = np.stack(of_mixture, axis=1), np.stack(of_models, axis=2)

    (lower, level, upper), (each_lower, each_level, each_upper) = _unsigned(pooled, extreme), _unsigned(each, extreme)
    variables = with_range(extreme.level, level, each_level)
    for side, bound, each_bound in (("lower", lower, each_lower), ("upper", upper, each_upper)):
        quantity = extreme.level.variant(side, f"{side} end of the 90% interval")
        variables |= labelled(quantity, bound) | labelled(quantity.variant("by_model", "by model"), each_bound)

    rows = np.isin(tails.RETURN_PERIODS, tails.TODAYS_PERIODS)
    today, each_today = pooled[1, 0][rows], each[1, :, 0][:, rows]
    periods = [tails.return_period_of(fits, weights, today) for fits in by_period]
    each_periods = [
        [tails.return_period_of([fit], np.ones(1), own_level) for fit in fits]
        for fits, own_level in zip(by_model, each_today, strict=True)
    ]
    return variables | with_range(extreme.future_period, np.array(periods), np.array(each_periods))


def _unsigned(levels: NDArray, extreme: YearlyExtreme) -> NDArray:
    """Lower bound, level and upper bound as precipitation. Negating a lower tail swaps its bounds."""
    return np.maximum(levels if extreme.sign > 0 else -levels[::-1], 0)


def _mean_by_model(models: Sequence[_ModelStatistics], quantity: Quantity) -> NDArray:
    return np.array([model.estimates[quantity.name].mean for model in models])


def _weighted(weights: NDArray, by_model: NDArray) -> NDArray:
    return np.einsum("m,m...->...", weights, by_model)


def _ratio(total: NDArray, count: NDArray) -> NDArray:
    return total / np.where(count > 0, count, np.nan)


def with_range(quantity: Quantity, pooled: NDArray, by_model: NDArray) -> Variables:
    return (
        labelled(quantity, pooled)
        | labelled(quantity.variant("by_model", "by model"), by_model)
        | labelled(quantity.variant("min", "lowest model"), np.fmin.reduce(by_model))
        | labelled(quantity.variant("max", "highest model"), np.fmax.reduce(by_model))
    )


def labelled(quantity: Quantity, values: NDArray) -> Variables:
    """From [period, k, series] or [model, period, k, series]."""
    dims = ("model", "period", quantity.dim or "k", "series")[-values.ndim :]
    variable = xr.Variable(dims, values.astype(np.float32), quantity.attrs)
    return {quantity.name: variable if quantity.dim else variable.squeeze("k")}
