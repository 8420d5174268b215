"""Drawing and writing members on one core, beside xsdba's adjustment and a bare NumPy draw."""

import os

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import xarray as xr

from benchmarks.common import best_of, finish, scratch, show, timed
from benchmarks.peers.ensembles import bare_rate
from benchmarks.worlds import Size, world
from downscaler.core.calendars import first_days
from downscaler.workflow.commands.opening import opened
from downscaler.workflow.main_job import read_scenario
from downscaler.workflow.projecting.scenario import Scenario
from downscaler.workflow.reading.candidates import find_candidates
from downscaler.workflow.reading.observed import read_observed
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import Training


def scenario_of(job, workplace):
    observed = read_observed(job, workplace)
    model = ensure(Training.of(job, Input.of(observed)), workplace)
    return Scenario.of(job, model, observed, *read_scenario(job, workplace, observed, find_candidates(job)))


def draw_and_write(ensemble):
    ensemble.create_arrays()
    layout, sampler = ensemble.layout, ensemble.samplers(0, ensemble.months(0))(0)
    array = layout.pr.open(ensemble.folder)
    for draw in range(layout.draws):
        array.write(draw, layout.sites.to_frame(sampler.draw((0, draw))))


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
        path, quiet = world(folder, Size(draws=100)), {"workers": 0, "log": "none"}
        with opened(path, "benchmark", **quiet) as (job, workplace):
            ensemble = scenario_of(job, workplace).ensemble(workplace, workplace.results.begin("plain"))
            values = ensemble.layout.count * len(ensemble.layout.months) * len(ensemble.layout.sites)
            show("Sites", len(ensemble.layout.sites))
            seconds = timed(draw_and_write, ensemble)[0]  # includes tying the run to the present day
            theirs = xsdba_rate(ensemble.layout.months, len(ensemble.layout.sites))
            show("Drawing and writing 100 members × 116 years, million values/s", values / seconds / 1e6)
            show("xsdba's adjustment, without writing, million values/s", theirs / 1e6)
            show("Ours over xsdba's", values / seconds / theirs, least=3)
            show("Bare NumPy draw and Zarr write, million values/s", bare_rate(folder) / 1e6)
        with opened(path, "benchmark", settings={"ensemble.draws": 500}, **quiet) as (job, workplace):
            scenario = scenario_of(job, workplace)
            plain = timed(draw_and_write, scenario.ensemble(workplace, workplace.results.begin("plain")))[0]
            ensure(scenario, workplace)
            stages = ("Simulating the present day", "Drawing members", "Pooling extremes and writing stores")
            whole = sum(workplace.progress.seconds[stage] for stage in stages)
            show("Extremes' addition to drawing and writing 500 members, %", 100 * (whole / plain - 1), most=150)
    finish()
