"""Projecting one scenario: from a trained model and checked runs to published stores."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.analysis.model import Model
from downscaler.analysis.own_change import own_statistics
from downscaler.analysis.regions import Regions
from downscaler.analysis.temperature import SiteTemperature
from downscaler.analysis.thresholds import Thresholds
from downscaler.analysis.weights import model_weights
from downscaler.errors import InputError
from downscaler.inputs.credits import merged
from downscaler.inputs.fields import AbsentError
from downscaler.metrics.groups import area_mean
from downscaler.months import within
from downscaler.outputs import cf
from downscaler.outputs.extremes_store import effective_years, extremes_dataset
from downscaler.outputs.member_array import on_time_axis
from downscaler.outputs.model_files import load_model
from downscaler.outputs.results import RECEIPTS, Version
from downscaler.outputs.scenario_stores import DrivingRun, Layout
from downscaler.pipeline.candidates import Candidates, gcms_of
from downscaler.pipeline.drawing import Block, Copies, Drawn, Projection, RunSeries
from downscaler.pipeline.fingerprints import fingerprint
from downscaler.pipeline.observations import read_site_temperature
from downscaler.pipeline.plan import Plan
from downscaler.pipeline.session import Session
from downscaler.storage import cached

CHANGE_NOTES = {
    "gcm": "The slow change in each season's mean and relative spread is imposed from the driving "
    "run's own precipitation at the coarse scale. It is not validated.",
    "predictors": "The change is the predictors' whole change, passed through a model that was "
    "fitted on month-to-month weather. With moisture or temperature it can be far too large.",
}


def site_temperature(session: Session, candidates: Candidates) -> SiteTemperature | None:
    """None where the reanalysis or a run lacks it: temperature is an extra."""
    if not session.job.ensemble.temperature:
        return None
    try:
        temperature = read_site_temperature(session.job, session.target.sites)
    except AbsentError:
        return None
    except InputError as error:
        session.progress.say(f"No temperature is written: {error}")
        return None
    if not candidates.have_temperature:
        session.progress.say("No temperature is written: not every run has tas")
        return None
    return temperature


def project(
    session: Session,
    plan: Plan,
    regions: Regions,
    temperature: SiteTemperature | None,
    *,
    model: Version,
    model_key: str,
    evaluation: Version,
    wanted: str,
) -> Version:
    """Call with the scenario's lock held."""
    if problem := next(filter(None, (item.temperature_problem for item in plan.runs)), None):
        session.progress.say(f"No temperature is written: {problem}")
        temperature = None
    scenario = gcms_of(session.job).scenario
    projection = set_up(session, plan, regions, temperature, load_model(model.folder.url), model_key)
    projection, series = prepare_runs(session, projection)
    blocks, drawn = draw_members(session, projection)
    extremes = pool_extremes(session, projection, series, blocks, drawn)
    layout, folder = projection.layout, projection.folder
    with session.progress.stage("Writing stores and report"):
        attrs = _attributes(session, plan, temperature)
        tas = None if temperature is None else np.array([run.tas for run in series])
        own = np.array([on_time_axis(np.c_[r.own_pr, r.extrapolated], r.months, layout.months) for r in series])
        stores = {
            "ensemble": layout.ensemble(),
            "extremes": extremes,
            "series": layout.series(own[..., 0], own[..., 1], tas),
            "observed": layout.observed(session.observations.target, temperature),
        } | ({} if temperature is None else {"temperature": layout.temperature()})
        tasks = [
            partial(cf.write_store, store.assign_attrs(attrs), folder / f"{name}.zarr")
            for name, store in stores.items()
        ]
        session.workers.gather(_call, tasks, [f"write {name}" for name in stores])
        from downscaler.outputs.report.scenario import write_report

        write_report(folder, json.loads(evaluation.folder["skill.json"]), session.workers.map("report"))
    summary = {
        "scenario": scenario,
        "model": model_key,
        "models": list(layout.model_weights),
        "runs": len(layout.runs),
        "members": layout.count,
        "newly_drawn": sum(part.newly_drawn for part in drawn),
        "years": list(layout.years),
        "sites": len(layout.sites),
        "left_out": plan.left_out,
        "generated": "generated" in attrs,
    }
    known = {
        name: crc for chunks in [s.chunks for s in series] + [d.chunks for d in drawn] for name, crc in chunks.items()
    }
    version = session.results.publish(scenario, folder, wanted, summary, known)
    in_use = {*projection.run_keys, *(projection.tally_key(b.run, b.draws) for b in blocks)}
    for name in set(projection.work.names()) - in_use:
        (projection.work / name).clear()
    return version


def _call(task: partial) -> None:
    task()


def set_up(
    session: Session, plan: Plan, regions: Regions, temperature: SiteTemperature | None, model: Model, model_key: str
) -> Projection:
    job, scenario = session.job, gcms_of(session.job).scenario
    work = session.results.cache / scenario
    regions_key = fingerprint(regions.names, fingerprint(regions.area.tobytes()))
    key = fingerprint(model_key, regions_key, job.extremes.events)
    with session.progress.stage("Simulating the present day"):
        fit = partial(Thresholds.fit, model, regions, job.extremes.events, session.workers.map("thresholds"))
        thresholds = cached(session.cache, f"thresholds/{key}", Thresholds, fit)
    runs = tuple(item.run for item in plan.runs)
    run_keys = tuple(
        fingerprint(model_key, str(i.run), i.reference, job.ensemble.seed, plan.reader.key_of(i.run)) for i in plan.runs
    )
    driving = tuple(DrivingRun(i.run.source_id, i.run.variant_label, i.reference) for i in plan.runs)
    layout = Layout(model.sites, regions, driving, job.ensemble.draws, job.years, {})
    normal = None if temperature is None else temperature.normal(job.periods.present)
    folder = session.results.begin(scenario)
    folder.write_json("plan.json", {"members": layout.count})
    return Projection(model, layout, plan.reader, runs, run_keys, thresholds, key, normal, folder, work)


def prepare_runs(session: Session, projection: Projection) -> tuple[Projection, list[RunSeries]]:
    """The projection comes back with its models' weights."""
    runs, record = projection.layout.runs, session.observations.target
    with session.progress.stage("Preparing runs", len(runs)) as advance:
        names = [f"prepare {run.source_id}" for run in runs]
        series = session.workers.gather(projection.prepare, range(len(runs)), names, on_done=lambda _: advance(1))
    present = record.during(within(record.months, session.job.periods.present))
    weights = model_weights(
        gcms_of(session.job).weights,
        [run.source_id for run in runs],
        [s.own_pr[within(s.months, run.reference)] for run, s in zip(runs, series, strict=True)],
        area_mean(present.values, projection.layout.regions.area[0]),
        present.months,
    )
    return replace(projection, layout=replace(projection.layout, model_weights=weights)), series


def draw_members(session: Session, projection: Projection) -> tuple[list[Block], list[Drawn]]:
    copies: dict[str, Copies] = defaultdict(list)
    for version in reversed(session.results.versions(gcms_of(session.job).scenario)):
        for name in (version / RECEIPTS).names():
            for key, chunks in (version.read_json(f"{RECEIPTS}/{name}") or {}).items():
                copies[key].append((version, chunks))
    blocks = [
        Block(run, draws, {draw: copies[projection.member_key(run, draw)] for draw in draws})
        for draws in projection.draw_ranges()
        for run in range(len(projection.runs))
    ]
    names = [f"draw {projection.runs[block.run].source_id}" for block in blocks]
    with session.progress.stage("Drawing members", projection.layout.count) as advance:
        return blocks, session.workers.gather(projection.draw, blocks, names, on_done=lambda b: advance(len(b.draws)))


def pool_extremes(
    session: Session, projection: Projection, series: list[RunSeries], blocks: list[Block], drawn: list[Drawn]
) -> xr.Dataset:
    layout, job = projection.layout, session.job
    of_model = np.array([[run.source_id == name for run in layout.runs] for name in layout.model_weights])
    lengths = [[last - first + 1 for first, last in projection.periods(run)] for run in range(len(layout.runs))]
    independent, weights = (of_model @ np.array(lengths), np.array(list(layout.model_weights.values())))
    of_run: NDArray = weights / of_model.sum(axis=1) @ of_model
    shares = [of_run[block.run] * len(block.draws) / layout.draws for block in blocks]
    yearly = {name: np.tensordot(shares, [part.yearly[name] for part in drawn], 1) for name in drawn[0].yearly}
    references = {run.reference for run in layout.runs}
    periods = [references.pop() if len(references) == 1 else job.periods.present, *job.horizons]
    own = [
        own_statistics(
            [(series[n].months, series[n].own_pr, projection.periods(n)) for n in np.flatnonzero(runs)],
            job.extremes.water_year_start,
        )
        for runs in of_model
    ]
    with session.progress.stage("Pooling extremes"):
        pool = partial(projection.pool, effective_years(independent, weights))
        parts: Iterable[xr.Dataset] = session.workers.map("extremes")(pool, range(len(projection.place_slices)))
        pooled = xr.concat(parts, "place")
        return extremes_dataset(
            layout,
            pooled,
            projection.thresholds,
            job.extremes,
            periods=periods,
            independent_years=independent,
            yearly=yearly,
            own=own,
        )


def _attributes(session: Session, plan: Plan, temperature: SiteTemperature | None) -> dict[str, Any]:
    job = session.job
    credits = session.observations.credits | (temperature.credits if temperature else {})
    credits |= merged(item.credits for item in plan.runs)
    attrs = cf.provenance(job, credits, session.regridder) | {
        "scenario": gcms_of(job).scenario,
        "change": job.change,
        "change_note": CHANGE_NOTES[job.change],
        "reference_period": "{}-{}".format(*job.periods.present),
        "target": cf.without_secrets(json.dumps(list(session.observations.target.credits))),
        "left_out": cf.without_secrets(json.dumps(plan.left_out)),
    }
    if stand_ins := [item for item in plan.runs if item.reference != job.periods.present]:
        attrs["reference_note"] = "{}-{} stands in for {}, which these runs do not cover: {}.".format(
            *stand_ins[0].reference, attrs["reference_period"], ", ".join(str(item.run) for item in stand_ins)
        )
    return attrs
