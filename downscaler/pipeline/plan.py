"""Which runs a job uses: chosen from the catalog, then read and checked."""

from dataclasses import dataclass
from functools import partial

from downscaler import job
from downscaler.errors import InputError, Problems
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.catalog import open_catalog
from downscaler.inputs.indices import is_index_file
from downscaler.inputs.runs import (
    DERIVED_FROM,
    Run,
    Selection,
    holds,
    require_any,
    require_runs,
    select_runs,
)
from downscaler.months import Years
from downscaler.pipeline.fingerprints import signatures
from downscaler.pipeline.gcm_runs import IncompleteError, RunReader, normals_of
from downscaler.pipeline.session import Session
from downscaler.predictors.sources import INDEX_SOURCES


@dataclass(frozen=True)
class Candidates:
    gcms: job.Gcms
    selection: Selection
    signatures: dict[str, str]  # by file

    @property
    def have_temperature(self) -> bool:
        return all(
            holds(files, "tas") for run in self.selection.runs for files in run.files.values()
        )


@dataclass(frozen=True)
class CheckedRun:
    run: Run
    reference: Years
    credits: dict[str, dict[str, str]]
    temperature_problem: str | None


@dataclass(frozen=True)
class Plan:
    reader: RunReader
    runs: tuple[CheckedRun, ...]
    left_out: dict[str, str]


def gcms_of(job_: job.Job) -> job.Gcms:
    if job_.gcms is None:
        raise InputError("The job has no `gcms:` section. Add one with `catalog:` and `scenario:`.")
    for predictor in job_.predictors:
        if predictor.index == "nao" and predictor.path and is_index_file(predictor.path):
            raise InputError(
                f"{predictor.path}: NOAA defines its NAO otherwise than it can be computed from a "
                "GCM, so it serves hindcasts only. Remove `path:` to compute it from psl."
            )
    return job_.gcms


def needed_variables(job_: job.Job) -> list[str]:
    names = (INDEX_SOURCES[p.index][0] if p.index else p.variable for p in job_.predictors)
    return list(dict.fromkeys(["pr", *filter(None, names)]))


def search(job_: job.Job, *, strict: bool = True) -> Selection:
    """Each run keeps only the files that the job reads."""
    gcms, needed = gcms_of(job_), needed_variables(job_)
    catalog = open_catalog(gcms.catalog)
    selection = select_runs(catalog, gcms, needed, ["tas"] * job_.ensemble.temperature)
    if strict:
        require_runs(selection, catalog, gcms)
    for run in selection.runs:
        for files in run.files.values():
            for derived in DERIVED_FROM.keys() & files.keys():
                for part in set(DERIVED_FROM[derived]) - set(needed):
                    files.pop(part, None)
    return selection


def find_candidates(job_: job.Job) -> Candidates:
    selection = search(job_)
    return Candidates(
        gcms_of(job_), selection, signatures(path for run in selection.runs for path in run.paths)
    )


def make_plan(
    session: Session, candidates: Candidates, runs: tuple[Run, ...], *, temperature: bool
) -> Plan:
    """Read `runs`. Sound runs that are too short are left out, unless the job names their model."""
    gcms, record = candidates.gcms, session.target
    reader = RunReader(
        session.job, normals_of(record), CoarseGrid(record.sites.extent, session.job.reanalysis.resolution), session.regridder, session.cache,
        candidates.signatures,
    )  # fmt: skip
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
    usable = [item.run for item in checked.values()] + [
        run for run in candidates.selection.runs if run not in runs
    ]
    if not gcms.skip_broken:
        lost = set(gcms.models or ()) - {run.source_id for run in usable}
        problems.messages += [
            f"{run} {left_out[str(run)]}."
            for run in runs
            if run.source_id in lost and str(run) in left_out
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
