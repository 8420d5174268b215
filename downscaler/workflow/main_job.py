"""The stages of the main job, each made from the job and the results before it. `run` and `status` walk them."""

from contextlib import suppress

from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.job import Job
from downscaler.model.observations import Observed
from downscaler.stores.folder import Folder
from downscaler.stores.versions import Version
from downscaler.workflow.projecting.scenario import Scenario
from downscaler.workflow.reading.candidates import Candidates
from downscaler.workflow.reading.limits import require_within_limits
from downscaler.workflow.reading.observed import fitted_record
from downscaler.workflow.reading.plan import Plan, make_plan
from downscaler.workflow.reading.summaries import say_remarks
from downscaler.workflow.reading.target import RegionReading
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.evaluation import EVALUATION, Evaluation
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.reports import ScenarioReport, template
from downscaler.workflow.workplace import Workplace


def read_scenario(job: Job, workplace: Workplace, observed: Observed, candidates: Candidates) -> tuple[Regions, Plan]:
    record, runs = fitted_record(job, observed.target), candidates.selection.runs
    regions = ensure(RegionReading.of(job, record.sites), workplace)
    require_within_limits(job, record, len(runs))
    plan = make_plan(job, workplace, record, candidates, runs, observed.temperature)
    if workplace.writes:
        say_remarks(plan.summaries, workplace)
    return regions, plan


def evaluation_of(job: Job, workplace: Workplace, observed: Input[Observed]) -> Evaluation:
    """An evaluation that is otherwise current serves, whichever folds it was asked for."""
    published = workplace.results.published(EVALUATION)
    if published:
        with suppress(InputError):  # the job's years may no longer allow those folds
            if (stage := Evaluation.of(job, observed, published.summary["folds"])).key == published.key:
                return stage
    return Evaluation.of(job, observed, None)


def report_of(scenario: Scenario, folder: Folder, evaluation: Version) -> ScenarioReport:
    return ScenarioReport(
        folder, Input(scenario.key, scenario.name), template(), Input(evaluation.key, evaluation.folder)
    )
