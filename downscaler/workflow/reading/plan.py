"""Which runs a job uses, once they have been read and checked."""

from dataclasses import dataclass
from functools import partial

from downscaler.core.errors import InputError, Problems
from downscaler.grids.amounts import TargetAmount
from downscaler.grids.coarse import coarse_grid_over
from downscaler.inputs.catalog.runs import Run, Selection, require_any
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.workflow.reading.candidates import Candidates
from downscaler.workflow.reading.gcm_runs import RunReader
from downscaler.workflow.reading.run_checks import RunCheck, Verdict
from downscaler.workflow.reading.target import TemperatureReading
from downscaler.workflow.reading.warming import Windows, warming_windows
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class CheckedRun:
    run: Run
    reader: RunReader
    verdict: Verdict
    label: str  # on the dashboard


@dataclass(frozen=True)
class Plan:
    runs: tuple[CheckedRun, ...]
    left_out: dict[str, str]
    temperature: SiteTemperature | None  # the observed, if every run has its own
    storm_change: str | None = None  # `daily.change`
    windows: tuple[Windows, ...] = ()  # by run

    def not_at_levels(self, levels: tuple[float, ...]) -> dict[str, str]:
        """The runs that are left out of a warming level, and why."""
        return {
            f"{item.run} at {level:g} K": f"as it {window}"
            for item, windows in zip(self.runs, self.windows, strict=False)
            for level, window in zip(levels, windows, strict=True)
            if isinstance(window, str)
        }

    @property
    def summaries(self) -> tuple[Summary, ...]:
        return tuple(summary for item in self.runs for summary in item.verdict.summaries)


def make_plan(
    job: Job,
    workplace: Workplace,
    record: Record,
    candidates: Candidates,
    runs: tuple[Run, ...],
    as_target: SiteTemperature | None,
) -> Plan:
    """Read `runs`. Sound runs that are too short are left out, unless the job names their model."""
    gcms, grid = candidates.gcms, coarse_grid_over(record.sites, job)
    target, temperature = (
        TargetAmount.of(record, grid),
        _observed_temperature(job, workplace, record, candidates, as_target),
    )
    storms = candidates.storm_change(job.daily) if job.daily else None
    needs_tas = bool(temperature and as_target) or storms == "warming"
    checks = [
        RunCheck(RunReader.of(job, run, grid, target, candidates.signatures), bool(temperature) or needs_tas)
        for run in runs
    ]
    labels = _labels(runs)
    problems, checked, left_out = Problems(), [], dict(candidates.selection.left_out)
    for run, check, label, verdict in zip(runs, checks, labels, _verdicts(checks, labels, workplace), strict=True):
        if isinstance(verdict, Verdict) and (why := verdict.incomplete or (needs_tas and verdict.no_temperature)):
            left_out[str(run)] = why
        elif isinstance(verdict, Verdict):
            checked.append(CheckedRun(run, check.reader, verdict, label))
        elif gcms.skip_broken:
            left_out[str(run)] = " ".join(str(verdict).split())
        else:
            problems.messages += [f"{run}: {line}" for line in str(verdict).splitlines()]
    usable = [item.run for item in checked] + [run for run in candidates.selection.runs if run not in runs]
    if not gcms.skip_broken:
        lost = set(gcms.models or ()) - {run.source_id for run in usable}
        problems.messages += [
            f"{run} {left_out[str(run)]}." for run in runs if run.source_id in lost and str(run) in left_out
        ]
    problems.raise_any()
    require_any(Selection(tuple(usable), left_out), gcms)
    if why := next(filter(None, (item.verdict.no_temperature for item in checked)), None):
        workplace.progress.say(f"No temperature is written: {why}")
    read = [(item.run, item.verdict.slices) for item in checked]
    windows = tuple(warming_windows(job, workplace, read, candidates.signatures))
    return Plan(tuple(checked), left_out, None if why else temperature, storms, windows)


def _labels(runs: tuple[Run, ...]) -> list[str]:
    """A number first, since models' names start alike. The dashboard cuts a label at a hyphen."""
    models = list(dict.fromkeys(run.source_id for run in runs))
    return [f"{models.index(run.source_id) + 1} {run.source_id.replace('-', ' ')}" for run in runs]


def _verdicts(checks: list[RunCheck], labels: list[str], workplace: Workplace) -> list[Verdict | InputError]:
    """Those that are kept need no cluster."""
    verdicts: list = [check.find(workplace) for check in checks]
    if due := [number for number, verdict in enumerate(verdicts) if verdict is None]:
        tasks = checks[0].tasks(workplace, "read", [checks[number].key for number in due])
        reads = [tasks.named(f"read {labels[n]}")(partial(_verdict, checks[n], workplace), kind="read") for n in due]
        for number, verdict in zip(due, *workplace.workers.run(tasks, Phase("Reading GCM runs", reads)), strict=True):
            verdicts[number] = verdict
    return verdicts


def _verdict(check: RunCheck, workplace: Workplace) -> Verdict | InputError:
    """A fault that no retry can cure comes back as a value, so that the other runs are still read."""
    try:
        return ensure(check, workplace)
    except InputError as error:
        return error


def _observed_temperature(
    job: Job, workplace: Workplace, record: Record, candidates: Candidates, as_target: SiteTemperature | None
) -> SiteTemperature | None:
    """None where the reanalysis or a run lacks it: unless the job asks for it, temperature is an extra."""
    if not (job.ensemble.temperature or as_target):
        return None
    try:
        temperature = as_target or ensure(TemperatureReading.of(job, record.sites), workplace).at_sites
    except InputError as error:
        workplace.progress.say(f"No temperature is written: {error}")
        return None
    if temperature is None:
        workplace.progress.say("No temperature is written: no observed tas was found. `temperature.paths` names it")
    if temperature and not candidates.have_temperature:
        workplace.progress.say("No temperature is written: not every run has tas")
        return None
    return temperature
