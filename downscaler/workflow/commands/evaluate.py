"""`evaluate`: score the method on years that it has not seen, and publish `evaluation/`."""

import json
import time
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import on_time_axis, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.job import Job, Method
from downscaler.model.methods.base import year_blocks
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.products.skill import scores as skill
from downscaler.products.skill.datasets import hindcast_dataset, maps_dataset
from downscaler.products.skill.hindcast import Fold, hindcast
from downscaler.stores import cf
from downscaler.stores.folder import Folder, without_nan
from downscaler.stores.member_array import MemberArray
from downscaler.stores.publishing import Version
from downscaler.workflow.commands.train import fit
from downscaler.workflow.fingerprints import fingerprint
from downscaler.workflow.session import JobLike, Options, Session, open_session

DEFAULT_FOLDS = 5  # where a job has no test years
LEAST_MEMBERS, MOST_MEMBERS = 20, 200  # fewer span no 90% interval, and more change no score
_VALUES_AT_ONCE, _LEAST_CHUNKS = 2 * 10**7, 2  # a chunk is a task


@dataclass(frozen=True)
class Evaluated:
    path: str
    skill: dict[str, Any]


@dataclass(frozen=True)
class Scored:
    folds: list[Fold]
    forecast: xr.Dataset
    climatology: xr.Dataset
    fit_seconds: float  # per fold


def evaluate(job: JobLike, *, folds: int | None = None, **options: Unpack[Options]) -> Evaluated:
    """Fit on `train` and predict `test`, or cross-validate over `folds` blocks of years."""
    with open_session(job, "evaluate", **options) as session:
        version = ensure_evaluation(session, folds, any_folds=False)
        return Evaluated(session.results.location("evaluation").url, json.loads(version.folder["skill.json"]))


def hindcast_members(job: Job) -> int:
    return min(max(job.ensemble.draws, LEAST_MEMBERS), MOST_MEMBERS)


def evaluation_fingerprint(session: Session) -> str:
    return fingerprint(session.model_fingerprint, hindcast_members(session.job), session.job.ensemble.seed)


def ensure_evaluation(session: Session, folds: int | None, *, any_folds: bool) -> Version:
    session.results.require_writable(["evaluation"])
    wanted = evaluation_fingerprint(session)
    folds = folds or (None if session.job.periods.test else DEFAULT_FOLDS)
    with session.lock("evaluation"):
        version = session.current("evaluation", wanted)
        if version and (any_folds or version.summary["folds"] == folds):
            return version
        masks = held_out_masks(session, folds)
        folder = session.results.begin("evaluation")
        scored = score(session, session.job.method, masks, folder)
        summary = _summarise(session, scored, folds)
        attrs = cf.provenance(session.job, session.observations.credits, session.regridder)
        sites = session.observations.target.sites
        cf.write_store(hindcast_dataset(sites, *_layout(session, masks)).assign_attrs(attrs), folder / "hindcast.zarr")
        maps = maps_dataset(sites, skill.site_scores(scored.forecast), scored.folds[-1].model.emulator.method.maps())
        cf.write_store(maps.assign_attrs(attrs), folder / "maps.zarr")
        folder.write_json("skill.json", without_nan(summary | {"generated": attrs.get("generated")}))
        return session.results.publish("evaluation", folder, wanted, {"folds": folds})


def held_out_masks(session: Session, folds: int | None) -> list[NDArray]:
    months, test = session.observations.target.months, session.job.periods.test
    years = len(np.unique(year_of(months)))
    if folds is None and test:
        return [within(months, test)]
    folds = folds or DEFAULT_FOLDS
    if not 2 <= folds <= years or years - -(-years // folds) < 4:
        raise InputError(
            f"--folds {folds}: each fold needs a year to score and four to fit, and the job has {years} years."
        )
    return year_blocks(months, folds)


def score(session: Session, method: Method, masks: list[NDArray], folder: Folder | None) -> Scored:
    """Writes the members under `folder`, if there is one."""
    observations, ensemble = session.observations, session.job.ensemble
    record, folds, seconds = observations.target, [], 0.0
    with session.progress.stage(f"Evaluating {method.name}", len(masks) + 1) as advance:
        for mask in masks:
            years = np.unique(year_of(record.months[~mask]))
            started = time.perf_counter()
            model = fit(session, years, (int(years[0]), int(years[-1])), method)
            seconds += time.perf_counter() - started
            features = model.features.of_reanalysis(observations.predictors, record.months)
            tasks = Tasks("thresholds", uuid.uuid4().hex)
            thresholds = Thresholds.fit(model, Regions.whole(record.sites), (), tasks, spi=False)
            at_sites = session.workers.compute(thresholds).sites.monthly
            folds.append(Fold(model, record.during(~mask), record.during(mask), features.during(mask), at_sites))
            advance(1)
        array, axis, draws = _layout(session, masks)
        chunks = range(len(array.chunk_names(0)))
        parts = session.workers.map("hindcast")(
            partial(_chunk, folds, array, axis, draws, ensemble.seed, folder), chunks
        )
        forecast, climatology = (xr.concat(each, "time") for each in zip(*filter(None, parts), strict=True))
    return Scored(folds, forecast, climatology, seconds / len(masks))


def _layout(session: Session, masks: list[NDArray]) -> tuple[MemberArray, NDArray, int]:
    record, draws = session.observations.target, hindcast_members(session.job)
    scored = record.months[np.any(masks, axis=0)]
    axis = np.arange(scored[0], scored[-1] + 1)
    years = min(_VALUES_AT_ONCE // (12 * draws * len(record.sites)), -(-len(axis) // (12 * _LEAST_CHUNKS)))
    most_months = 12 * max(1, years)
    return MemberArray("hindcast.zarr/pr", len(axis), record.sites.shape, most_months), axis, draws


def _chunk(
    folds: list[Fold], array: MemberArray, axis: NDArray, draws: int, seed: int, folder: Folder | None, chunk: int
) -> tuple[xr.Dataset, xr.Dataset] | None:
    months = axis[chunk * array.chunk_months :][: array.chunk_months]
    result = hindcast(folds, months, draws, seed)
    if result is None:
        return None
    for number, member in enumerate(result.members if folder else ()):
        values = on_time_axis(member, result.forecast["time"].values, months)
        array.write(folder, number, folds[0].model.sites.to_frame(values), chunk)  # type: ignore[arg-type]
    return result.forecast, result.climatology


def measures(job: Job) -> str:
    if job.mos:
        return "model output statistics, in which GCM and observed months share only the seasonal cycle"
    if any(predictor.variable == "pr" and not predictor.lag for predictor in job.predictors):
        return "disaggregation of coarse precipitation"
    return "prediction from the predictors"


def _summarise(session: Session, scored: Scored, folds: int | None) -> dict[str, Any]:
    job, forecast, sites = session.job, scored.forecast, session.observations.target.sites
    months = forecast["time"].values
    return {
        "method": job.method.name,
        "measures": measures(job),
        "folds": folds,
        "years": [int(year_of(months[0])), int(year_of(months[-1]))],
        "members": hindcast_members(job),
        "units": "mm day-1",
        "chosen": [fold.model.emulator.method.describe() for fold in scored.folds],
        "scores": skill.summarise(forecast, sites),
        "baselines": {"climatology": skill.summarise(scored.climatology, sites)},
        "observed_structure": skill.structure(forecast["observed"].values[None], months, sites),
    }
