"""`train`: fit on every year of `train` and `test`, and publish `model/`."""

import uuid
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years
from downscaler.core.tasks import Tasks
from downscaler.inputs.credits import is_generated
from downscaler.job import Method
from downscaler.model.trained import Model
from downscaler.stores.model_files import save_model
from downscaler.stores.publishing import Version
from downscaler.workflow.session import JobLike, Options, Session, open_session


@dataclass(frozen=True)
class Trained:
    path: str
    summary: dict[str, Any]


def train(job: JobLike, **options: Unpack[Options]) -> Trained:
    """Fit the job's method, unless `model/` is already up to date."""
    with open_session(job, "train", **options) as session:
        summary = ensure_model(session).summary
        return Trained(session.results.location("model").url, summary)


def ensure_model(session: Session) -> Version:
    session.results.require_writable(["model"])
    wanted, periods = session.model_fingerprint, session.job.periods
    with session.lock("model"):
        if version := session.current("model", wanted):
            return version
        sites = session.observations.target.sites
        with session.progress.stage(f"Training {session.job.method.name}"):
            model = fit(session, np.array(periods.fitted), periods.present)
        folder = session.results.begin("model")
        save_model(model, folder)
        unused = {e.predictor.label: len(e.left_out) for e in model.features.encoders if len(e.left_out)}
        for label, count in unused.items():
            session.progress.say(f"Left out {count} coarse cells of {label} that are below ground or missing at times")
        summary = {
            "method": session.job.method.name,
            "sites": len(sites),
            "months": len(session.observations.target.months),
            "chosen": model.emulator.method.describe(),
            "coarse_cells_left_out": unused,
            "generated": is_generated(model.credits),
        }
        return session.results.publish("model", folder, wanted, summary)


def fit(session: Session, years: NDArray, reference: Years, method: Method | None = None) -> Model:
    method = method or session.job.method
    tasks, change = Tasks("fit", uuid.uuid4().hex), session.job.change
    return session.workers.compute(
        Model.fit(session.observations, years, reference=reference, method=method, change=change, tasks=tasks)
    )
