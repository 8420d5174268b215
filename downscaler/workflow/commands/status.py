"""`status`: what is done, out of date or under way."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.stores.folder import Folder
from downscaler.stores.publishing import MANIFEST, RECEIPTS
from downscaler.workflow.commands.evaluate import evaluation_fingerprint
from downscaler.workflow.commands.run import finished
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.session import JobLike, Options, Session, open_session


@dataclass(frozen=True)
class State:
    state: str
    path: str | None
    members_done: int | None = None  # of a build that is running or was interrupted
    members: int | None = None


def status(job: JobLike, **options: Unpack[Options]) -> dict[str, State]:
    """The state of the model, the evaluation and the job's scenario."""
    with open_session(job, None, **options) as session:
        results, states = session.results, {}
        for name in ["model", "evaluation", *([session.job.gcms.scenario] if session.job.gcms else [])]:
            versions, published = results.versions(name), results.published(name)
            progress = _progress(versions[-1]) if versions and not versions[-1].get(MANIFEST) else (None, None)
            if published is None:
                states[name] = State("not done", None, *progress)
            else:
                state = "damaged" if published.damaged(read_all=False) else _freshness(session, name)
                states[name] = State(state, results.location(name).url, *progress)
        return states


def _freshness(session: Session, name: str) -> str:
    with suppress(InputError):
        if name == "model":
            current = session.current(name, session.model_fingerprint)
        elif name == "evaluation":
            current = session.current(name, evaluation_fingerprint(session))
        else:
            current = finished(session, find_candidates(session.job))
        return "up to date" if current else "out of date"
    return "published, but its inputs cannot be found"


def _progress(folder: Folder) -> tuple[int | None, int | None]:
    plan = folder.read_json("plan.json")
    receipts = (folder.read_json(f"{RECEIPTS}/{name}") or {} for name in (folder / RECEIPTS).names())
    return (sum(map(len, receipts)), plan["members"]) if plan else (None, None)
