"""`check`: every problem in a job and its inputs, then the plan and its size."""

from dataclasses import dataclass
from typing import Unpack

from downscaler.core.calendars import Years
from downscaler.core.errors import Problems
from downscaler.inputs.credits import is_generated
from downscaler.inputs.files import filesystem, is_remote
from downscaler.inputs.regions import read_regions
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.limits import ensemble_bytes, require_within_limits
from downscaler.workflow.reading.plan import make_plan
from downscaler.workflow.reading.temperature import site_temperature
from downscaler.workflow.session import JobLike, Options, open_session


@dataclass(frozen=True)
class Checked:
    sites: int
    months: int  # that will be fitted
    regions: tuple[str, ...]
    runs: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # remote runs: their values are checked when `run` fetches them
    left_out: dict[str, str] | None = None
    members: int = 0
    years: Years | None = None
    download_bytes: int = 0  # at most
    output_bytes: int = 0  # about
    generated: bool = False


def check(job: JobLike, **options: Unpack[Options]) -> Checked:
    """Read and check all local inputs, and write nothing. Raises `InputError` with every problem."""
    if not options.get("scheduler") and options.get("workers") is None:
        options["workers"] = 0  # quicker than starting a cluster
    with open_session(job, None, **options) as session:
        problems, record, candidates = Problems(), None, None
        with problems.collect():
            session.results.require_writable(
                ["model", "evaluation", *([session.job.gcms.scenario] if session.job.gcms else [])]
            )
        with problems.collect():
            _ = session.model_fingerprint  # names every missing file
        with problems.collect():
            record = session.target
            regions = read_regions(session.job.region, record.sites)
        with problems.collect():
            credits = session.observations.credits
        if session.job.gcms:
            with problems.collect():
                candidates = find_candidates(session.job)
        if record is not None and candidates is not None:
            remote = tuple(run for run in candidates.selection.runs if any(map(is_remote, run.paths)))
            with problems.collect():
                require_within_limits(session.job, record, len(candidates.selection.runs))
            with problems.collect():
                local = tuple(run for run in candidates.selection.runs if run not in remote)
                plan = make_plan(
                    session, candidates, local, temperature=site_temperature(session, candidates) is not None
                )
        problems.raise_any()
        assert record is not None
        generated = is_generated(credits)
        if candidates is None:
            return Checked(len(record.sites), len(record.months), regions.names, generated=generated)
        runs = [*(item.run for item in plan.runs), *remote]
        return Checked(
            len(record.sites),
            len(record.months),
            regions.names,
            tuple(sorted(map(str, runs))),
            tuple(map(str, remote)),
            plan.left_out,
            len(runs) * session.job.ensemble.draws,
            session.job.years,
            sum(_size(path) for run in remote for path in run.paths if is_remote(path)),
            ensemble_bytes(session.job, len(record.sites), len(runs)),
            generated,
        )


def _size(path: str) -> int:
    fs, inner = filesystem(path)
    return fs.du(inner)
