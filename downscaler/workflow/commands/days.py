"""Days on demand, as lazy Datasets."""

from typing import Unpack

import xarray as xr

from downscaler.core.errors import InputError
from downscaler.grids.weights import regridder_for
from downscaler.model.daily.drawn import PresentMembers
from downscaler.products.daily.on_demand import lazy_days, scenario_days
from downscaler.stores import cf
from downscaler.stores.daily import STATE
from downscaler.stores.model_files import load_model
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.observed import fitted_record, read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.day_fitting import DayFitting
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import MODEL, Training


def open_days(job: JobLike, **options: Unpack[Options]) -> xr.Dataset:
    """The days of every member of the job's published scenario, equal to daily.zarr where that has them.

    Nothing is computed until values are asked for. It needs only the output, and none of the job's inputs.
    """
    with opened(job, None, **options) as (job, workplace):
        version = workplace.published(gcms_of(job).scenario, "ensemble", "temperature")
    if STATE not in version.manifest["files"]:
        raise InputError(f"{version.folder.url}: has no days. Add `daily: {{}}` to the job, and run it.")
    return scenario_days(version.folder)


def present_days(job: JobLike, members: int = 10, **options: Unpack[Options]) -> xr.Dataset:
    """Days of the reference period's climate, with no GCM: each member is that many years of new weather.

    It trains the model if that is not up to date. Nothing more is computed until values are asked for.
    """
    with opened(job, "train", **options) as (job, workplace):
        if job.daily is None or members < 1:
            raise InputError("Present-day days need `daily: {}` in the job, and at least one member.")
        workplace.results.require_writable([MODEL])
        observed = read_observed(job, workplace)
        assert observed.days is not None
        trained = ensure(Training.of(job, Input.of(observed)), workplace)
        record = fitted_record(job, observed.target)
        fitting = DayFitting(Input.of(observed.days), Input.of(record), Input.of(observed.temperature))
        model, (first, last) = ensure(fitting, workplace), job.periods.present
    present = PresentMembers(load_model(trained.folder.url), model, last - first + 1, (job.ensemble.seed, "present"))
    days = lazy_days(model, present, members, present.months, f"{trained.key} {fitting.key} {job.ensemble.seed}")
    attrs = cf.provenance(job, observed.credits, regridder_for(job.reanalysis))
    return days.assign_attrs(attrs | {"title": "Simulated daily weather of the present day"})
