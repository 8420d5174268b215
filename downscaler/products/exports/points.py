"""The places at which a model is given its weather: regions' means, cells or gauges."""

from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from downscaler.core.errors import InputError
from downscaler.core.geometry import wrap
from downscaler.products.exports.text import as_word

By = Literal["basin", "subbasins", "bands", "sites"]
_KIND = {"basin": "basin", "subbasins": "subbasin", "bands": "elevation_band"}
_REMEDY = {"subbasins": "`region.subbasins`", "bands": "`target.elevation` or `reanalysis.orography`"}


def default_by(series: xr.Dataset, observed: xr.Dataset) -> By:
    """A mean over the whole basin, or over a few gauges, would blunt the storms that a model is meant to see."""
    has_subbasins = "subbasin" in series["region_kind"].values
    return "subbasins" if has_subbasins and "station" not in observed.dims else "sites"


def site_points(observed: xr.Dataset) -> pd.DataFrame:
    """The gauges, or the cells that have values, indexed by their flat position in the frame."""
    inside = np.flatnonzero(observed["region_weight"][0].notnull())
    lat, lon = _positions(observed)
    are_gauges = "station" in observed.dims
    columns = {
        "name": observed["station_id"].values if are_gauges else "",
        "kind": "gauge" if are_gauges else "cell",
        "lat": lat,
        "lon": wrap(lon, 0),
        "elevation": observed["elevation"].values.ravel(),
        "area_km2": np.nan if are_gauges else observed["cell_area"].values.ravel(),
    }
    return _with_ids(pd.DataFrame(columns).iloc[inside])


def region_points(series: xr.Dataset, observed: xr.Dataset, by: By | None) -> pd.DataFrame:
    """The regions of one kind or of all, each at its centre of area, indexed by position along `region`."""
    weights, positions = observed["region_weight"], np.stack(_positions(observed), axis=1)
    step, count = weights.encoding["preferred_chunks"]["region"], weights.sizes["region"]
    parts = (weights[first : first + step].fillna(0).values.astype(float) for first in range(0, count, step))
    lat, lon = np.concatenate([part.reshape(len(part), -1) @ positions for part in parts]).T
    columns = {
        "name": series["region_name"].values,
        "kind": series["region_kind"].values,
        "lat": lat,
        "lon": wrap(lon, 0),
        "elevation": series["region_elevation"].values,
        "area_km2": series["region_area"].values if "region_area" in series else np.nan,
    }
    points = _with_ids(pd.DataFrame(columns))
    if by is None:
        return points
    if _KIND[by] not in points["kind"].values:
        raise InputError(f"--by {by}: the results have none. Add {_REMEDY[by]} to the job, and run it again.")
    return points[points["kind"] == _KIND[by]]


def with_elevations(points: pd.DataFrame, elevation: float | None, model: str) -> pd.DataFrame:
    """A made-up elevation would move every temperature once the model applies its lapse rate."""
    unknown = points["id"][points["elevation"].isna()]
    if len(unknown) and elevation is None:
        raise InputError(
            f"{model} needs each station's elevation, and that of {unknown.iloc[0]} is not known. Give it in metres "
            "with --elevation, or add `target.elevation` to the job and run it again."
        )
    return points.fillna({"elevation": elevation}) if len(unknown) else points


def _positions(observed: xr.Dataset) -> list[np.ndarray]:
    """The latitudes and longitudes of the whole frame, flat."""
    frame = observed["elevation"]
    return [observed[axis].broadcast_like(frame).transpose(*frame.dims).values.ravel() for axis in ("lat", "lon")]


def _with_ids(points: pd.DataFrame) -> pd.DataFrame:
    """Such as subbasin_02_Hunza. The number keeps apart names that differ only in case, accents or script."""
    numbers = points.groupby("kind").cumcount() + 1
    width = len(str(numbers.max()))
    ids = [
        "basin" if kind == "basin" else f"{kind.removeprefix('elevation_')}_{number:0{width}d}_{as_word(name)}"
        for kind, number, name in zip(points["kind"], numbers, points["name"], strict=True)
    ]
    return points.assign(id=[text.rstrip("_") for text in ids])[["id", *points.columns]]
