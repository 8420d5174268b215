"""Reading many small files and one large one, tables, and a large catalog, each beside its peer."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.common import best_of, command, finish, show
from downscaler import job
from downscaler.inputs.catalog import descriptor
from downscaler.inputs.fields import Request, read_field
from downscaler.inputs.target import read_record
from downscaler.sample.write import JOB

BOX = job.Box(lat=(30, 38), lon=(72, 82))


def fields(folder):
    time = pd.date_range("1950-01-01", periods=1200, freq="MS")
    coords = {"time": time, "lat": np.arange(-89.5, 90), "lon": np.arange(0.5, 360)}
    values = np.random.default_rng(0).random((1200, 180, 360), dtype=np.float32)
    whole = xr.Dataset({"pr": (tuple(coords), values, {"units": "mm/day"})}, coords)
    for count in (1, 60, 600):
        paths = [str(folder / f"{count}-{number}.nc") for number in range(count)]
        for path, rows in zip(paths, np.array_split(np.arange(1200), count), strict=True):
            whole.isel(time=rows).to_netcdf(path)

        def plain(paths=paths):
            with xr.open_mfdataset(paths) as dataset:
                return dataset["pr"].sel(lat=slice(28, 40), lon=slice(70, 84)).load()

        ours = best_of(2, read_field, paths, Request("pr", box=BOX))
        show(f"A basin from 100 global years in {count} files, s", ours)
        show("  xarray's open_mfdataset over ours", best_of(2, plain) / ours)


def tables(folder):
    for side in (20, 63):
        axes = {"time": (np.arange(420) + 0.5) / 12 + 1970, "lat": np.arange(side) / 4, "lon": np.arange(side) / 4}
        table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        table.assign(tp=np.random.default_rng(0).gamma(2, 1, len(table))).to_csv(folder / "long.csv", index=False)
        paths = [str(folder / "long.csv")]
        ours = best_of(2, read_record, paths, job.Target(paths=paths, units="mm/day"), None, None)
        show(f"A long table of {len(table):,} rows, s", ours)
        plain = best_of(2, lambda path: pd.read_csv(path).pivot(index="time", columns=["lat", "lon"]), paths[0])
        show("  pandas' read_csv and pivot over ours", plain / ours)


def catalog(folder):
    facets = {
        "source_id": [f"Model-{number}" for number in range(100)],
        "experiment_id": [
            "historical",
            "ssp126",
            "ssp245",
            "ssp370",
            "ssp585",
            "amip",
            "piControl",
            "1pctCO2",
            "hist-nat",
            "hist-GHG",
        ],
        "member_id": [f"r{number}i1p1f1" for number in range(1, 21)],
        "variable_id": ["pr", "tas", "prw", "zg", *(f"other{number}" for number in range(21))],
    }
    rows = pd.DataFrame(itertools.product(*facets.values()), columns=list(facets))
    rows = rows.assign(table_id="Amon", grid_label="gn", version="20200101")
    rows["path"] = "s3://bucket/CMIP6/" + rows["source_id"].str.cat(rows.iloc[:, 1:], sep="/")
    rows.to_csv(folder / "rows.csv", index=False)
    (folder / "catalog.json").write_text(json.dumps(descriptor("models") | {"catalog_file": "rows.csv"}))
    (folder / "job.yaml").write_text(
        JOB.replace("catalog: CMIP6", "catalog: catalog.json\n  common_to: [ssp126, ssp245, ssp370]")
    )
    show(f"`catalog search` on {len(rows):,} rows, s", command("catalog", "search", folder / "job.yaml"), most=5)


if __name__ == "__main__":
    for part in (fields, tables, catalog):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
    finish()
