"""Each run's window at each of the job's warming levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from downscaler.core.calendars import Years
from downscaler.core.variables import TEMPERATURE
from downscaler.inputs.catalog.runs import Run
from downscaler.inputs.global_temperature import GlobalTemperature, from_fields, from_table
from downscaler.job import Job
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.target import Files
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.base import Cached, ensure
from downscaler.workflow.stages.keys import digest, files
from downscaler.workflow.workplace import Workplace

Windows = tuple[Years | str, ...]  # by level: the years, or why the run has none


@dataclass(frozen=True)
class GlobalMeanReading(Cached[GlobalTemperature]):
    version, kind = 1, GlobalTemperature

    run: str
    files: dict[str, Files]  # of tas, by experiment

    @property
    def slot(self) -> str:
        """Not in the cache, as a run's verdict is not."""
        return f"checked/{digest([self.run, list(self.files), 'global mean'])}"

    def build(self, workplace: Workplace) -> GlobalTemperature:
        return from_fields(self.run, [each.value for each in self.files.values()])


def warming_windows(
    job: Job, workplace: Workplace, runs: Sequence[tuple[Run, Sequence[Years]]], signatures: Mapping[str, str]
) -> list[Windows]:
    """`runs` come with the stretches of years that were read of them."""
    levels, gcms = job.periods.warming_levels, gcms_of(job)
    if not levels:
        return [() for _ in runs]
    if gcms.global_temperature:
        names = [(run.source_id, run.variant_label) for run, _ in runs]
        temperatures = from_table(gcms.global_temperature, gcms.scenario, names)
    else:
        temperatures = _from_catalog([run for run, _ in runs], signatures, workplace)
    return [
        tuple(_within(temperature.window(level), slices) for level in levels)
        for temperature, (_, slices) in zip(temperatures, runs, strict=True)
    ]


def _from_catalog(runs: list[Run], signatures: Mapping[str, str], workplace: Workplace) -> list[GlobalTemperature]:
    readings = [
        GlobalMeanReading(str(run), {e: files(held.get(TEMPERATURE, ()), signatures) for e, held in run.files.items()})
        for run in runs
    ]
    found = [reading.find(workplace) for reading in readings]
    if not (due := [reading for reading, kept in zip(readings, found, strict=True) if kept is None]):
        return [kept for kept in found if kept]
    tasks = due[0].tasks(workplace, "global mean", [reading.key for reading in due])
    reads = [tasks(partial(ensure, reading, workplace), kind="read") for reading in due]
    read = iter(workplace.workers.run(tasks, Phase("Reading global temperature", reads))[0])
    return [kept or next(read) for kept in found]


def _within(window: Years | str, slices: Sequence[Years]) -> Years | str:
    if isinstance(window, str) or any(first <= window[0] and window[1] <= last for first, last in slices):
        return window
    return "reaches it in {}-{}, and lacks some of those years".format(*window)
