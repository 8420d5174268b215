"""The present day's thresholds, which all scenarios share."""

from dataclasses import dataclass

from downscaler import job
from downscaler.core.regions import Regions
from downscaler.model.observations import Observed
from downscaler.model.trained import Model
from downscaler.products.extremes.events import GivenThresholds
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.workflow.reading.observed import fitted_record
from downscaler.workflow.reading.plan import Plan
from downscaler.workflow.stages.base import NUMERICS, Cached
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class PresentDaySimulation(Cached[Thresholds]):
    version, kind, libraries = 2, Thresholds, NUMERICS

    model: Input[Model]
    regions: Input[Regions]
    events: tuple[job.Event, ...]  # those whose level is a percentile

    @property
    def slot(self) -> str:
        return f"cache/thresholds/{digest(self.events)}"

    def build(self, workplace: Workplace) -> Thresholds:
        tasks = self.tasks(workplace, "thresholds")
        thresholds = Thresholds.fit(self.model.value, self.regions.value, self.events, tasks)
        return workplace.workers.compute(tasks, thresholds, "Simulating the present day")


def given_thresholds(
    job_: job.Job, observed: Observed, regions: Regions, plan: Plan
) -> tuple[GivenThresholds, GivenThresholds]:
    """At the sites and in the regions. Raises `InputError` for an event that the inputs cannot serve."""
    record, tas = fitted_record(job_, observed.target), plan.temperature if observed.temperature else None
    series = (record.months, record.values), (tas.months, tas.values) if tas else None
    return GivenThresholds.everywhere(job_.extremes.events, *series, job_.periods.present, regions)
