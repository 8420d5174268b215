"""`run`: whatever is not yet done, through to a scenario's stores and report."""

from dataclasses import dataclass
from typing import Any, Unpack

from downscaler.core.errors import Problems
from downscaler.inputs.regions import read_regions
from downscaler.stores.publishing import Version
from downscaler.workflow.commands.evaluate import ensure_evaluation, evaluation_fingerprint
from downscaler.workflow.commands.train import ensure_model
from downscaler.workflow.fingerprints import fingerprint, signatures
from downscaler.workflow.projecting.project import project
from downscaler.workflow.reading.candidates import Candidates, find_candidates, gcms_of
from downscaler.workflow.reading.input_files import with_sidecars
from downscaler.workflow.reading.limits import require_within_limits
from downscaler.workflow.reading.plan import make_plan
from downscaler.workflow.reading.temperature import site_temperature
from downscaler.workflow.session import JobLike, Options, Session, open_session


@dataclass(frozen=True)
class Projected:
    path: str  # the scenario's folder
    summary: dict[str, Any]
    up_to_date: bool  # nothing had to be done

    @property
    def ensemble(self) -> str:
        return f"{self.path}/ensemble.zarr"

    @property
    def extremes(self) -> str:
        return f"{self.path}/extremes.zarr"

    @property
    def report(self) -> str:
        return f"{self.path}/report.html"


def run(job: JobLike, **options: Unpack[Options]) -> Projected:
    """Train, evaluate and project the job's scenario, reusing all that is still valid."""
    with open_session(job, "run", **options) as session:
        scenario, results = gcms_of(session.job).scenario, session.results
        results.require_writable(["model", "evaluation", scenario])
        problems = Problems()
        with problems.collect():
            _ = session.model_fingerprint
        with problems.collect():
            candidates = find_candidates(session.job)
        problems.raise_any()
        with session.lock(scenario):
            version = finished(session, candidates)
            summary = (version or _bring_up_to_date(session, candidates)).summary
            with results.lock("catalog"):  # the folder may have moved, or the last job died just before this
                results.write_catalog({})
        return Projected(results.location(scenario).url, summary, up_to_date=version is not None)


def finished(session: Session, candidates: Candidates) -> Version | None:
    model = session.current("model", session.model_fingerprint)
    evaluation = session.current("evaluation", evaluation_fingerprint(session))
    if model is None or evaluation is None:
        return None
    return session.current(candidates.gcms.scenario, _fingerprint(session, candidates, model, evaluation))


def _fingerprint(session: Session, candidates: Candidates, model: Version, evaluation: Version) -> str:
    job = session.job
    outlines = signatures(with_sidecars(job.region.subbasins)) if job.region.subbasins else None
    settings = job.model_dump(exclude={"output"})
    inputs = (session.model_fingerprint, candidates.selection, candidates.signatures, outlines)
    return fingerprint(settings, inputs, content_of(model), evaluation.manifest["fingerprint"], evaluation.summary)


def content_of(model: Version) -> list[int]:
    """A model that is trained again to the same arrays keeps the members drawn from it."""
    return [crc for name, (_, crc) in sorted(model.manifest["files"].items()) if name.endswith((".npz", ".nc"))]


def _bring_up_to_date(session: Session, candidates: Candidates) -> Version:
    """Everything that can be refused is read before anything is fitted."""
    record = session.observations.target
    regions = read_regions(session.job.region, record.sites)
    require_within_limits(session.job, record, len(candidates.selection.runs))
    temperature = site_temperature(session, candidates)
    plan = make_plan(session, candidates, candidates.selection.runs, temperature=temperature is not None)
    for name, why in plan.left_out.items():
        session.progress.say(f"Left out: {name} {why}", left_out=name)
    model = ensure_model(session)
    evaluation = ensure_evaluation(session, None, any_folds=True)
    wanted = _fingerprint(session, candidates, model, evaluation)
    return session.current(candidates.gcms.scenario, wanted) or project(
        session,
        plan,
        regions,
        temperature,
        model=model,
        model_key=fingerprint(content_of(model), session.job.method, session.job.change),
        evaluation=evaluation,
        wanted=wanted,
    )
