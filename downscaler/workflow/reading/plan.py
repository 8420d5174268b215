"""Which runs a job uses, once they have been read and checked."""

from dataclasses import dataclass
from functools import partial

from downscaler.core.calendars import Years
from downscaler.core.errors import Problems
from downscaler.grids.coarse import coarse_grid_over
from downscaler.inputs.catalog.runs import Run, Selection, require_any
from downscaler.inputs.credits import Credits
from downscaler.workflow.reading.candidates import Candidates
from downscaler.workflow.reading.gcm_runs import IncompleteError, RunReader, normals_of
from downscaler.workflow.session import Session


@dataclass(frozen=True)
class CheckedRun:
    run: Run
    reference: Years
    credits: Credits
    temperature_problem: str | None


@dataclass(frozen=True)
class Plan:
    reader: RunReader
    runs: tuple[CheckedRun, ...]
    left_out: dict[str, str]


def make_plan(session: Session, candidates: Candidates, runs: tuple[Run, ...], *, temperature: bool) -> Plan:
    """Read `runs`. Sound runs that are too short are left out, unless the job names their model."""
    gcms, record = candidates.gcms, session.target
    reader = RunReader(
        session.job,
        normals_of(record),
        coarse_grid_over(record.sites, session.job),
        session.regridder,
        session.cache,
        candidates.signatures,
    )
    problems, checked, left_out = Problems(), {}, dict(candidates.selection.left_out)
    with session.progress.stage("Reading GCM runs", len(runs)) as advance:
        names = [f"read {run.source_id}" for run in runs]
        outcomes = {}
        for position, outcome in session.workers.outcomes(
            partial(_check, reader, temperature), runs, names, fitting=False
        ):
            outcomes[position] = outcome
            advance(1)
    for position, run in enumerate(runs):
        error = outcomes[position].error
        if error is None:
            checked[position] = outcomes[position].value
        elif isinstance(error, IncompleteError) or gcms.skip_broken:
            left_out[str(run)] = " ".join(str(error).split())
        else:
            problems.messages += [f"{run}: {line}" for line in str(error).splitlines()]
    usable = [item.run for item in checked.values()] + [run for run in candidates.selection.runs if run not in runs]
    if not gcms.skip_broken:
        lost = set(gcms.models or ()) - {run.source_id for run in usable}
        problems.messages += [
            f"{run} {left_out[str(run)]}." for run in runs if run.source_id in lost and str(run) in left_out
        ]
    problems.raise_any()
    require_any(Selection(tuple(usable), left_out), gcms)
    return Plan(reader, tuple(checked.values()), left_out)


def _check(reader: RunReader, temperature: bool, run: Run) -> CheckedRun:
    fields, problem = reader.read(run), None
    credits = fields.credits
    if temperature:
        try:
            credits |= reader.temperature(run, fields.reference).credits
        except IncompleteError as error:
            problem = f"the tas of {run} {error}"
    return CheckedRun(run, fields.reference, credits, problem)
