"""The exports of one member's days on the demo's grid, beside pandas and xarray writing the same values."""

import shutil
import tracemalloc
from functools import partial

import xarray as xr

import downscaler
from benchmarks.common import THIN, TWICE, beside, finish, heading, scratch, show, timed
from downscaler.sample.write import write_world

YEARS = (2071, 2100)


def days_of(scenario):
    return xr.open_zarr(scenario / "daily.zarr").isel(realization=0).sel(time=slice(*map(str, YEARS)))


def by_pandas(scenario, to, files):
    """`files` has the variables of each of a cell's files."""
    days = days_of(scenario)[[name for names in files for name in names]].reset_coords(drop=True).load()
    cells = days.stack(cell=("lat", "lon")).dropna("cell")
    for cell in range(cells.sizes["cell"]):
        table = cells.isel(cell=cell).to_pandas()
        for names in files:
            table[names].round(3).to_csv(to / f"{cell}_{names[0]}.txt", sep=" ", index=len(files) > 1)


def by_xarray(scenario, to):
    days = days_of(scenario)[["pr", "tas", "pet"]].reset_coords(drop=True).drop_encoding()
    encoding = {name: {"chunksizes": (1, *days[name].shape[1:])} for name in days}
    days.to_netcdf(to / "forcing.nc", encoding=encoding)


def peak_memory(export, years):
    tracemalloc.start()
    export(years=years)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    with scratch() as folder:
        job = write_world(folder, models=1, daily=True)
        downscaler.run(job, settings={"ensemble.draws": 1}, workers=0, log="none")
        scenario, to = folder / "results/ssp585", folder / "export"
        peers = {
            "raven": (partial(by_pandas, files=[["pr", "tas", "tasmax", "tasmin", "pet"]]), TWICE),
            "swat": (partial(by_pandas, files=[["pr"], ["tasmax", "tasmin"], ["pet"]]), TWICE),
            "wflow": (by_xarray, THIN),
        }
        heading("30 years at every cell")
        for what, (peer, least) in peers.items():
            export = partial(downscaler.export, job, what, to=to, by=None if what == "wflow" else "sites")
            beside(f"export {what}", None, timed(export, years=YEARS)[0], timed(peer, scenario, to)[0], least)
            shutil.rmtree(to)
        export = partial(downscaler.export, job, "wflow", to=to)
        show(
            "Peak memory for 116 years over that for 58",
            peak_memory(export, None) / peak_memory(export, (1985, 2042)),
            most=1.2,
        )
    finish()


if __name__ == "__main__":
    main()
