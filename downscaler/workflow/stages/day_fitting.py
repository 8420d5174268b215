"""The model of days, which all scenarios share."""

from dataclasses import dataclass

from downscaler.inputs.target import Record
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DAYS_VERSION
from downscaler.model.daily.observed import ObservedDays
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.workflow.stages.base import NUMERICS, Cached
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class DayFitting(Cached[DayModel]):
    version, kind, slot, libraries = DAYS_VERSION, DayModel, "cache/days", NUMERICS

    days: Input[ObservedDays]
    record: Input[Record]
    temperature: Input[SiteTemperature | None]  # without it, the days have none

    def build(self, workplace: Workplace) -> DayModel:
        return DayModel.fit(self.days.value, self.record.value, self.temperature.value)
