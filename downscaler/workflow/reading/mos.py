"""Model output statistics: predictors from the GCMs' own history, in place of the reanalysis."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe, within
from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.grids.coarse import coarse_grid_over
from downscaler.grids.regrid import CoarseField, require_like_target
from downscaler.inputs.catalog.runs import HISTORICAL, Run
from downscaler.inputs.credits import merged
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.observations import Observations
from downscaler.model.predictors.feature_set import ObservedPredictor
from downscaler.products.extremes.weights import precipitation_weights
from downscaler.stats.groups import area_mean
from downscaler.stores.cache import Cache
from downscaler.workflow.fingerprints import signatures
from downscaler.workflow.reading.candidates import gcms_of, search
from downscaler.workflow.reading.gcm_runs import RunReader, normals_of


def mos_runs(job: Job) -> list[Run]:
    """Each model's first run; of its files, the history alone if that covers the fitted years."""
    if not job.mos:
        return []
    first = search(job).first_runs
    if job.mos not in ("mean", "bma", *first):
        raise InputError(f"mos: '{job.mos}' is no usable model. {suggest(job.mos, ['mean', 'bma', *first])}")
    runs = [run for name, run in sorted(first.items()) if job.mos in ("mean", "bma", name)]
    if job.periods.fitted[-1] > (2005 if gcms_of(job).scenario.startswith("rcp") else 2014):
        return runs
    return [replace(run, files={HISTORICAL: run.files[HISTORICAL]}) if HISTORICAL in run.files else run for run in runs]


def observations_from_gcms(
    job: Job, record: Record, static: dict[str, NDArray], regridder: str, cache: Cache
) -> Observations:
    """A GCM's months are paired with the observed ones by date, though they share only the seasons."""
    runs, coarse_grid = mos_runs(job), coarse_grid_over(record.sites, job)
    reader = RunReader(
        job, normals_of(record), coarse_grid, regridder, cache, signatures(p for run in runs for p in run.paths)
    )
    by_run = []
    for run in runs:
        fields = reader.fields(run)
        for field in fields:
            if len(missing := np.setdiff1d(record.months, field.months)):
                raise InputError(
                    f"{field.where}: `mos` needs {run} for {describe(missing)}. Shorten `periods`, or "
                    "exclude the model."
                )
        require_like_target(fields[-1], record, coarse_grid, job.periods.present)
        by_run.append([field.at(record.months) for field in fields])
    weights = np.full(len(runs), 1 / len(runs))
    if job.mos == "bma":
        sites, training = record.sites, within(record.months, job.periods.train)
        own = [
            area_mean(fields[-1].values[training][:, coarse_grid.cell_of(sites.lat, sites.lon)], sites.area)
            for fields in by_run
        ]
        weights = precipitation_weights(np.array(own), area_mean(record.values[training], sites.area))
    predictors = []
    for predictor, same in zip((p for p in job.predictors if not p.static), zip(*by_run, strict=True), strict=False):
        credits = merged(field.credits for field in same)
        blended = np.tensordot(weights, [field.values for field in same], 1)
        predictors.append(ObservedPredictor(predictor, CoarseField(record.months, blended, credits)))
    return Observations(record, tuple(predictors), static, coarse_grid)
