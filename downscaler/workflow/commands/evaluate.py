"""`evaluate`: score the method on years that it has not seen, and publish `evaluation/`."""

import json
from dataclasses import dataclass
from typing import Any, Unpack

from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.evaluation import EVALUATION, Evaluation
from downscaler.workflow.stages.keys import Input


@dataclass(frozen=True)
class Evaluated:
    path: str
    skill: dict[str, Any]


def evaluate(job: JobLike, *, folds: int | None = None, **options: Unpack[Options]) -> Evaluated:
    """Fit on `train` and predict `test`, or cross-validate over `folds` blocks of years."""
    with opened(job, "evaluate", **options) as (job, workplace):
        workplace.results.require_writable([EVALUATION])
        version = ensure(Evaluation.of(job, Input.of(read_observed(job, workplace)), folds), workplace)
        return Evaluated(workplace.results.location(EVALUATION).url, json.loads(version.folder["skill.json"]))
