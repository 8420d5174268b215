"""Making and writing days, beside xsdba's daily adjustment. Each has one core. The data is generated."""

import json
import shutil

import numpy as np
import xarray as xr

import downscaler
from benchmarks.common import command, finish, scratch, show, timed
from benchmarks.worlds import SEED
from downscaler.sample.write import write_world

YEARS = 1985, 2100


def ours(job, draws, first_year=YEARS[0]):
    """Values per second while the days are made and written, and the process's peak memory in GB."""
    output = job.parent / "results"
    shutil.rmtree(output / "logs", ignore_errors=True)
    settings = [f"daily.draws={draws}", f"ensemble.years=[{first_year}, {YEARS[1]}]"]
    for name in ("evaluate", "run"):  # apart, so that TensorFlow's memory is not counted
        command(name, job, "--workers", 0, *(word for setting in settings for word in ("--set", setting)))
    log = json.loads(max((output / "logs").iterdir()).read_text())
    days = xr.open_zarr(output / "ssp585/daily.zarr")
    sites = int(days["pr"][0, 0].count())
    values = len([name for name in days.data_vars if "realization" in days[name].dims]) * days["pr"][..., 0, 0].size
    return values * sites / log["stages"]["Making days"], log["peak_memory_bytes"]["job"] / 1e9


def xsdba_rate(job, path):
    """Quantile delta mapping by month of one member's days, written to Zarr. Its training is not timed."""
    import xsdba

    days = xr.open_zarr(job.parent / "results/ssp585/daily.zarr")["pr"].reset_coords(drop=True)
    ref, sim = (
        days[number].stack(site=("lat", "lon")).dropna("site").drop_vars(["site", "lat", "lon", "realization"]).load()
        + 0.01
        for number in (0, 1)
    )
    ref, sim = (part.assign_attrs(units="mm/d") for part in (ref, sim))
    today = {"time": slice("1985", "2014")}
    trained = xsdba.QuantileDeltaMapping.train(
        ref.sel(today), sim.sel(today), nquantiles=20, kind="*", group="time.month"
    )

    def member(sim):
        trained.adjust(sim).astype(np.float32).to_dataset(name="pr").to_zarr(path, mode="w", zarr_format=2)

    member(sim.sel(today))  # compiles
    return sim.size / timed(member, sim)[0]


def on_demand(job):
    days = downscaler.open_days(job).isel(realization=slice(-2, None))[["pr", "tas", "tasmax", "tasmin", "pet"]]
    days.isel(time=0).compute(scheduler="sync")  # imports
    seconds, made = timed(days.compute, scheduler="sync")
    return sum(int(values.count()) for values in made.values()) / seconds


if __name__ == "__main__":
    with scratch() as folder:
        job = write_world(folder, seed=SEED, models=1, variables=("pr", "tas", "prw", "zg"), daily=True)
        command("train", job, "--workers", 0)
        _, short = ours(job, 2, first_year=2071)
        _, few = ours(job, 2)
        rate, many = ours(job, 10)
        peer = xsdba_rate(job, folder / "xsdba.zarr")
        show("Days of five variables with their series and indices, million values a second", rate / 1e6)
        show("The same on demand, in memory", on_demand(job) / 1e6)
        show("xsdba", peer / 1e6)
        show("Ours over xsdba's", rate / peer, least=5)
        show("Peak memory with 2 members of 116 years, GB", few)
        show("  with 10 members, over that", many / few, most=1.15)
        show("  over that with 30 years", few / short, most=1.15)
    finish()
