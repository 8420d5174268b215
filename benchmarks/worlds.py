"""Generated worlds of a given size. Their seed is one that nothing was tuned on."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from ruamel.yaml import YAML

import downscaler
from downscaler.core.sites import Sites
from downscaler.inputs.catalog.opening import descriptor
from downscaler.inputs.outlines import share_inside
from downscaler.sample.write import OUTLINE, write_world

SEED = 2027
_LAST_OBSERVED_YEAR = 2014
_SITES_AT_ONE_DEGREE = 25


@dataclass(frozen=True)
class Size:
    """By default that of the Upper Indus, with one GCM run."""

    sites: int = 394
    years: int = 42  # observed; the last sixth is held out
    models: int = 1
    runs: int = 1  # per model
    draws: int = 20
    files: int = 1  # per reanalysis variable


SMALL = Size(sites=100, years=6, draws=10)
LARGE = Size(sites=1000, years=60, models=5, runs=2, draws=10, files=10)


def world(folder, size):
    """The path of the demo's job, in a world of this size."""
    step = 1 / round(np.sqrt(size.sites / _SITES_AT_ONE_DEGREE))
    first, last = _LAST_OBSERVED_YEAR - size.years + 1, _LAST_OBSERVED_YEAR
    path = write_world(
        folder, seed=SEED, step=step, models=size.models, runs=size.runs, observed=(first, last),
        variables=("pr", "prw", "zg"),
    )  # fmt: skip
    _write_outline(folder / "basin.geojson", step, size.sites)
    for whole in list(folder.glob("era5/*.nc")):
        _split(whole, size.files)
    job, split = YAML().load(path), last - size.years // 6
    job["periods"] |= {"train": [first, split], "test": [split + 1, last], "reference": [max(first, 1985), last]}
    job["ensemble"] |= {"draws": size.draws, "years": [1985, 2100]}
    YAML().dump(job, path)
    return path


def _write_outline(path, step, sites):
    frame = Sites.of_grid(np.arange(30, 38.001, step), np.arange(72, 82.001, step))
    outlines = [OUTLINE.buffer(width) for width in np.linspace(-0.6, 0.6, 121)]
    outline = min(outlines, key=lambda shape: abs((share_inside(shape, frame) > 0).sum() - sites))
    path.write_text(json.dumps(shapely.geometry.mapping(outline)))


def _split(path, count):
    whole = xr.load_dataset(path, decode_times=False)
    path.unlink()
    for number, rows in enumerate(np.array_split(np.arange(whole.sizes["valid_time"]), count)):
        whole.isel(valid_time=rows).to_netcdf(path.with_stem(f"{path.stem}_{number:03d}"))


def last_log(path):
    return json.loads(max(Path(downscaler.load_job(path).output, "logs").iterdir()).read_text())


def remote_catalog(folder, rows):
    """A catalog like Pangeo's, of stores that are never opened."""
    facets = {
        "source_id": [f"Model-{number}" for number in range(rows // 5000)],
        "experiment_id": ["historical", "ssp126", "ssp245", "ssp370", "ssp585", *(f"other{n}" for n in range(5))],
        "member_id": [f"r{number}i1p1f1" for number in range(1, 21)],
        "variable_id": ["pr", "tas", "prw", "zg", *(f"other{number}" for number in range(21))],
    }
    table = pd.MultiIndex.from_product(facets.values(), names=list(facets)).to_frame(index=False)
    table = table.assign(table_id="Amon", grid_label="gn", version="20200101")
    table["path"] = "s3://bucket/CMIP6/" + table["source_id"].str.cat(table.iloc[:, 1:], sep="/")
    table.to_csv(folder / "rows.csv", index=False)
    (folder / "catalog.json").write_text(json.dumps(descriptor("models") | {"catalog_file": "rows.csv"}))
    return folder / "catalog.json"
