"""The perfect-model test: train on a GCM's own history, and check against its own future.

Observations cannot say whether a fitted relation survives warming. A GCM, taken for reality, can.
"""

import uuid
from typing import Any, Unpack

import numpy as np

from downscaler.core.calendars import Years, within
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.randomness import stream
from downscaler.core.sites import Sites
from downscaler.core.tasks import Tasks
from downscaler.core.words import suggest
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.catalog.runs import Run
from downscaler.inputs.credits import is_generated
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.model.change import fit_adjustment
from downscaler.model.observations import Observations
from downscaler.model.predictors.feature_set import ObservedPredictor
from downscaler.model.trained import Model
from downscaler.stats import scores
from downscaler.stats.groups import seasonal_mean
from downscaler.stores.folder import without_nan
from downscaler.workflow.commands.evaluate import Evaluated, hindcast_members
from downscaler.workflow.fingerprints import fingerprint
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.gcm_runs import IncompleteError, RunReader, normals_of
from downscaler.workflow.session import JobLike, Options, Session, open_session

NAME = "perfect-model"


def perfect_model(job: JobLike, model: str, **options: Unpack[Options]) -> Evaluated:
    """Downscale the model's first run from twice its grid spacing to its own grid; publishes `perfect-model/`."""
    with open_session(job, NAME, **options) as session:
        session.results.require_writable([NAME])
        candidates = find_candidates(session.job)
        first = candidates.selection.first_runs
        if model not in first:
            raise InputError(f"{candidates.gcms.catalog}: '{model}' is no usable model. {suggest(model, first)}")
        with session.lock(NAME), session.progress.stage("Perfect-model test"):
            try:
                skill = without_nan(_test(session, first[model], candidates.signatures))
            except IncompleteError as error:
                raise InputError(f"{first[model]} {error}.") from None
            folder = session.results.begin(NAME)
            folder.write_json("skill.json", skill)
            session.results.publish(NAME, folder, fingerprint(skill), {})
        return Evaluated(session.results.location(NAME).url, skill)


def _own_record(run: Run, extent: Extent) -> tuple[Record, float]:
    """The run's precipitation on its own cells in and around the basin, and their size in degrees."""
    fields = [read_field(files["pr"], Request("pr", box=extent)) for files in run.files.values()]
    grid = Sites.of_grid(fields[-1]["lat"].values, fields[-1]["lon"].values)
    if not grid.is_rectilinear or any(field.shape[1:] != grid.shape for field in fields):
        raise InputError(f"{run}: the perfect-model test needs one rectilinear grid throughout. Choose another model.")
    step = max(np.diff(edges).max() for edges in grid.edges)
    sites = grid.subset(extent.widened(step).holds(grid.lat, grid.lon))
    months, rows = np.unique(np.concatenate([field["time"] for field in fields[::-1]]), return_index=True)
    values = sites.from_frame(np.concatenate([field.values for field in fields[::-1]]))[rows]
    return Record(months, values, sites, fields[-1].attrs["credits"]), float(step)


def _test(session: Session, run: Run, signatures: dict[str, str]) -> dict[str, Any]:
    job = session.job
    truth, step = _own_record(run, session.target.sites.extent)
    coarse_grid = CoarseGrid(truth.sites.extent, max(job.reanalysis.resolution, float(np.ceil(2 * step))))
    fields = RunReader(job, normals_of(truth), coarse_grid, session.regridder, session.cache, signatures).read(run)
    truth, reference = truth.during(np.isin(truth.months, fields.pr.months)), fields.reference
    dynamic = [predictor for predictor in job.predictors if not predictor.static]
    observations = Observations(truth, tuple(map(ObservedPredictor, dynamic, fields.predictors)), {}, coarse_grid)
    years = np.union1d(np.arange(reference[0], reference[1] + 1), job.periods.fitted)
    model = session.workers.compute(
        Model.fit(
            observations,
            years,
            reference=reference,
            method=job.method,
            change=job.change,
            tasks=Tasks("fit", uuid.uuid4().hex),
        )
    )
    features = model.features.of_gcm(fields.predictors, reference, stream(NAME))
    adjustment = fit_adjustment(model, features, fields.pr.values[:, model.cells[0]], reference)
    sampler = adjustment.sampler(model, features)
    members = np.sort([sampler.draw((job.ensemble.seed, NAME, n)) for n in range(hindcast_members(job))], axis=0)
    mean = members.mean(axis=0)

    def change(values: np.ndarray, years: Years) -> np.ndarray:
        later, today = (
            seasonal_mean(values[within(truth.months, y)], truth.months[within(truth.months, y)])
            for y in (years, reference)
        )
        return later / np.maximum(today, 1e-3)

    def scored(years: Years) -> dict[str, float]:
        rows = within(truth.months, years)
        own = truth.values[rows]
        return {
            "r2": float(1 - np.mean((mean[rows] - own) ** 2) / own.var()),
            "crps": float(scores.crps(members[:, rows], own).mean()),
            "coverage_90": float(scores.covered(members[:, rows], own).mean()),
            "relative_bias": float(mean[rows].mean() / own.mean() - 1),
            "largest_change_error": float(np.abs(change(mean, years) - change(truth.values, years)).max()),
        }

    return {
        "run": str(run),
        "resolution": coarse_grid.resolution,
        "sites": len(truth.sites),
        "periods": {"{}-{}".format(*years): scored(years) for years in (reference, *job.horizons)},
        "generated": is_generated(truth.credits),
    }
