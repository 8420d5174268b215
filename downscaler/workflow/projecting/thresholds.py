"""The present day's thresholds, which all scenarios share."""

from dataclasses import dataclass

from downscaler import job
from downscaler.core.regions import Regions
from downscaler.model.trained import Model
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.workflow.stages.base import NUMERICS, Cached
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class PresentDaySimulation(Cached[Thresholds]):
    version, kind, libraries = 1, Thresholds, NUMERICS

    model: Input[Model]
    regions: Input[Regions]
    events: tuple[job.Event, ...]

    @property
    def slot(self) -> str:
        return f"cache/thresholds/{digest(self.events)}"

    def build(self, workplace: Workplace) -> Thresholds:
        tasks = self.tasks(workplace, "thresholds")
        thresholds = Thresholds.fit(self.model.value, self.regions.value, self.events, tasks)
        return workplace.workers.compute(tasks, thresholds, "Simulating the present day")
