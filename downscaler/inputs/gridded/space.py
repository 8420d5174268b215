"""Horizontal coordinates: finding them, making them ascend, and cutting out a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.geometry import DECIMALS, Extent, contiguous, wrap
from downscaler.core.sites import Sites

_NAMES = {"lat": ("lat", "latitude", "nav_lat"), "lon": ("lon", "longitude", "nav_lon")}
_GAUGE_AXES = ("station", "station_id", "stn", "gauge", "site", "location", "index", "id", "name")
_PLANE_AXES = {
    "X": (("projection_x_coordinate", "grid_longitude"), ("x", "rlon", *_NAMES["lon"])),
    "Y": (("projection_y_coordinate", "grid_latitude"), ("y", "rlat", *_NAMES["lat"])),
}


def _in_degrees(dataset: xr.Dataset, array: xr.DataArray, axis: str, *, is_mapped: bool) -> xr.Variable | None:
    """True latitude or longitude: by CF's attributes first, and by name only if none says otherwise.

    Under a projection or a rotated pole, an axis of the array is not true, whatever it is called.
    """
    from cf_xarray.criteria import coordinate_criteria

    standard_name, ranked = _NAMES[axis][1], []
    for name, variable in dataset.variables.items():
        said, units = variable.attrs.get("standard_name"), variable.attrs.get("units")
        is_plane = any(said in names for names, _ in _PLANE_AXES.values()) or units in ("m", "km")
        if is_plane or not set(variable.dims) <= set(array.dims):
            continue
        marks = (
            said == standard_name,
            units in coordinate_criteria[standard_name]["units"],
            str(name).lower() in _NAMES[axis],
        )
        if marks[0] or (any(marks) and not (is_mapped and variable.ndim == 1)):
            ranked.append((marks, variable))
    return max(ranked, key=lambda item: item[0])[1] if ranked else None


def _coordinates(dataset: xr.Dataset, array: xr.DataArray, where: str) -> list[xr.Variable]:
    """Latitude and longitude. A projected or rotated grid may give only its axes and its CF grid mapping."""
    mappings = {
        name: variable.attrs
        for name, variable in dataset.variables.items()
        if variable.attrs.get("grid_mapping_name", "latitude_longitude") != "latitude_longitude"
    }
    named = array.attrs.get("grid_mapping")
    mapping = mappings.get(named) if named else next(iter(mappings.values()), None)
    lat, lon = (_in_degrees(dataset, array, axis, is_mapped=mapping is not None) for axis in _NAMES)
    x, y = (_plane_axis(array, axis) for axis in _PLANE_AXES) if lat is None or lon is None else (None, None)
    if mapping and x is not None and y is not None:
        from pyproj import CRS, Transformer

        to_metres = 1000 if x.attrs.get("units") == "km" else 1
        to_degrees = Transformer.from_crs(CRS.from_cf(mapping), "EPSG:4326", always_xy=True)
        along, across = np.meshgrid(to_metres * x.values, to_metres * y.values)
        east, north = to_degrees.transform(along, across)
        lat, lon = (xr.Variable((y.name, x.name), values) for values in (north, east))
    if lat is None or lon is None:
        raise InputError(
            f"{where}: no latitude and longitude were found. Give them the units 'degrees_north' and 'degrees_east', "
            "or keep the grid mapping of a rotated or projected grid in the file."
        )
    # Through text, so that float32's 10.6 is 10.6 and not 10.60000038.
    exact = (axis.values.astype(str) if axis.dtype == np.float32 else axis.values for axis in (lat, lon))
    return [
        xr.Variable(axis.dims, values.astype(float).round(DECIMALS))
        for axis, values in zip((lat, lon), exact, strict=True)
    ]


def _plane_axis(array: xr.DataArray, axis: str) -> xr.DataArray | None:
    standard_names, names = _PLANE_AXES[axis]
    for dim in (dim for dim in array.dims if dim in array.coords):
        attrs = array[dim].attrs
        if attrs.get("standard_name") in standard_names or attrs.get("axis") == axis or str(dim).lower() in names:
            return array[dim]
    return None


def _lone_width(dataset: xr.Dataset, coordinate: xr.Variable) -> float:
    """The width of an axis of one cell, from its bounds; zero where the file does not say."""
    if coordinate.shape != (1,) or coordinate.dims[0] not in dataset.variables:
        return 0.0
    bounds = dataset.variables.get(dataset[coordinate.dims[0]].attrs.get("bounds", ""))
    return 0.0 if bounds is None else float(np.ptp(bounds.values))


@dataclass(frozen=True)
class Area:
    """The part of a file's grid that is read: ascending `lat` and `lon`, or curvilinear ones on `y` and `x`."""

    indexers: dict[Any, NDArray]  # by the file's own names for its rows and columns; none for a single point
    lat: NDArray
    lon: NDArray
    lone_widths: tuple[float, float] = (0.0, 0.0)

    @property
    def dims(self) -> tuple[str, str]:
        return ("lat", "lon") if self.lat.ndim == 1 else ("y", "x")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.lat), len(self.lon)) if self.lat.ndim == 1 else self.lat.shape

    @property
    def sites(self) -> Sites:
        return Sites.of_grid(self.lat, self.lon)

    @property
    def coords(self) -> dict[str, tuple]:
        axes = {"lat": self.lat, "lon": self.lon}
        return {name: (name if values.ndim == 1 else self.dims, values) for name, values in axes.items()}


def holds_gauges(dataset: xr.Dataset, array: xr.DataArray) -> bool:
    """By CF's marks of a time series, or else by an axis that is named for stations."""
    if str(dataset.attrs.get("featureType")).lower() == "timeseries":
        return True
    has_ids = any(variable.attrs.get("cf_role") == "timeseries_id" for variable in dataset.variables.values())
    return has_ids or any(str(dim).lower().removesuffix("s") in _GAUGE_AXES for dim in array.dims)


def area_within(dataset: xr.Dataset, array: xr.DataArray, box: Extent | None, where: str) -> Area:
    """The cells of `array` that reach into `box`, with a margin of a cell."""
    lat, lon = _coordinates(dataset, array, where)
    if lat.ndim == 1 and lat.dims == lon.dims:
        raise InputError(
            f"{where}: the grid is unstructured ({lat.size} cells along '{lat.dims[0]}'). "
            "Remap it to latitude and longitude first, for instance with `cdo remapcon`."
        )
    if np.abs(lat.values).max() > 90.001:
        raise InputError(f"{where}: latitudes pass 90 degrees. Check the order of the axes.")
    east = contiguous(lon.values) if box is None else wrap(lon.values, sum(box.lon) / 2)
    if lat.ndim == 2:
        return _curvilinear(lat, xr.Variable(lon.dims, east).transpose(*lat.dims).values, box)
    north, east = np.atleast_1d(lat.values, np.round(east, DECIMALS))
    rows, columns = _select(north, box.lat if box else None), _select(east, box.lon if box else None)
    indexers = {axis.dims[0]: index for axis, index in ((lat, rows), (lon, columns)) if axis.ndim}
    return Area(indexers, north[rows], east[columns], (_lone_width(dataset, lat), _lone_width(dataset, lon)))


def _select(centres: NDArray, limits: tuple[float, float] | None) -> NDArray:
    """Indices, in ascending order of position, of the cells between the limits and one beyond."""
    ascending, index = np.unique(centres, return_index=True)
    if limits is None:
        return index
    first = np.searchsorted(ascending, limits[0], side="right") - 2
    last = np.searchsorted(ascending, limits[1], side="left") + 2
    return index[max(first, 0) : last]


def _curvilinear(lat: xr.Variable, lon: NDArray, box: Extent | None) -> Area:
    near = np.ones(lat.shape, dtype=bool)
    if box:
        margin = 3 * max(np.median(np.abs(np.diff(lat.values, axis=axis))) for axis in (0, 1))
        near = box.widened(margin).holds(lat.values, lon)
    if not near.any():
        near[:2, :2] = True  # the coverage check then explains
    first, last = np.flatnonzero(near.any(axis=1))[[0, -1]]
    rows, columns = np.arange(first, last + 1), np.flatnonzero(near.any(axis=0))
    # A box on the seam of a global grid takes the columns at its end, then those at its start.
    jumps = np.flatnonzero(np.diff(columns) > 1)
    if len(jumps) and columns[0] == 0 and columns[-1] == near.shape[1] - 1:
        columns = np.roll(columns, -(jumps[0] + 1))
    cells = np.ix_(rows, columns)
    return Area(dict(zip(lat.dims, (rows, columns), strict=True)), lat.values[cells], lon[cells])
