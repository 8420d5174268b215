"""`run`: whatever is not yet done, through to a scenario's stores and report."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from downscaler.core.errors import Problems
from downscaler.stores.folder import Folder
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.main_job import evaluation_of, read_scenario, report_of
from downscaler.workflow.projecting.scenario import Scenario
from downscaler.workflow.reading.candidates import find_candidates, gcms_of
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.evaluation import EVALUATION
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import MODEL, Training


@dataclass(frozen=True)
class Projected:
    path: str  # the scenario's folder
    summary: dict[str, Any]
    up_to_date: bool  # nothing had to be done

    @property
    def ensemble(self) -> str:
        return f"{self.path}/ensemble.zarr"

    @property
    def daily(self) -> str:
        return f"{self.path}/daily.zarr"

    @property
    def extremes(self) -> str:
        return f"{self.path}/extremes.zarr"

    @property
    def report(self) -> str:
        return f"{self.path}/report.html"


def run(job: JobLike, **options: Unpack[Options]) -> Projected:
    """Train, evaluate and project the job's scenario, reusing all that is still valid."""
    with opened(job, "run", **options) as (job, workplace):
        name, results = gcms_of(job).scenario, workplace.results
        results.require_writable([MODEL, EVALUATION, name])
        # Everything that can be refused is read before anything is fitted.
        problems = Problems()
        with problems.collect():
            observed = Input.of(read_observed(job, workplace))
        with problems.collect():
            candidates = find_candidates(job)
        problems.raise_any()
        regions, plan = read_scenario(job, workplace, observed.value, candidates)
        for run_name, why in plan.left_out.items():
            workplace.progress.say(f"Left out: {run_name} {why}", left_out=run_name)

        evaluation = workplace.workers.alongside(partial(ensure, evaluation_of(job, workplace, observed), workplace))
        scenario = Scenario.of(job, ensure(Training.of(job, observed), workplace), observed.value, regions, plan)

        def add_report(folder: Folder) -> None:
            ensure(report_of(scenario, folder, evaluation.result()), workplace)

        version = ensure(replace(scenario, add_report=add_report), workplace)
        add_report(version.folder)
        with results.lock("catalog"):  # the folder may have moved, or the last job died just before this
            results.write_catalog({})
        return Projected(results.location(name).url, version.summary, up_to_date=not workplace.made)
