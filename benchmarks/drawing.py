"""Drawing and writing members on one core, beside xsdba's adjustment and a bare NumPy draw."""

import os
import tempfile
from pathlib import Path

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import xarray as xr
import zarr

from benchmarks.common import best_of, finish, show, timed
from benchmarks.worlds import world
from downscaler.analysis.regions import Regions
from downscaler.months import first_days
from downscaler.outputs.model_files import load_model
from downscaler.pipeline.commands.train import ensure_model
from downscaler.pipeline.projecting import project
from downscaler.pipeline.reading.candidates import find_candidates
from downscaler.pipeline.reading.plan import make_plan
from downscaler.pipeline.session import open_session


def projection_of(session):
    model, candidates = load_model(ensure_model(session).folder.url), find_candidates(session.job)
    plan = make_plan(session, candidates, candidates.selection.runs, temperature=False)
    regions = Regions.of(session.job.region, model.sites)
    return project.set_up(session, plan, regions, None, model, "benchmark")


def draw_and_write(projection):
    layout, sampler = projection.layout, projection.sampler(0)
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


def bare_rate(folder, shape=(1392, 394), count=100):
    """Values per second of normal random numbers written to Zarr: the floor."""
    array = zarr.create_array(
        folder / "bare.zarr", shape=(count, *shape), chunks=(1, *shape), dtype="f4", zarr_format=2, overwrite=True
    )
    rng = np.random.default_rng(0)

    def fill():
        for number in range(count):
            array[number] = rng.standard_normal(shape, dtype=np.float32)

    return array.size / best_of(2, fill)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        job = world(Path(scratch), **{"ensemble.draws": 100})
        with open_session(job, "benchmark", workers=0, log="none") as session:
            projection = projection_of(session)
            values = projection.layout.count * len(projection.layout.months) * len(projection.layout.sites)
            show("Sites", len(projection.layout.sites))
            seconds = timed(draw_and_write, projection)[0]  # includes tying the run to the present day
            theirs = xsdba_rate(projection.layout.months, len(projection.layout.sites))
            show("Drawing and writing 100 members × 116 years, million values/s", values / seconds / 1e6)
            show("xsdba's adjustment, without writing, million values/s", theirs / 1e6)
            show("Ours over xsdba's", values / seconds / theirs, least=3)
            show("Bare NumPy draw and Zarr write, million values/s", bare_rate(Path(scratch)) / 1e6)
        with open_session(job, "benchmark", settings={"ensemble.draws": 500}, workers=0, log="none") as session:
            session.cache = {}  # so that the thresholds are simulated again, and counted
            projection, series = project.prepare_runs(session, projection_of(session))
            plain = timed(draw_and_write, projection)[0]
            project.pool_extremes(session, projection, series, *project.draw_members(session, projection))
            stages = session.progress.seconds
            whole = stages["Simulating the present day"] + stages["Drawing members"] + stages["Pooling extremes"]
            show("Extremes' addition to drawing and writing 500 members, %", 100 * (whole / plain - 1), most=150)
    finish()
