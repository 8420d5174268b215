"""Pooling the tallies of all blocks into extremes.zarr."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import FitError
from downscaler.products.extremes.dataset import effective_years, extremes_dataset
from downscaler.products.extremes.own_change import own_statistics
from downscaler.products.extremes.pooling import pool
from downscaler.products.extremes.tally import Tally
from downscaler.stores.cache import recall
from downscaler.workflow.projecting.drawing import Block, Drawn
from downscaler.workflow.projecting.preparing import RunSeries
from downscaler.workflow.projecting.projection import Projection
from downscaler.workflow.session import Session


def _pool(projection: Projection, years: NDArray, number: int) -> xr.Dataset:
    def tallies(run: int) -> list[Tally]:
        keys = [projection.tally_key(run, draws) for draws in projection.draw_ranges()]
        found = [recall(projection.work, f"{key}/{number}", Tally) for key in keys]
        for key, tally in zip(keys, found, strict=True):
            if tally is None:
                (projection.work / key).clear()
                raise FitError(f"{projection.work.url}/{key} was damaged and has been removed. Run the job again.")
        return [tally for tally in found if tally]

    weights = projection.layout.model_weights
    models = (
        (name, [tallies(n) for n, run in enumerate(projection.runs) if run.source_id == name]) for name in weights
    )
    return pool(models, np.array(list(weights.values())), years)


def pool_extremes(
    session: Session, projection: Projection, series: list[RunSeries], blocks: list[Block], drawn: list[Drawn]
) -> xr.Dataset:
    layout, job = projection.layout, session.job
    of_model = np.array([[run.source_id == name for run in layout.runs] for name in layout.model_weights])
    lengths = [[last - first + 1 for first, last in projection.periods(run)] for run in range(len(layout.runs))]
    independent, weights = of_model @ np.array(lengths), np.array(list(layout.model_weights.values()))
    of_run: NDArray = weights / of_model.sum(axis=1) @ of_model
    shares = [of_run[block.run] * len(block.draws) / layout.draws for block in blocks]
    yearly = {name: np.tensordot(shares, [part.yearly[name] for part in drawn], 1) for name in drawn[0].yearly}
    references = {run.reference for run in layout.runs}
    periods = [references.pop() if len(references) == 1 else job.periods.present, *job.horizons]
    own = [
        own_statistics(
            [(series[n].months, series[n].own_pr, projection.periods(n)) for n in np.flatnonzero(runs)],
            job.extremes.water_year_start,
        )
        for runs in of_model
    ]
    with session.progress.stage("Pooling extremes"):
        of_slice = partial(_pool, projection, effective_years(independent, weights))
        parts: Iterable[xr.Dataset] = session.workers.map("extremes")(of_slice, range(len(projection.place_slices)))
        pooled = xr.concat(parts, "place")
        return extremes_dataset(
            layout,
            pooled,
            projection.thresholds,
            job.extremes,
            periods=periods,
            independent_years=independent,
            yearly=yearly,
            own=own,
        )
