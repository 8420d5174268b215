"""The regions' probabilities year by year, and the chance of at least one event by each year."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.model.curves import WINDOW
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import YearlyProbabilities
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.evidence import Evidence
from downscaler.products.extremes.memory import Memory
from downscaler.products.extremes.years import rows_of

Runs = Sequence[Sequence[YearlyProbabilities]]  # by run, then by block


def yearly_variables(design: EnsembleDesign, runs: Runs, since: int) -> dict[str, xr.Variable]:
    """On [year, region]."""
    variables = {}
    for quantity in quantities.event_probabilities(design.extremes.events):
        attrs = quantity.attrs | {"long_name": f"{quantity.long_name}, year by year"}
        variables[f"yearly_{quantity.name}"] = _mean(design, runs, quantity.name, lambda block: block.in_regions), attrs
    for event in design.extremes.events:
        quantity = quantities.at_least_one(event, since)
        share = _mean(design, runs, quantities.probability_of(event).name, lambda block: block.so_far)
        bounds = _bounds(design, quantity, share, sum(block.draws for block in runs[0]), since)
        for each, values in zip((quantity, *quantity.bounds), (share, *bounds), strict=True):
            variables[each.name] = values, each.attrs
    dims = "year", "region"
    return {name: xr.Variable(dims, values.astype(np.float32), attrs) for name, (values, attrs) in variables.items()}


def _mean(
    design: EnsembleDesign, runs: Runs, name: str, part: Callable[[YearlyProbabilities], dict[str, NDArray]]
) -> NDArray:
    """The weighted mean over all members."""
    weights, probabilities = [], []
    for run, blocks in enumerate(runs):
        draws = sum(block.draws for block in blocks)
        for block in blocks:
            weights.append(design.weight_of(run) * block.draws / draws)
            probabilities.append(part(block)[name][rows_of(design.years, block.first_year)])
    return np.tensordot(weights, probabilities, 1)


def _bounds(design: EnsembleDesign, quantity: quantities.Quantity, share: NDArray, draws: int, since: int) -> NDArray:
    """Each series of weather is one trial. A span shorter than a window still rests on a window's fit."""
    span = np.maximum(np.arange(design.years[0], design.years[1] + 1) - since + 1, 1)[:, None]
    models = [design.evidence(model, draws, Memory.none(1)) for model in range(len(design.weights))]
    evidence = Evidence.pooled(models, design.weights)
    runs = evidence.runs
    # As two periods, of which the second is the future.
    evidence = replace(evidence, years=np.broadcast_to(runs * np.maximum(span, WINDOW), (2, *span.shape)))
    return evidence.probability_bounds(quantity, share[None], runs * evidence.new_draws, span)[:, 1]
