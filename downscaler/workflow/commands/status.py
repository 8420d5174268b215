"""`status`: what is done, out of date or under way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.stores.versions import MANIFEST, Version
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.main_job import evaluation_of, read_scenario, report_of
from downscaler.workflow.projecting.drawing import receipts_in
from downscaler.workflow.projecting.scenario import PLAN, Scenario
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import NotCurrentError, ensure
from downscaler.workflow.stages.evaluation import EVALUATION
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import MODEL, Training
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class State:
    state: str
    path: str | None
    members_done: int | None = None  # of a build that is running or was interrupted
    members: int | None = None
    why: str | None = None  # it is not up to date


def status(job: JobLike, **options: Unpack[Options]) -> dict[str, State]:
    """The state of the model, the evaluation and the job's scenario. Local files that changed are read."""
    with opened(job, None, **options) as (job, workplace):
        observed = cache(lambda: Input.of(read_observed(job, workplace)))

        def model() -> Version:
            return ensure(Training.of(job, observed()), workplace)

        def evaluation() -> Version:
            return ensure(evaluation_of(job, workplace, observed()), workplace)

        def scenario() -> Version:
            trained = _needed(model, "the model is not up to date")
            regions, plan = read_scenario(job, workplace, observed().value, find_candidates(job))
            stage = Scenario.of(job, trained, observed().value, regions, plan)
            folder = ensure(stage, workplace).folder
            skill = _needed(evaluation, "only its report, since the evaluation is not up to date")
            return _needed(lambda: ensure(report_of(stage, folder, skill), workplace), "only its report: {}")

        stages = {MODEL: model, EVALUATION: evaluation} | ({job.gcms.scenario: scenario} if job.gcms else {})
        return {name: _state(name, current, workplace) for name, current in stages.items()}


def _needed(current: Callable[[], Version], why_not: str) -> Version:
    try:
        return current()
    except NotCurrentError as error:
        raise NotCurrentError(why_not.format(error)) from None


def _state(name: str, current: Callable[[], Version], workplace: Workplace) -> State:
    results = workplace.results
    published, progress = results.published(name), _progress(name, workplace)
    if published is None:
        return State("not done", None, *progress)
    state, why = "up to date", None
    if damaged := published.damaged(read_all=False) + published.damaged_annexes(read_all=False):
        state, why = "damaged", f"{damaged[0]} is missing or altered"
    else:
        try:
            current()
        except NotCurrentError as error:
            state, why = "out of date", str(error)
        except InputError as error:
            state, why = "published, but its inputs cannot be found", str(error).splitlines()[0]
    return State(state, results.location(name).url, *progress, why)


def _progress(name: str, workplace: Workplace) -> tuple[int | None, int | None]:
    versions = workplace.results.versions(name)
    plan = versions[-1].read_json(PLAN) if versions and not versions[-1].get(MANIFEST) else None
    return (sum(map(len, receipts_in(versions[-1]))), plan["members"]) if plan else (None, None)
