"""Reading and regridding, each beside the library that it calls."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.common import THIN, beside, best_of, finish, heading, scratch
from benchmarks.peers.reading import regridder
from benchmarks.worlds import SEED
from downscaler import job
from downscaler.core.geometry import Extent
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import coarsen
from downscaler.grids.weights import regridder_for
from downscaler.inputs.gridded.fields import Request, read_field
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


if __name__ == "__main__":
    heading("Input")
    for part in (files, regridding, tables):
        with scratch() as folder:
            part(folder)
    finish()
