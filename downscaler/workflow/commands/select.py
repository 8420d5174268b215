"""`select`: choose among the job's predictors, and publish `selection/`."""

import io
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from ruamel.yaml import YAML

from downscaler.core.calendars import Years
from downscaler.inputs.credits import is_generated
from downscaler.job import Predictor
from downscaler.model.observations import Observed
from downscaler.model.selection import Selector
from downscaler.stores.folder import Folder
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import Built, Published, ensure
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import Fit
from downscaler.workflow.workplace import Workplace

SELECTION = "selection"


@dataclass(frozen=True)
class Selected:
    path: str
    predictors: str  # a `predictors:` block in YAML
    steps: list[dict[str, Any]]


def select(job: JobLike, **options: Unpack[Options]) -> Selected:
    """The job's predictors are the candidates, and its method the judge. The test years play no part."""
    with opened(job, "select", **options) as (job, workplace):
        workplace.results.require_writable([SELECTION])
        observed = read_observed(job, workplace)
        generated, candidates = is_generated(observed.credits), Input.of(job.predictors)
        folder = ensure(
            Selection(Input.of(observed), generated, candidates, Fit.of(job), job.periods.train), workplace
        ).folder
        return Selected(
            workplace.results.location(SELECTION).url,
            folder["predictors.yaml"].decode(),
            folder.read_json("steps.json"),
        )


@dataclass(frozen=True)
class Selection(Published):
    version, name = 1, SELECTION

    observations: Input[Observed]
    generated: bool
    candidates: Input[tuple[Predictor, ...]]  # with their paths, which the result repeats
    fit: Fit
    train: Years

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*self.fit.libraries, "scikit-learn")

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        from downscaler.products.report.methods import selection_curve

        tasks = self.tasks(workplace, "select")
        selector = Selector(
            self.observations.value,
            self.candidates.value,
            self.train,
            method=self.fit.method,
            change=self.fit.change,
            tasks=tasks,
            compute=partial(workplace.workers.compute, tasks),
        )
        with workplace.progress.stage("Trying features") as advance:
            predictors, steps = selector.select(advance)
        writer, text = YAML(typ="safe", pure=True), io.BytesIO()
        writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        writer.dump({"predictors": [p.model_dump(mode="json", exclude_defaults=True) for p in predictors]}, text)
        folder["predictors.yaml"] = text.getvalue()
        folder["curve.png"] = selection_curve(steps, generated=self.generated)
        folder.write_json("steps.json", steps)
        return Built()
