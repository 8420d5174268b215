"""`compare`: several methods on the same held-out years."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from downscaler.core.calendars import year_of
from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.inputs.credits import is_generated
from downscaler.job import METHODS, Job, Method
from downscaler.products.skill import scores as skill
from downscaler.stores.folder import without_nan
from downscaler.workflow.commands.evaluate import evaluation_fingerprint, held_out_masks, measures, score
from downscaler.workflow.fingerprints import fingerprint
from downscaler.workflow.session import JobLike, Options, Session, open_session

_DIFFERENCES = ("r2", "crps")


@dataclass(frozen=True)
class Compared:
    path: str
    comparison: dict[str, Any]


def compare(
    job: JobLike, *, methods: Sequence[str] | None = None, folds: int | None = None, **options: Unpack[Options]
) -> Compared:
    """Score each method as `evaluate` would, and publish `comparison/`.

    By default all methods that suit the job. `whole-basin:paper` is that method in the paper's form.
    """
    from downscaler.products.report.methods import comparison_page

    with open_session(job, "compare", **options) as session:
        has_pr = session.job.has_coarse_pr
        names = methods or [name for name in METHODS if has_pr or name != "qdm"]
        chosen = {name: _method(name, session.job) for name in names}
        if "qdm" in chosen and not has_pr:
            raise InputError("qdm needs the predictor `{variable: pr}`. Add it, or leave qdm out.")
        session.results.require_writable(["comparison"])
        wanted = fingerprint(evaluation_fingerprint(session), chosen, folds)
        with session.lock("comparison"):
            version = session.current("comparison", wanted)
            if version is None:
                comparison, folder = _compare(session, chosen, folds), session.results.begin("comparison")
                folder.write_json("comparison.json", comparison)
                folder["report.html"] = comparison_page(comparison)
                version = session.results.publish("comparison", folder, wanted, {})
        return Compared(session.results.location("comparison").url, json.loads(version.folder["comparison.json"]))


def _method(text: str, job: Job) -> Method:
    name, _, form = text.partition(":")
    known = [*METHODS, *(f"{n}:paper" for n, entry in METHODS.items() if "form" in entry.options)]
    if text not in known:
        raise InputError(f"There is no method '{text}'. {suggest(text, known)}")
    return job.method if text == job.method.name else Method(name=name, form="paper" if form else "anomalies")


def _compare(session: Session, methods: dict[str, Method], folds: int | None) -> dict[str, Any]:
    masks = held_out_masks(session, folds)
    resampled, facts = {}, {}
    for name, method in methods.items():
        scored = score(session, method, masks, None)
        resampled[name] = skill.resampled_scores(scored.forecast)
        facts[name] = {
            "fit_seconds": scored.fit_seconds,
            "chosen": [f.model.emulator.method.describe() for f in scored.folds],
        }
    resampled["climatology"] = skill.resampled_scores(scored.climatology)
    order = sorted(resampled, key=lambda name: resampled[name]["crps"][0])
    rows = {}
    for name in order:
        scores = resampled[name] | {
            f"{key}_difference": resampled[name][key] - resampled[order[0]][key] for key in _DIFFERENCES
        }
        rows[name] = {key: float(values[0]) for key, values in scores.items()} | facts.get(name, {"fit_seconds": None})
        rows[name]["intervals"] = {key: skill.interval(values) for key, values in scores.items()}
    years = year_of(scored.forecast["time"].values[[0, -1]])
    generated = is_generated(session.observations.credits)
    return without_nan(
        {
            "years": years.tolist(),
            "folds": len(masks),
            "measures": measures(session.job),
            "generated": generated,
            "methods": rows,
        }
    )
