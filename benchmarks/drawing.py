"""Drawing and writing members on one core, beside xsdba's adjustment and a bare NumPy draw."""

import os

from downscaler.inputs.regions import read_regions

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import xarray as xr

from benchmarks.common import best_of, finish, scratch, show, timed
from benchmarks.peers.ensembles import bare_rate
from benchmarks.worlds import Size, world
from downscaler.core.calendars import first_days
from downscaler.stores.model_files import load_model
from downscaler.workflow.commands.train import ensure_model
from downscaler.workflow.projecting.drawing import draw_members
from downscaler.workflow.projecting.extremes import pool_extremes
from downscaler.workflow.projecting.preparing import prepare_runs, sampler_of
from downscaler.workflow.projecting.projection import set_up
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.plan import make_plan
from downscaler.workflow.session import open_session


def projection_of(session):
    model, candidates = load_model(ensure_model(session).folder.url), find_candidates(session.job)
    plan = make_plan(session, candidates, candidates.selection.runs, temperature=False)
    regions = read_regions(session.job.region, model.sites)
    return set_up(session, plan, regions, None, model, "benchmark")


def draw_and_write(projection):
    layout, sampler = projection.layout, sampler_of(projection, 0)
    for draw in range(layout.draws):
        layout.pr.write(projection.folder, draw, layout.sites.to_frame(sampler.draw((0, draw))))


def xsdba_rate(months, sites):
    import xsdba

    values = np.random.default_rng(0).gamma(4, 0.5, (3, len(months), sites)).astype(np.float32)
    ref, hist, sim = (
        xr.DataArray(v, {"time": first_days(months)}, ("time", "site"), attrs={"units": "mm/d"}) for v in values
    )
    trained = xsdba.QuantileDeltaMapping.train(ref[:360], hist[:360], nquantiles=20, kind="*", group="time.month")
    return sim.size / best_of(4, lambda: trained.adjust(sim).values)


if __name__ == "__main__":
    with scratch() as folder:
        job = world(folder, Size(draws=100))
        with open_session(job, "benchmark", workers=0, log="none") as session:
            projection = projection_of(session)
            values = projection.layout.count * len(projection.layout.months) * len(projection.layout.sites)
            show("Sites", len(projection.layout.sites))
            seconds = timed(draw_and_write, projection)[0]  # includes tying the run to the present day
            theirs = xsdba_rate(projection.layout.months, len(projection.layout.sites))
            show("Drawing and writing 100 members × 116 years, million values/s", values / seconds / 1e6)
            show("xsdba's adjustment, without writing, million values/s", theirs / 1e6)
            show("Ours over xsdba's", values / seconds / theirs, least=3)
            show("Bare NumPy draw and Zarr write, million values/s", bare_rate(folder) / 1e6)
        with open_session(job, "benchmark", settings={"ensemble.draws": 500}, workers=0, log="none") as session:
            session.cache = {}  # so that the thresholds are simulated again, and counted
            projection, series = prepare_runs(session, projection_of(session))
            plain = timed(draw_and_write, projection)[0]
            pool_extremes(session, projection, series, *draw_members(session, projection))
            stages = session.progress.seconds
            whole = stages["Simulating the present day"] + stages["Drawing members"] + stages["Pooling extremes"]
            show("Extremes' addition to drawing and writing 500 members, %", 100 * (whole / plain - 1), most=150)
    finish()
