"""`check`: every problem in a job and its inputs, then the plan and its size."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from downscaler.core.calendars import Years, months_of, within
from downscaler.core.errors import Problems
from downscaler.inputs.credits import is_generated
from downscaler.inputs.files import filesystem, is_remote
from downscaler.inputs.quality.summary import Summary, distinct
from downscaler.workflow.commands.opening import JobLike, Options, opened, say_regridder
from downscaler.workflow.projecting.thresholds import given_thresholds
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.limits import daily_bytes, ensemble_bytes, require_within_limits
from downscaler.workflow.reading.observed import fitted_record, read_observed, read_target_data
from downscaler.workflow.reading.plan import Plan, make_plan
from downscaler.workflow.reading.target import RegionReading
from downscaler.workflow.stages.base import NotCurrentError, ensure
from downscaler.workflow.stages.evaluation import EVALUATION
from downscaler.workflow.stages.training import MODEL


@dataclass(frozen=True)
class Checked:
    sites: int
    months: int  # that will be fitted
    regions: tuple[str, ...]
    runs: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # remote runs: their values are checked when `run` fetches them
    left_out: dict[str, str] | None = None
    members: int = 0
    years: Years | None = None
    download_bytes: int = 0  # at most
    output_bytes: int = 0  # about
    generated: bool = False
    daily_members: int = 0  # that are written as days
    daily_variables: tuple[str, ...] = ()
    daily_bytes: int = 0  # about, besides `output_bytes`
    storm_change: str | None = None
    inputs: tuple[Summary, ...] = ()  # what was read of the observations
    run_inputs: tuple[Summary, ...] = ()  # and of the local runs


def check(job: JobLike, **options: Unpack[Options]) -> Checked:
    """Read and check all local inputs, and write nothing. Raises `InputError` with every problem."""
    with opened(job, None, **options) as (job, workplace):
        problems, record, candidates, temperature, days = Problems(), None, None, None, None
        regions, observed = None, None
        with problems.collect():
            say_regridder(job, workplace)
        with problems.collect():
            workplace.results.require_writable([MODEL, EVALUATION, *([job.gcms.scenario] if job.gcms else [])])
        with problems.collect():
            target = read_target_data(job, workplace)
            record = fitted_record(job, target)
            credits, inputs = record.credits, distinct([record.summary])
            with problems.collect():
                regions = ensure(RegionReading.of(job, record.sites), workplace)
            with suppress(NotCurrentError):  # `mos` from remote runs
                observed = read_observed(job, workplace, target)
                credits, temperature, days = observed.credits, observed.temperature, observed.days
                inputs = observed.summaries
        if job.gcms:
            with problems.collect():
                candidates = find_candidates(job)
        if record is not None and candidates is not None:
            remote = tuple(run for run in candidates.selection.runs if any(map(is_remote, run.paths)))
            with problems.collect():
                require_within_limits(job, record, len(candidates.selection.runs))
            with problems.collect():
                local = tuple(run for run in candidates.selection.runs if run not in remote)
                plan = make_plan(job, workplace, record, candidates, local, temperature)
                if regions and observed and not remote:
                    given_thresholds(job, observed, regions, plan)
        problems.raise_any()
        assert record is not None and regions is not None
        generated = is_generated(credits)
        if candidates is None:
            return Checked(len(record.sites), len(record.months), regions.names, generated=generated, inputs=inputs)
        runs = [*(item.run for item in plan.runs), *remote]
        variables = days.variables(with_temperature=plan.temperature is not None) if days else ()
        monthly_variables = 1 + (1 + (temperature.range is not None) if temperature and plan.temperature else 0)
        share = 1.0 if remote else _share_of_years(job.years, plan)
        return Checked(
            len(record.sites),
            len(record.months),
            regions.names,
            tuple(sorted(map(str, runs))),
            tuple(map(str, remote)),
            plan.left_out | plan.not_at_levels(job.periods.warming_levels),
            len(runs) * job.ensemble.draws,
            job.years,
            sum(_size(path) for run in remote for path in run.paths if is_remote(path)),
            int(share * monthly_variables * ensemble_bytes(job, len(record.sites), len(runs))),
            generated,
            len(runs) * job.daily_draws,
            variables,
            int(share * len(variables) * daily_bytes(job, len(record.sites), len(runs))),
            plan.storm_change,
            inputs,
            plan.summaries,
        )


def _share_of_years(years: Years, plan: Plan) -> float:
    """That are written: less than one where the runs come in time slices."""
    months = months_of(years)
    return float(np.any([within(months, each) for item in plan.runs for each in item.verdict.slices], axis=0).mean())


def _size(path: str) -> int:
    fs, inner = filesystem(path)
    return fs.du(inner)
