"""The grid of a wflow forcing file, and which of our cells serves each of its own.

wflow pairs forcing and static maps by row and column, and never compares their coordinates.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pyproj import Transformer
from scipy.spatial import KDTree

from downscaler.core.errors import InputError
from downscaler.core.geometry import on_sphere
from downscaler.grids.temperature import LAPSE_RATE
from downscaler.inputs.files import open_datasets

_AXES = (("lat", "lon"), ("latitude", "longitude"), ("y", "x"))  # all that wflow knows
_CATCHMENT, _ELEVATION = ("subcatchment", "wflow_subcatch"), ("land_elevation", "wflow_dem")
_REACH = 1.5  # cell widths from a centre of ours, since two outlines of one basin never quite agree


@dataclass(frozen=True)
class WflowGrid:
    axes: dict[str, xr.Variable]  # the rows', then the columns'
    point: NDArray  # [row, column]: the position among our points, or -1 for none
    warming: NDArray | float = 0.0  # [row, column] in K, from our cell's elevation to the model's


def own_grid(observed: xr.Dataset, points: pd.DataFrame) -> WflowGrid:
    if "lat" not in observed.dims:
        raise InputError("The target's grid is curvilinear, which wflow cannot read. Give the model's own with --grid.")
    point = np.full(observed["elevation"].shape, -1)
    point.flat[points.index.to_numpy()] = np.arange(len(points))
    return WflowGrid({name: _axis(observed[name]) for name in ("lat", "lon")}, point)


def model_grid(path: str, points: pd.DataFrame) -> WflowGrid:
    """Each cell of the static maps takes our nearest, which keeps both the amounts and the storms' peaks."""
    with open_datasets(path) as (maps, *_):
        dims = next((pair for pair in _AXES if set(pair) <= set(maps.dims) & set(maps.coords)), None)
        if dims is None:
            raise InputError(f"{path}: has no axes lat and lon, or y and x. Give wflow's static maps to --grid.")
        axes = {name: _axis(maps[name]) for name in dims}
        distance, point = KDTree(on_sphere(points["lat"], points["lon"])).query(_centres(maps, dims, path))
        catchment, elevation = _map(maps, _CATCHMENT, dims), _map(maps, _ELEVATION, dims)
    covered = distance <= _REACH * np.sqrt(points["area_km2"].to_numpy()[point])
    active = catchment > 0
    if not covered.any() or not covered[active].all():
        raise InputError(
            f"{path}: {(~covered[active]).sum() or 'all'} of the model's cells lie outside the job's region. "
            "Widen `region`, and run the job again."
        )
    warming = LAPSE_RATE * (points["elevation"].to_numpy()[point] - elevation)
    return WflowGrid(axes, np.where(covered, point, -1), np.nan_to_num(warming).astype(np.float32))


def _axis(axis: xr.DataArray) -> xr.Variable:
    kept = {key: value for key, value in axis.attrs.items() if key in ("standard_name", "long_name", "units", "axis")}
    return xr.Variable(axis.name, axis.values, kept, {"_FillValue": None})


def _centres(maps: xr.Dataset, dims: tuple[str, str], path: str) -> NDArray:
    """[row, column, 3] on the sphere."""
    y, x = np.meshgrid(maps[dims[0]].values, maps[dims[1]].values, indexing="ij")
    crs = next((item.attrs["crs_wkt"] for item in maps.variables.values() if "crs_wkt" in item.attrs), "EPSG:4326")
    lon, lat = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
    if not (np.abs(lat) <= 90).all():
        raise InputError(f"{path}: its axes are not degrees. Add a `spatial_ref` variable with the attribute crs_wkt.")
    return on_sphere(lat, lon)


def _map(maps: xr.Dataset, names: tuple[str, ...], dims: tuple[str, str]) -> NDArray:
    """[row, column]; all NaN if the static maps hold it under none of these names."""
    name = next((name for name in names if name in maps), None)
    return maps[name].transpose(*dims).values if name else np.full([maps.sizes[dim] for dim in dims], np.nan)
