"""Horizontal coordinates: finding them, making them ascend, and cutting out a box."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.errors import InputError
from downscaler.job import Box

_NAMES = {"lat": ("lat", "latitude", "nav_lat"), "lon": ("lon", "longitude", "nav_lon")}
_UNITS = {"lat": ("degrees_north", "degree_north"), "lon": ("degrees_east", "degree_east")}
DECIMALS = 5  # float32 and float64 spellings of one grid agree to about this


def wrap(lon: NDArray, centre: float) -> NDArray:
    """The same meridians, within 180 degrees of `centre`."""
    return lon - 360 * np.floor((lon - centre + 180) / 360)


def contiguous(lon: NDArray) -> NDArray:
    """The same meridians with no jump at 0 or 180 degrees; unchanged if there is none."""
    spellings = [lon, wrap(lon, 0), wrap(lon, 180)]
    return min(spellings, key=lambda spelled: round(np.ptp(spelled), 3))


def edges_of(centres: NDArray, lone_width: float = 0.0) -> NDArray:
    """Cell edges halfway between ascending centres."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5]) * lone_width
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _coordinate(dataset: xr.Dataset, array: xr.DataArray, axis: str, where: str) -> xr.Variable:
    for name, variable in dataset.variables.items():
        named = str(name).lower() in _NAMES[axis] or variable.attrs.get("units") in _UNITS[axis]
        if named and set(variable.dims) <= set(array.dims):
            values = variable.values
            # Through text, so that float32's 10.6 is 10.6 and not 10.60000038.
            exact = values.astype(str) if values.dtype == np.float32 else values
            return xr.Variable(variable.dims, exact.astype(float).round(DECIMALS))
    raise InputError(
        f"{where}: no {_NAMES[axis][1]} coordinate was found. "
        f"Name it '{axis}', or give it the units '{_UNITS[axis][0]}'."
    )


def _with_degrees(dataset: xr.Dataset, array: xr.DataArray) -> xr.Dataset:
    """A projected or rotated grid may give only its axes and its CF grid mapping."""
    mapping = dataset.variables.get(array.attrs.get("grid_mapping", ""))
    kinds = {str(array[dim].attrs.get("standard_name")): array[dim] for dim in array.dims}
    x, y = (
        kinds.get(f"projection_{a}_coordinate", kinds.get(f"grid_{b}"))
        for a, b in (("x", "longitude"), ("y", "latitude"))
    )
    if (
        mapping is None
        or x is None
        or y is None
        or any(str(name).lower() in _NAMES["lat"] for name in dataset.variables)
    ):
        return dataset
    from pyproj import CRS, Transformer

    to_metres = 1000 if x.attrs.get("units") == "km" else 1
    to_degrees = Transformer.from_crs(CRS.from_cf(mapping.attrs), "EPSG:4326", always_xy=True)
    east, north = np.meshgrid(to_metres * x.values, to_metres * y.values)
    lon, lat = to_degrees.transform(east, north)
    return dataset.assign(lat=((y.name, x.name), lat), lon=((y.name, x.name), lon))


def _lone_width(dataset: xr.Dataset, coordinate: xr.Variable) -> float:
    """The width of an axis of one cell, from its bounds; zero where the file does not say."""
    if coordinate.size != 1 or coordinate.dims[0] not in dataset.variables:
        return 0.0
    bounds = dataset.variables.get(dataset[coordinate.dims[0]].attrs.get("bounds", ""))
    return 0.0 if bounds is None else float(np.ptp(bounds.values))


def cut(dataset: xr.Dataset, array: xr.DataArray, box: Box | None, where: str) -> xr.DataArray:
    """The lazy part of `array` that reaches into `box`, with a margin of a cell.

    A rectilinear grid comes back on ascending `lat` and `lon`, a curvilinear one on `y` and `x`.
    """
    dataset = _with_degrees(dataset, array)
    lat, lon = (_coordinate(dataset, array, axis, where) for axis in ("lat", "lon"))
    array = array.drop_vars(list(array.coords))
    if lat.ndim == lon.ndim == 0:
        array = array.expand_dims(["lat", "lon"])
        lat, lon = lat.set_dims("lat"), lon.set_dims("lon")
    if lat.ndim == 1 and lat.dims == lon.dims:
        raise InputError(
            f"{where}: the grid is unstructured ({lat.size} cells along '{lat.dims[0]}'). "
            "Remap it to latitude and longitude first, for instance with `cdo remapcon`."
        )
    if np.abs(lat.values).max() > 90.001:
        raise InputError(f"{where}: latitudes pass 90 degrees. Check the order of the axes.")
    east = contiguous(lon.values) if box is None else wrap(lon.values, sum(box.lon) / 2)
    if lat.ndim == 2:
        return _cut_curvilinear(array, lat, xr.Variable(lon.dims, east).transpose(*lat.dims), box)
    rows = _select(lat.values, box.lat if box else None)
    columns = _select(east.round(DECIMALS), box.lon if box else None)
    part = array.isel({lat.dims[0]: rows, lon.dims[0]: columns})
    part = part.rename({lat.dims[0]: "lat", lon.dims[0]: "lon"})
    part.attrs["lone_widths"] = (_lone_width(dataset, lat), _lone_width(dataset, lon))
    return part.assign_coords(lat=lat.values[rows], lon=east.round(DECIMALS)[columns])


def _select(centres: NDArray, limits: tuple[float, float] | None) -> NDArray:
    """Indices, in ascending order of position, of the cells between the limits and one beyond."""
    ascending, index = np.unique(centres, return_index=True)
    if limits is None:
        return index
    first = np.searchsorted(ascending, limits[0], side="right") - 2
    last = np.searchsorted(ascending, limits[1], side="left") + 2
    return index[max(first, 0) : last]


def _cut_curvilinear(array: xr.DataArray, lat: xr.Variable, lon: xr.Variable, box: Box | None) -> xr.DataArray:
    array = array.rename(dict(zip(lat.dims, ("y", "x"), strict=True)))
    array = array.assign_coords(lat=(("y", "x"), lat.values), lon=(("y", "x"), lon.values))
    if box is None:
        return array
    margin = 3 * max(np.median(np.abs(np.diff(lat.values, axis=axis))) for axis in (0, 1))
    near = box.widened(margin).holds(lat.values, lon.values)
    if not near.any():
        return array.isel(y=slice(2), x=slice(2))  # the coverage check then explains
    rows, columns = np.flatnonzero(near.any(axis=1)), np.flatnonzero(near.any(axis=0))
    # A box on the seam of a global grid takes the columns at its end, then those at its start.
    jumps = np.flatnonzero(np.diff(columns) > 1)
    if len(jumps) and columns[0] == 0 and columns[-1] == near.shape[1] - 1:
        columns = np.roll(columns, -(jumps[0] + 1))
    return array.isel(y=slice(rows[0], rows[-1] + 1), x=columns)
