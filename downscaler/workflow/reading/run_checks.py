"""The verdict on a GCM run, by which later stages know its values."""

import dataclasses
from dataclasses import dataclass, replace

import numpy as np

from downscaler.core.calendars import Years, unbroken, year_of
from downscaler.grids import weights
from downscaler.inputs.credits import Credits
from downscaler.inputs.quality.summary import Summary, distinct
from downscaler.workflow.reading.gcm_days import WetDayReading
from downscaler.workflow.reading.gcm_fields import FieldReading, Regridding
from downscaler.workflow.reading.gcm_runs import IncompleteError, RunReader
from downscaler.workflow.stages.base import Cached
from downscaler.workflow.stages.keys import digest
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class Verdict:
    """On a run whose files are sound. Later stages are keyed on the digests of its values."""

    incomplete: str | None = None  # why it cannot serve the job
    reference: Years = (0, 0)
    fields: str = ""
    slices: tuple[Years, ...] = ()  # the stretches of years that it has
    wet_days: str = ""
    temperature: str | None = None
    no_temperature: str | None = dataclasses.field(default=None, compare=False)  # why not
    credits: Credits = dataclasses.field(default_factory=dict, compare=False)
    summaries: tuple[Summary, ...] = dataclasses.field(default=(), compare=False)


@dataclass(frozen=True)
class RunCheck(Cached[Verdict]):
    version, kind = 3, Verdict

    reader: RunReader
    temperature: bool
    reading_versions: tuple[int, ...] = (FieldReading.version, Regridding.version, WetDayReading.version)

    @property
    def slot(self) -> str:
        """Not in the cache, so that a finished job stays finished without that."""
        return f"checked/{digest([self.reader.name, list(self.reader.files)])}"

    @property
    def libraries(self) -> tuple[str, ...]:
        return weights.LIBRARIES[self.reader.regridder]

    def build(self, workplace: Workplace) -> Verdict:
        fresh = replace(self, reader=replace(self.reader, summaries=[]))
        return replace(fresh._verdict(workplace), summaries=distinct(fresh.reader.summaries))

    def _verdict(self, workplace: Workplace) -> Verdict:
        try:
            fields = self.reader.read(workplace)
        except IncompleteError as error:
            return Verdict(incomplete=" ".join(str(error).split()))
        slices = tuple((int(years[0]), int(years[-1])) for years in unbroken(np.unique(year_of(fields.pr.months))))
        wet_days = self.reader.wet_days(fields.reference, workplace)
        verdict = Verdict(None, fields.reference, digest(fields), slices, digest(wet_days), credits=fields.credits)
        if not self.temperature:
            return verdict
        try:
            tas = self.reader.temperature(fields.reference, workplace)
        except IncompleteError as error:
            return replace(verdict, no_temperature=f"the tas of {self.reader.name} {error}")
        extent = self.reader.temperature_range(fields.reference, workplace)
        credits = fields.credits | tas.credits | (extent.credits if extent else {})
        return replace(verdict, temperature=digest([tas, extent]), credits=credits)
