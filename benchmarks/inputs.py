"""Reading and regridding, each beside the library that it calls; and what the quality checks add to reading."""

import time
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.common import THIN, beside, best_of, finish, heading, scratch, shared, show
from benchmarks.peers.reading import regridder
from benchmarks.worlds import SEED
from downscaler import job
from downscaler.core.geometry import Extent
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import coarsen
from downscaler.grids.weights import regridder_for
from downscaler.inputs.daily import read_days
from downscaler.inputs.gauges import series
from downscaler.inputs.gridded import fields
from downscaler.inputs.gridded.fields import Request, read_field
from downscaler.inputs.quality.values import Screen
from downscaler.inputs.target import read_record

BOX = Extent(lat=(30, 38), lon=(72, 82))


def row(what, ours, peer, least=THIN):
    beside(what, None, best_of(3, ours), best_of(3, peer), least)


def noise(months, lat, lon):
    coords = {"time": pd.date_range("1900-01-01", periods=months, freq="MS"), "lat": lat, "lon": lon}
    values = np.random.default_rng(SEED).random((months, len(lat), len(lon)), dtype=np.float32)
    return xr.DataArray(values, coords, tuple(coords), "pr", {"units": "mm/day"})


def plain_cut(paths):
    with xr.open_mfdataset(paths) as dataset:
        return dataset["pr"].sel(lat=slice(29, 39), lon=slice(71, 83)).load()


def files(folder):
    whole = noise(1200, np.arange(-89.5, 90), np.arange(0.5, 360))
    for count in (1, 60, 600):
        paths = [str(folder / f"{count}-{number}.nc") for number in range(count)]
        for path, rows in zip(paths, np.array_split(np.arange(1200), count), strict=True):
            whole.isel(time=rows).to_netcdf(path)
        ours = partial(read_field, paths, Request("pr", box=BOX))
        row(f"100 global years, {count} files", ours, partial(plain_cut, paths))


def plain_regrid(field):
    return regridder(field, (BOX.lat, BOX.lon))(field)


def regridding(folder):
    """Weights included, on both sides."""
    for months, step in ((72, 0.25), (720, 0.08)):
        noise(months, np.arange(29.5, 38.6, step), np.arange(71.5, 82.6, step)).to_netcdf(folder / f"{months}.nc")
        field = read_field([str(folder / f"{months}.nc")], Request("pr"))

        def ours(field=field):
            return coarsen(field, CoarseGrid(BOX, 2), regridder_for(job.Reanalysis()), quantity="pr")

        row(f"Regridding {months} months, {field[0].size:,} cells", ours, partial(plain_regrid, field))


def plain_table(path):
    return pd.read_csv(path).pivot(index="time", columns=["lat", "lon"])


def tables(folder):
    for side in (20, 63):
        axes = {"time": (np.arange(420) + 0.5) / 12 + 1970, "lat": np.arange(side) / 4, "lon": np.arange(side) / 4}
        table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        path = str(folder / "long.csv")
        table.assign(tp=np.random.default_rng(SEED).gamma(2, 1, len(table))).to_csv(path, index=False)
        ours = partial(read_record, [path], job.Target(paths=[path], units="mm/day"), None, None)
        row(f"A long CSV of {len(table):,} rows", ours, partial(plain_table, path))


def share_of_checks(read):
    """The time inside the quality step, its summary included, over the rest of the reading. The best of five."""
    spent = []

    def timing(function):
        def timed(*arguments):
            started = time.process_time()
            result = function(*arguments)
            spent.append(time.process_time() - started)
            return result

        return timed

    times = []
    with ExitStack() as stack:
        for owner, name in (
            (Screen, "_check"),
            (fields, "check_record"),
            (series, "check_record"),
            (series, "check_readings"),
        ):
            stack.enter_context(mock.patch.object(owner, name, timing(getattr(owner, name))))
        for _ in range(5):
            timing(read)()
            times.append((sum(spent[:-1]), spent[-1] - sum(spent[:-1])))
            spent.clear()
    return np.min(times, axis=0)


def checks(folder):
    data, days = shared() / "data", pd.date_range("1981", "2010-12-31")
    rain = np.random.default_rng(SEED).gamma(0.4, 5, (len(days), 40, 40)).astype(np.float32)
    grid = xr.DataArray(rain, {"time": days, "lat": np.arange(40) / 4, "lon": np.arange(40) / 4}, name="pr")
    grid.assign_attrs(units="mm").to_netcdf(folder / "days.nc", encoding={"pr": {"zlib": True, "complevel": 1}})
    pakistan, colorado = data / "daily/pakistan", data / "observed/stations"
    for what, reader, path, options in (
        ("ERA5, 1,023 months of 1,702 cells", read_record, data / "observed/long-grids/era5_tp_south_brazil.nc", {}),
        ("CESM2, 1,021 months of 81 cells", read_record, next(data.glob("models/uib/pr_*ssp585_r4*")), {}),
        ("30 years of days of 1,600 cells, as months", read_record, folder / "days.nc", {}),
        ("The same as days", read_days, folder / "days.nc", {}),
        ("A table of 394 cells", read_record, data / "observed/uib/uib_spatio_temporal.csv", {"units": "mm/day"}),
        ("A table of 376 monthly gauges", read_record, colorado / "colorado_monthly_precip.csv",
         {"units": "cm", "stations": str(colorado / "colorado_stations.csv")}),
        ("A table of 32 daily gauges", read_record, pakistan / "precip_as_published.csv",
         {"units": "mm", "stations": str(pakistan / "stations.csv")}),
        ("Station NetCDF of 59 daily gauges", read_record, data / "daily/trentino/daily_stations.nc", {}),
    ):  # fmt: skip
        checking, reading = share_of_checks(partial(reader, [str(path)], job.Source(**options), None, None))
        show(f"{what}: {checking:.3f} s of checks over {reading:.3f} s", checking / reading, most=0.25)


if __name__ == "__main__":
    heading("Input")
    for part in (files, regridding, tables, checks):
        with scratch() as folder:
            part(folder)
    finish()
