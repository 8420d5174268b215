"""Projecting one scenario: from a trained model and checked runs to published stores."""

import json
import operator
from functools import partial

import numpy as np
import xarray as xr

from downscaler.core.calendars import on_time_axis
from downscaler.core.regions import Regions
from downscaler.model.temperature import SiteTemperature
from downscaler.stores import cf
from downscaler.stores.model_files import load_model
from downscaler.stores.publishing import Version
from downscaler.stores.scenario import Layout
from downscaler.workflow.projecting.attributes import scenario_attributes
from downscaler.workflow.projecting.drawing import draw_members
from downscaler.workflow.projecting.extremes import pool_extremes
from downscaler.workflow.projecting.preparing import RunSeries, prepare_runs
from downscaler.workflow.projecting.projection import set_up
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.plan import Plan
from downscaler.workflow.session import Session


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
    attrs = scenario_attributes(session, plan, temperature)
    with session.progress.stage("Writing stores and report"):
        stores = _stores(session, layout, series, temperature) | {"extremes": extremes}
        writes = [partial(cf.write_store, s.assign_attrs(attrs), folder / f"{name}.zarr") for name, s in stores.items()]
        session.workers.gather(operator.call, writes, [f"write {name}" for name in stores])
        from downscaler.products.report.scenario import write_report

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
    known = {name: crc for part in (series, drawn) for item in part for name, crc in item.chunks.items()}
    version = session.results.publish(scenario, folder, wanted, summary, known)
    in_use = {*projection.run_keys, *(projection.tally_key(b.run, b.draws) for b in blocks)}
    for name in set(projection.work.names()) - in_use:
        (projection.work / name).clear()
    return version


def _stores(
    session: Session, layout: Layout, series: list[RunSeries], temperature: SiteTemperature | None
) -> dict[str, xr.Dataset]:
    tas = None if temperature is None else np.array([run.tas for run in series])
    own = np.array([on_time_axis(np.c_[r.own_pr, r.extrapolated], r.months, layout.months) for r in series])
    return {
        "ensemble": layout.ensemble(),
        "series": layout.series(own[..., 0], own[..., 1], tas),
        "observed": layout.observed(session.observations.target, temperature),
    } | ({} if temperature is None else {"temperature": layout.temperature()})
