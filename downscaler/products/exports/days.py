"""Members' days for a hydrology model: a folder of its files for each member and unbroken stretch."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd
import xarray as xr

from downscaler.core.calendars import Years
from downscaler.core.errors import InputError
from downscaler.core.variables import PET, PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.products.exports.forcing import Forcing, unbroken_rows
from downscaler.products.exports.points import By, default_by, region_points, site_points, with_elevations
from downscaler.products.exports.raven import write_raven
from downscaler.products.exports.swat import write_swat
from downscaler.products.exports.table import write_tables
from downscaler.products.exports.text import write_csv
from downscaler.stores import cf
from downscaler.stores.folder import Folder

Format = Literal["raven", "swat", "wflow", "table"]
Writer = Callable[[Forcing, Path], None]
_NEEDS = {  # the model's name, and what it needs besides precipitation
    "raven": ("Raven", (TEMPERATURE,)),
    "swat": ("SWAT+", (TASMAX, TASMIN, PET)),
    "wflow": ("wflow", (TEMPERATURE, PET)),
    "table": ("A table", ()),
}


@dataclass(frozen=True)
class DayOptions:
    by: By | None = None
    years: Years | None = None
    grid: str | None = None  # wflow's static maps
    elevation: float | None = None  # m, of points that have none


def write_days(folder: Folder, what: Format, members: pd.DataFrame, options: DayOptions, to: Path) -> list[Path]:
    """Returns members.csv, which lists the folders, and then those."""
    series = cf.open_store(folder / "daily_series.zarr")
    _require_variables(series, what)
    points, write = _points_and_writer(series, cf.open_store(folder / "observed.zarr"), what, options)
    store = cf.open_store(folder / "daily.zarr") if points["kind"].iloc[0] in ("cell", "gauge") else series
    dates, listing = cf.decoded(series[["time"]])["time"].values.astype("datetime64[D]"), []
    for member in members.to_dict("records"):
        chosen = {"realization": member["realization"]}
        stretches = unbroken_rows(dates, series[PRECIPITATION].sel(chosen)[:, 0].values, options.years)
        if not stretches:
            raise InputError(f"--years: there are no days in them. The results span {dates[0]} to {dates[-1]}.")
        for rows in stretches:
            forcing = Forcing(store.sel(chosen), rows, dates[rows.start : rows.stop], points)
            _write_whole(write, forcing, to / forcing.name)
            listing.append(
                {"folder": forcing.name, "first_day": str(forcing.dates[0]), "last_day": str(forcing.dates[-1])}
                | member
            )
    table = pd.DataFrame(listing)
    if "generated" in series.attrs:
        table["generated"] = series.attrs["generated"]
    return [write_csv(table, to / "members.csv"), *(to / name for name in table["folder"])]


def _require_variables(series: xr.Dataset, what: Format) -> None:
    model, needed = _NEEDS[what]
    if lacking := [name for name in needed if name not in series]:
        wanted = "maximum and minimum temperature" if TASMAX in needed else "temperature"
        raise InputError(
            f"{model} needs daily {wanted}, and these days have no {' or '.join(lacking)}. "
            "Add files that hold it to `daily.paths`, and run the job again."
        )


def _points_and_writer(
    series: xr.Dataset, observed: xr.Dataset, what: Format, options: DayOptions
) -> tuple[pd.DataFrame, Writer]:
    if what == "wflow":
        # Their libraries take a quarter of a second to import, which no other export should wait for.
        from downscaler.products.exports.wflow import write_wflow
        from downscaler.products.exports.wflow_grid import model_grid, own_grid

        if "station" in observed.dims:
            raise InputError("wflow needs a grid, and this job's target is gauges. Export raven, swat or table.")
        points = site_points(observed)
        grid = model_grid(options.grid, points) if options.grid else own_grid(observed, points)
        return points, partial(write_wflow, grid=grid)
    by = options.by if what == "table" else options.by or default_by(series, observed)
    points = site_points(observed) if by == "sites" else region_points(series, observed, by)
    if what == "table":
        return points, write_tables
    return with_elevations(points, options.elevation, _NEEDS[what][0]), write_raven if what == "raven" else write_swat


def _write_whole(write: Writer, forcing: Forcing, folder: Path) -> None:
    """No file takes its name before all are whole. Others in the folder, such as a model's results, stay."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        write(forcing, Path(scratch))
        write_csv(forcing.points, Path(scratch, "points.csv"))
        folder.mkdir(exist_ok=True)
        for path in list(Path(scratch).iterdir()):
            path.replace(folder / path.name)
