"""`evaluate --perfect-model`: take a GCM run for reality, and test the job's method on it."""

from typing import Unpack

import numpy as np

from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION
from downscaler.core.words import suggest
from downscaler.grids.amounts import TargetAmount
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import target_weights
from downscaler.inputs.catalog.runs import Run
from downscaler.inputs.credits import is_generated
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.workflow.commands.evaluate import Evaluated
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.gcm_runs import IncompleteError, RunReader
from downscaler.workflow.reading.observed import read_target_data
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.holding_out import hindcast_members
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.perfect_model import NAME, PerfectModelTest
from downscaler.workflow.stages.training import Fit


def perfect_model(job: JobLike, model: str, **options: Unpack[Options]) -> Evaluated:
    """Downscale the model's first run from twice its grid spacing to its own grid; publishes `perfect-model/`."""
    with opened(job, NAME, **options) as (job, workplace):
        workplace.results.require_writable([NAME])
        candidates = find_candidates(job)
        first = candidates.selection.first_runs
        if model not in first:
            raise InputError(f"{candidates.gcms.catalog}: '{model}' is no usable model. {suggest(model, first)}")
        run = first[model]
        truth, step = _own_record(run, read_target_data(job, workplace).record.sites.extent)
        grid = CoarseGrid(truth.sites.extent, max(job.reanalysis.resolution, float(np.ceil(2 * step))))
        reader = RunReader.of(job, run, grid, TargetAmount.of(truth, grid), candidates.signatures)
        try:
            fields = reader.read(workplace)
        except IncompleteError as error:
            raise InputError(f"{run} {error}.") from None
        stage = PerfectModelTest(
            run=str(run),
            truth=Input.of(truth.during(np.isin(truth.months, fields.pr.months))),
            fields=Input.of(fields),
            generated=is_generated(truth.credits),
            predictors=reader.predictors,
            coarse_grid=grid,
            cell_weights=target_weights(truth.sites, grid, reader.regridder),
            fit=Fit.of(job),
            fitted=job.periods.fitted,
            horizons=job.horizons,
            members=hindcast_members(job),
            seed=job.ensemble.seed,
        )
        return Evaluated(workplace.results.location(NAME).url, ensure(stage, workplace).folder.read_json("skill.json"))


def _own_record(run: Run, extent: Extent) -> tuple[Record, float]:
    """The run's precipitation on its own cells in and around the basin, and their size in degrees."""
    fields = [read_field(files[PRECIPITATION], Request(PRECIPITATION, box=extent)) for files in run.files.values()]
    grid = Sites.of_grid(fields[-1]["lat"].values, fields[-1]["lon"].values)
    if not grid.is_rectilinear or any(field.shape[1:] != grid.shape for field in fields):
        raise InputError(f"{run}: the perfect-model test needs one rectilinear grid throughout. Choose another model.")
    step = max(np.diff(edges).max() for edges in grid.edges)
    sites = grid.subset(extent.widened(step).holds(grid.lat, grid.lon))
    months, rows = np.unique(np.concatenate([field["time"] for field in fields[::-1]]), return_index=True)
    values = sites.from_frame(np.concatenate([field.values for field in fields[::-1]]))[rows]
    return Record(months, values, sites, fields[-1].attrs["credits"]), float(step)
