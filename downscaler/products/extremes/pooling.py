"""From the statistics of blocks of draws to figures for each model, and pooled by the models' weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import Estimate, PeriodStatistics
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.evidence import Evidence
from downscaler.products.extremes.quantities import Quantity, YearlyExtreme
from downscaler.products.extremes.tails import RETURN_PERIODS, TODAYS_PERIODS, Levels, Tail, return_period_of

Variables = dict[str, xr.Variable]
BlocksOfRun = Callable[[int], Sequence[PeriodStatistics]]


def pool(design: EnsembleDesign, blocks_of_run: BlocksOfRun) -> xr.Dataset:
    """The extremes of one set of series, along `series`: a band of the sites, or the regions."""
    models = Models.of(design, blocks_of_run)
    variables = models.amount(quantities.MEAN_PRECIPITATION)
    variables |= models.change(quantities.MEAN_PRECIPITATION, quantities.MONTHLY_CHANGE)
    variables |= models.change(quantities.SEASON_TOTAL, quantities.SEASONAL_CHANGE)
    for quantity in (*quantities.event_probabilities(design.extremes.events), quantities.DROUGHT_PROBABILITY):
        variables |= models.probability(quantity) | models.probability_error(quantity)
    variables |= models.probability(quantities.SHARE_OF_MONTHS, with_models=False) | _droughts(models)
    for extreme in quantities.YEARLY_EXTREMES:
        variables |= models.return_levels(extreme)
    return xr.Dataset(variables)


@dataclass(frozen=True)
class Models:
    """Each model's statistics. The methods give a quantity's variables: pooled, by model, and with an interval."""

    statistics: list[PeriodStatistics]
    evidences: list[Evidence]
    weights: NDArray

    @classmethod
    def of(cls, design: EnsembleDesign, blocks_of_run: BlocksOfRun) -> "Models":
        """`blocks_of_run` is called once for each run, and only one run's blocks are in memory at a time."""
        statistics = []
        for model in design.model_weights:
            runs = [PeriodStatistics.of_run(blocks_of_run(run), design.new_weather) for run in design.runs_of(model)]
            statistics.append(PeriodStatistics.of_model(runs))
        evidences = [design.evidence(number, model.draws, model.memory) for number, model in enumerate(statistics)]
        return cls(statistics, evidences, design.weights)

    @property
    def evidence(self) -> Evidence:
        return Evidence.pooled(self.evidences, self.weights)

    def pooled(self, quantity: Quantity) -> Estimate:
        return Estimate.weighted([model.estimates[quantity.name] for model in self.statistics], self.weights)

    def by_model(self, quantity: Quantity) -> NDArray:
        return np.array([model.estimates[quantity.name].mean for model in self.statistics])

    def amount(self, quantity: Quantity, most: float = np.inf) -> Variables:
        pooled = self.pooled(quantity)
        bounds = np.minimum(self.evidence.mean_bounds(quantity, pooled), most)
        return with_range(quantity, pooled.mean, self.by_model(quantity)) | with_bounds(quantity, bounds)

    def change(self, amount: Quantity, quantity: Quantity) -> Variables:
        lower, change, upper = self.evidence.change(amount, self.pooled(amount))
        return labelled(quantity, change) | with_bounds(quantity, (lower, upper))

    def probability(self, quantity: Quantity, *, with_models: bool = True) -> Variables:
        pooled, evidence = self.pooled(quantity), self.evidence
        bounds = with_bounds(quantity, evidence.probability_bounds(quantity, pooled.mean, evidence.trials(pooled)))
        if not with_models:
            return labelled(quantity, pooled.mean) | bounds
        return with_range(quantity, pooled.mean, self.by_model(quantity)) | bounds

    def probability_error(self, quantity: Quantity) -> Variables:
        error = self.evidence.probability_error(quantity, self.pooled(quantity))
        return labelled(quantity.variant("error", "sampling error"), error)

    def return_levels(self, extreme: YearlyExtreme) -> Variables:
        """The levels, and how often the reference period's levels come in each period."""
        name, alone = extreme.level.name, np.ones(1)
        tails = [
            Tail.of(extreme, model.moments[name], model.estimates[name], evidence)
            for model, evidence in zip(self.statistics, self.evidences, strict=True)
        ]
        mixture, each = Levels.of(tails, self.weights), [Levels.of([tail], alone, RETURN_PERIODS) for tail in tails]
        lower, level, upper = _unsigned(mixture.with_bounds(), extreme)
        each_lower, each_level, each_upper = _unsigned(np.stack([own.with_bounds() for own in each], axis=1), extreme)
        variables = with_range(extreme.level, level, each_level) | with_bounds(extreme.level, (lower, upper))
        for quantity, bound in zip(extreme.level.bounds, (each_lower, each_upper), strict=True):
            variables |= labelled(quantity.variant("by_model", "by model"), bound)

        periods = return_period_of(tails, self.weights, mixture.today)
        each_periods = np.array([return_period_of([own.tail], alone, own.today) for own in each])
        shortest, longest = mixture.return_period_bounds()
        shortest[0] = longest[0] = TODAYS_PERIODS[:, None]  # by definition
        bounds = np.minimum(shortest, periods), np.maximum(longest, periods)
        future = extreme.future_period
        return variables | with_range(future, periods, each_periods) | with_bounds(future, bounds)


def _droughts(models: Models) -> Variables:
    """Months in drought, and their sum of -SPI, over the number of droughts. NaN where none began."""
    totals = {
        quantities.DROUGHT_DURATION: quantities.DROUGHT_PROBABILITY,
        quantities.DROUGHT_SEVERITY: quantities.DROUGHT_DEFICIT,
    }
    variables: Variables = {}
    for quantity, total in totals.items():
        pooled = _ratio(models.pooled(total).mean, models.pooled(quantities.DROUGHT_ONSETS).mean)
        by_model = _ratio(models.by_model(total), models.by_model(quantities.DROUGHT_ONSETS))
        variables |= with_range(quantity, pooled, by_model)
    return variables


def _unsigned(levels: NDArray, extreme: YearlyExtreme) -> NDArray:
    """Lower bound, level and upper bound as precipitation. Negating a lower tail swaps its bounds."""
    return np.maximum(levels if extreme.sign > 0 else -levels[::-1], 0)


def _ratio(total: NDArray, count: NDArray) -> NDArray:
    return total / np.where(count > 0, count, np.nan)


def with_range(quantity: Quantity, pooled: NDArray, by_model: NDArray) -> Variables:
    return (
        labelled(quantity, pooled)
        | labelled(quantity.variant("by_model", "by model"), by_model)
        | labelled(quantity.variant("min", "lowest model"), np.fmin.reduce(by_model))
        | labelled(quantity.variant("max", "highest model"), np.fmax.reduce(by_model))
    )


def with_bounds(quantity: Quantity, bounds: NDArray | tuple[NDArray, NDArray]) -> Variables:
    lower, upper = quantity.bounds
    return labelled(lower, bounds[0]) | labelled(upper, bounds[1])


def labelled(quantity: Quantity, values: NDArray) -> Variables:
    """From [period, k, series] or [model, period, k, series]."""
    dims = ("model", "period", quantity.dim or "k", "series")[-values.ndim :]
    variable = xr.Variable(dims, values.astype(np.float32), quantity.attrs)
    return {quantity.name: variable if quantity.dim else variable.squeeze("k")}
