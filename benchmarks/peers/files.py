"""Catalogs, exports and maps by the libraries alone, and the floors of the commands that have no peer."""

import io
import json
import os
import zlib
from pathlib import Path

import cdsapi
import intake_esm
import numpy as np
import pandas as pd
import xarray as xr
from gpflow.kernels import Matern32
from matplotlib.figure import Figure

from benchmarks.peers.stock_gpflow import optimised


def listed(folder, to):
    to.write_text(json.dumps([str(path) for path in folder.rglob("*.nc")]))


def searched(catalog, experiments=("historical", "ssp585")):
    found = intake_esm.esm_datastore(str(catalog)).search(
        experiment_id=list(experiments), variable_id=["pr", "prw", "zg"], table_id="Amon",
        require_all_on=["source_id", "member_id"],
    )  # fmt: skip
    return found.df


def published(results):
    links = (path for path in results.iterdir() if path.is_symlink())
    return [Path(folder, name) for link in links for folder, _, names in os.walk(link) for name in names]


def stamps(results):
    return [path.stat() for path in published(results)]


def checksums(results):
    return [zlib.crc32(path.read_bytes()) for path in published(results)]


def members(scenario, to, count):
    ensemble = xr.open_zarr(scenario / "ensemble.zarr", chunks=None)
    for number in range(count):
        ensemble.isel(realization=number).drop_encoding().to_netcdf(to / f"member_{number}.nc")


def series(scenario, to):
    pr = xr.open_zarr(scenario / "series.zarr", chunks=None)["pr"].load()
    rows = pr.isel(region=0, drop=True).to_dataframe().drop(columns=["pr", "run_index"])
    rows[list(pr["region_name"].values)] = pr.values.reshape(len(rows), -1)
    rows.to_csv(to / "series.csv", float_format="%.5g")


def change_factors(scenario, to):
    means = xr.open_zarr(scenario / "extremes.zarr", chunks=None)[
        ["pr_mean", "pr_mean_by_model", "region_pr_mean_by_model"]
    ]
    factors = means.isel(period=slice(1, None)) / means.isel(period=0, drop=True)
    factors.drop_encoding().to_netcdf(to / "factors.nc")
    factors["region_pr_mean_by_model"].to_dataframe().to_csv(to / "factors.csv")


def subset(scenario, to):
    pr = xr.open_zarr(scenario / "series.zarr", chunks=None)["pr"]
    means = pr.isel(region=0).sel(time=slice("2071", "2100")).mean("time")
    ranks = ((np.arange(5) + 0.5) / 5 * len(means)).astype(int)
    means.sortby(means).isel(realization=ranks).to_dataframe().to_csv(to / "subset.csv")


def empty_charts(count):
    for _ in range(count):
        figure = Figure(figsize=(9.5, 3.2), layout="constrained")
        figure.subplots()
        figure.savefig(io.BytesIO(), format="png", dpi=125)


def gauge_map(stations, to, step):
    table = pd.read_csv(stations)
    x, y = table[["lat", "lon"]].to_numpy(), table["rain"].to_numpy()
    model = optimised((x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std(), Matern32(lengthscales=[1.0, 1.0]))
    lat, lon = (np.arange(low - step, high + 2 * step, step) for low, high in zip(x.min(0), x.max(0), strict=True))
    points = np.stack(np.meshgrid(lat, lon, indexing="ij"), axis=-1).reshape(-1, 2)
    maps = (part.numpy().reshape(len(lat), -1) for part in model.predict_y((points - x.mean(axis=0)) / x.std(axis=0)))
    variables = {name: (("lat", "lon"), values) for name, values in zip(("mean", "variance"), maps, strict=True)}
    xr.Dataset(variables, {"lat": lat, "lon": lon}).to_netcdf(to)


def downloaded(downloads, to):
    client = cdsapi.Client(quiet=True, progress=False)
    for download in downloads:
        client.retrieve(download.dataset, download.request, str(to / download.path.name))
