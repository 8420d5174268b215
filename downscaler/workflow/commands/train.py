"""`train`: fit on every year of `train` and `test`, and publish `model/`."""

from dataclasses import dataclass
from typing import Any, Unpack

from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import MODEL, Training


@dataclass(frozen=True)
class Trained:
    path: str
    summary: dict[str, Any]


def train(job: JobLike, **options: Unpack[Options]) -> Trained:
    """Fit the job's method, unless `model/` is already up to date."""
    with opened(job, "train", **options) as (job, workplace):
        workplace.results.require_writable([MODEL])
        version = ensure(Training.of(job, Input.of(read_observed(job, workplace))), workplace)
        return Trained(workplace.results.location(MODEL).url, version.summary)
