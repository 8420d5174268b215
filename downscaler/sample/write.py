"""Writing the generated world, its outlines, gauges and job into a folder."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from downscaler.core.calendars import Years, days_in, label, months_of
from downscaler.core.randomness import stream
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.sample.layouts import Gcm, write_cmip6, write_era5, write_era5_days
from downscaler.sample.world import Climate, orography

OBSERVED_YEARS, MODEL_YEARS = (1980, 2019), (1970, 2100)
ALL_VARIABLES = (PRECIPITATION, TEMPERATURE, "prw", "zg", "huss", "ps", "ts", "psl")
GCMS = (
    Gcm(
        "Generated-A",
        "noleap",
        (1.875, 2.5),
        "gn",
        1,
        {"wetness": 1.6, "variability": 0.8, "warm_bias": -3, "sensitivity": 0.8},
    ),
    Gcm("Generated-B", "360_day", (2.5, 3.75), "gn", 2, {"wetness": 0.6, "variability": 1.2, "warm_bias": 2}),
    Gcm("Generated-C", "proleptic_gregorian", (2.8125, 2.8125), "gr", 1, {"wetness": 2.5, "sensitivity": 1.2}),
)
OUTLINE = shapely.Polygon(
    [
        (72.4, 34.2),
        (73.0, 36.3),
        (75.2, 36.8),
        (77.9, 35.3),
        (80.3, 33.2),
        (81.6, 31.3),
        (79.8, 31.9),
        (76.9, 33.4),
        (74.6, 34.4),
    ]
)
JOB = """\
# A job on generated sample data. None of its numbers describes the real Upper Indus.
target:
  paths: [era5/tp_*.nc]
region: {outline: basin.geojson, subbasins: subbasins.geojson}
reanalysis:
  paths: [era5/*.nc]
  orography: orography.nc
  resolution: 2
predictors:
  - {variable: pr}
  - {variable: prw, mean: true}
  - {variable: zg, level: 500, box: {lat: [20, 44], lon: [56, 94]}, eofs: 6}
periods:
  train: [1980, 2009]
  test: [2010, 2019]
  reference: [1985, 2014]
  horizons: [[2041, 2070], [2071, 2100]]
gcms:
  catalog: CMIP6
  scenario: ssp585
extremes:
  events:
    - {name: wet_monsoon, months: [6, 7, 8, 9], above: {percentile: 95}}
    - {name: two_dry_winters, months: [12, 1, 2, 3], below: {percentile: 20}, years: 2}
ensemble: {draws: 20, seed: 0}
output: results
"""
DAILY_SECTION = "daily: {paths: [era5/daily/*.nc], draws: 1}\n"
_PLANNING = {  # what follows these parts of the job
    "[2071, 2100]]\n": "  warming_levels: [1.5, 2, 3]\n",
    "scenario: ssp585\n": "  global_temperature: gsat.csv\n",
    "ensemble: {draws: 20, ": "weather: new, ",
}
_GENERATED = "# Generated sample data; not real\n"


def write_world(
    folder: Path,
    *,
    seed: int = 0,
    step: float = 0.25,
    models: int = 3,
    runs: int = 1,
    observed: Years = OBSERVED_YEARS,
    scenarios: tuple[str, ...] = ("ssp585",),
    variables: tuple[str, ...] = ALL_VARIABLES,
    daily: bool = False,
    gcm_days: bool = False,
    planning: bool = False,
) -> Path:
    """Returns the job file. `step` is the fine grid's; models past the third repeat the biases.

    `daily` adds observed days, and the job's section for them. `gcm_days` adds each run's daily `pr`, and its
    monthly `tasmax` and `tasmin`. `planning` gives the job new weather and warming levels.
    """
    reality = Climate("reality", months_of(observed), seed=seed, fine=True)
    pr = write_era5(folder, reality, variables, step)
    _write_gauges(folder, pr, seed)
    if daily:
        write_era5_days(folder, reality, pr)
    files = [(variable, "Amon") for variable in variables]
    if gcm_days:
        files += [(PRECIPITATION, "day"), ("tasmax", "Amon"), ("tasmin", "Amon")]
    global_means = []
    for number in range(models):
        repeat, kind = divmod(number, len(GCMS))
        gcm = replace(GCMS[kind], name=f"{GCMS[kind].name}{repeat or ''}")
        for member in (f"r{run + 1}i1p1f{gcm.forcing}" for run in range(runs)):
            for scenario in scenarios:
                climate = Climate(f"{gcm.name} {member}", months_of(MODEL_YEARS), scenario, seed, **gcm.biases)
                global_means.append(_global_means(gcm.name, member, climate))
                for variable, table in files:
                    write_cmip6(
                        folder, gcm, member, climate, variable, with_history=scenario == scenarios[0], table=table
                    )
    parts = {"West": (70, 75.5), "Middle": (75.5, 78.5), "East": (78.5, 85)}
    _write_outlines(folder / "basin.geojson", {"Generated basin": OUTLINE})
    _write_outlines(
        folder / "subbasins.geojson", {n: OUTLINE & shapely.box(w, 0, e, 90) for n, (w, e) in parts.items()}
    )
    (folder / "gsat.csv").write_text(_GENERATED + pd.concat(global_means).to_csv(index=False))
    text = JOB + DAILY_SECTION if daily else JOB
    for line, more in _PLANNING.items() if planning else ():
        text = text.replace(line, line + more)
    (folder / "job.yaml").write_text(text)
    return folder / "job.yaml"


def _global_means(model: str, member: str, climate: Climate) -> pd.DataFrame:
    """The runs' own files are regional cuts, and start in 1970."""
    tas = replace(climate, months=months_of((1850, 2100))).global_temperature.round(4)
    labels = {"source_id": model, "variant_label": member, "experiment_id": climate.scenario}
    return pd.DataFrame(labels | {"year": range(1850, 2101), "tas": tas})


def _write_outlines(path: Path, outlines: dict[str, shapely.Geometry]) -> None:
    features = [
        {"type": "Feature", "properties": {"name": name, "generated": True}, "geometry": outline.__geo_interface__}
        for name, outline in outlines.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _write_gauges(folder: Path, pr: xr.DataArray, seed: int) -> None:
    """Twenty gauges that catch 80% of their cell's precipitation, with gaps and late starts."""
    rng = stream(seed, "gauges")
    cells = pr.stack(cell=("lat", "lon"))
    inside = np.flatnonzero(shapely.contains_xy(OUTLINE, cells["lon"].values, cells["lat"].values))
    cells = cells.isel(cell=np.sort(rng.choice(inside, min(20, len(inside)), replace=False)))
    ids, months = [f"{number + 1:04d}" for number in range(cells.sizes["cell"])], pr["time"].values
    totals = 0.8 * cells.values * days_in(months)[:, None] * rng.lognormal(-0.005, 0.1, cells.shape)
    gaps = rng.random(totals.shape) < 0.1
    not_yet_open = np.arange(len(months))[:, None] < rng.integers(-120, 120, len(ids))
    totals[gaps | not_yet_open] = np.nan
    lat, lon = cells["lat"].values, cells["lon"].values
    tables = {
        "gauges.csv": pd.DataFrame(totals.round(1), pd.Index(map(label, months), name="date"), ids),
        "stations.csv": pd.DataFrame(
            {"lat": lat, "lon": lon, "elevation": orography(lat, lon).round()}, pd.Index(ids, name="station")
        ),
    }
    for name, table in tables.items():
        (folder / name).write_text(_GENERATED + table.to_csv())
