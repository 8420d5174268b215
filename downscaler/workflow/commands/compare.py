"""`compare`: several methods on the same held-out years."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.inputs.credits import is_generated
from downscaler.job import METHODS, Job, Method
from downscaler.stores.folder import Folder
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.comparison import COMPARISON, Comparison
from downscaler.workflow.stages.holding_out import BASELINE, UNMEASURABLE, HoldingOut, baseline_of
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.reports import ComparisonReport, template
from downscaler.workflow.stages.training import Fit


@dataclass(frozen=True)
class Compared:
    path: str
    comparison: dict[str, Any]


def compare(
    job: JobLike, *, methods: Sequence[str] | None = None, folds: int | None = None, **options: Unpack[Options]
) -> Compared:
    """Score each method as `evaluate` would, and publish `comparison/`.

    By default all methods that suit the job. `whole-basin:paper` is that method in the paper's form.
    BCSD is always among them where `evaluate` has it as a baseline.
    """
    with opened(job, "compare", **options) as (job, workplace):
        suitable = [name for name, entry in METHODS.items() if job.has_coarse_pr or not entry.needs_coarse_pr]
        fits = {name: Fit.of(job, _method(name, job)) for name in methods or suitable}
        for name, fit in fits.items():
            if fit.method.name not in suitable:
                raise InputError(f"{name} needs the predictor `{{variable: pr}}`. Add it, or leave {name} out.")
        if baseline := baseline_of(job):
            fits = {BASELINE: baseline} | fits
        workplace.results.require_writable([COMPARISON])
        observed = read_observed(job, workplace)
        if observed.is_one_gauge_alone:
            raise InputError(
                f"Methods cannot be compared: {UNMEASURABLE}. Add gauges, or `pr` to the files of `reanalysis`."
            )
        stage = Comparison(Input.of(observed), is_generated(observed.credits), fits, HoldingOut.of(job, folds))

        def add_report(folder: Folder) -> None:
            ensure(ComparisonReport(folder, Input(stage.key, COMPARISON), template()), workplace)

        folder = ensure(replace(stage, add_report=add_report), workplace).folder
        add_report(folder)
        return Compared(workplace.results.location(COMPARISON).url, json.loads(folder["comparison.json"]))


def _method(text: str, job: Job) -> Method:
    name, _, form = text.partition(":")
    known = [*METHODS, *(f"{n}:paper" for n, entry in METHODS.items() if "form" in entry.options)]
    if text not in known:
        raise InputError(f"There is no method '{text}'. {suggest(text, known)}")
    return job.method if text == job.method.name else Method(name=name, form="paper" if form else "anomalies")
