"""Pooling the statistics of all blocks into extremes.zarr."""

from functools import partial

import xarray as xr

from downscaler.core.errors import FitError
from downscaler.products.extremes.blocks import PeriodStatistics
from downscaler.products.extremes.dataset import extremes_dataset
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.pooling import pool, site_slices
from downscaler.stores.cache import recall
from downscaler.workflow.projecting.drawing import Block, Drawn
from downscaler.workflow.projecting.preparing import RunSeries
from downscaler.workflow.projecting.projection import Projection
from downscaler.workflow.session import Session


def _pool(projection: Projection, design: EnsembleDesign, part: int | str) -> xr.Dataset:
    def read(key: str) -> PeriodStatistics:
        statistics = recall(projection.work, f"{key}/{part}", PeriodStatistics)
        if statistics is None:
            (projection.work / key).clear()
            raise FitError(f"{projection.work.url}/{key} was damaged and has been removed. Run the job again.")
        return statistics

    return pool(design, lambda run: [read(projection.tally_key(run, draws)) for draws in projection.draw_ranges()])


def pool_extremes(
    session: Session, projection: Projection, series: list[RunSeries], blocks: list[Block], drawn: list[Drawn]
) -> xr.Dataset:
    layout, job = projection.layout, session.job
    design = EnsembleDesign(
        source_ids=tuple(run.source_id for run in layout.runs),
        references=tuple(run.reference for run in layout.runs),
        model_weights=layout.model_weights,
        present=job.periods.present,
        horizons=tuple(job.horizons),
        years=layout.years,
        extremes=job.extremes,
    )
    yearly = [
        [part.yearly for block, part in zip(blocks, drawn, strict=True) if block.run == run]
        for run in range(len(layout.runs))
    ]
    with session.progress.stage("Pooling extremes"):
        parts = [*range(len(site_slices(len(layout.sites)))), "regions"]
        *at_sites, in_regions = session.workers.map("extremes")(partial(_pool, projection, design), parts)
        return extremes_dataset(
            design,
            layout.sites,
            layout.regions,
            projection.thresholds,
            at_sites=at_sites,
            in_regions=in_regions,
            yearly=yearly,
            gcm=[(run.months, run.own_pr) for run in series],
        )
