"""Gauges in NetCDF or Zarr: CF's time series, in each of its four layouts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.inputs.credits import credit_of
from downscaler.inputs.files import open_datasets
from downscaler.inputs.gauges.blocks import Block, Gauges
from downscaler.inputs.gauges.headings import EAST_KEYS, HEIGHT_KEYS, NORTH_KEYS, STATION_KEYS
from downscaler.inputs.gauges.stations import Stations, in_degrees, names_from_positions
from downscaler.inputs.gridded.fields import GaugesError, names_in
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.gridded.space import holds_gauges
from downscaler.inputs.stamps import TIME_NAMES, read_stamps

_STANDARD_HEIGHTS = ("surface_altitude", "altitude", "height_above_mean_sea_level")


def read_station_file(path: str, request: Request, known: Stations | None) -> Gauges | list[str]:
    """The file's gauges, or the names of its variables if the wanted one is not among them."""
    with open_datasets(path) as datasets:
        for dataset in datasets:
            if name := request.name_among(names_in(dataset)):
                return _gauges(dataset, name, path, request, known)
        return [name for dataset in datasets for name in names_in(dataset)]


def _gauges(dataset: xr.Dataset, name: str, path: str, request: Request, known: Stations | None) -> Gauges:
    where, array = f"{path}, variable '{name}'", dataset[name]
    if not holds_gauges(dataset, array):
        raise GaugesError(f"{where}: is a grid, and other files hold gauges. Name only one kind in `paths`.")
    time = _time_name(dataset, array, where)
    positions, station = _positions(dataset, array, time, request.declared, known, where)
    others = [dim for dim in array.dims if dim != station and dim not in dataset[time].dims]
    if any(array.sizes[dim] > 1 for dim in others):
        raise InputError(f"{where}: of the axes {others} it is not known which entry is meant. Save only one.")
    array = array.squeeze(others)
    blocks = []
    for axes, sites, values in _by_time_axis(dataset, array, time, station):
        stamps = read_stamps(axes, time, where)
        blocks.append(Block(stamps, positions.index.to_numpy()[sites], values))
    return Gauges(path, name, array.attrs, blocks, positions, credit_of(dataset))


def _time_name(dataset: xr.Dataset, array: xr.DataArray, where: str) -> str:
    for name, variable in dataset.variables.items():
        is_time = str(name).lower() in TIME_NAMES or " since " in str(variable.attrs.get("units", ""))
        if is_time and variable.ndim and set(variable.dims) <= set(array.dims):
            return str(name)
    raise InputError(f"{where}: there is no time axis. Supply monthly, daily or hourly values.")


def _by_time_axis(
    dataset: xr.Dataset, array: xr.DataArray, time: str, station: str | None
) -> Iterator[tuple[xr.Dataset, NDArray, NDArray]]:
    """For each group of gauges that share their times: the time axis, the gauges, and their values [step, gauge]."""
    step = next(str(dim) for dim in dataset[time].dims if dim != station)
    if station is None or (station in array.dims and dataset[time].ndim == 1):
        values = array.transpose(step, ...).values.reshape(array.sizes[step], -1)
        yield dataset, np.arange(values.shape[1]), values
        return
    bounds = [name for name in [dataset[time].attrs.get("bounds")] if name in dataset.variables]
    series = dataset.reset_coords()[[time, *bounds]].assign({array.name: array.variable}).load()
    owner = None if station in array.dims else _owners(dataset, station, step)
    for site in range(dataset.sizes[station]):
        own = series.isel({station: site} if owner is None else {step: owner == site})
        own = own.isel({step: own[time].notnull().values})
        if own.sizes[step]:
            yield own, np.array([site]), own[array.name].values[:, None]


def _owners(dataset: xr.Dataset, station: str, step: str) -> NDArray:
    """[step]: the gauge of each value in a ragged array."""
    for variable in dataset.variables.values():
        if variable.attrs.get("sample_dimension") == step:
            return np.repeat(np.arange(dataset.sizes[station]), variable.values.astype(int))
        if variable.attrs.get("instance_dimension") == station:
            return variable.values
    raise ValueError(f"no variable says which '{station}' each '{step}' belongs to")


def _positions(
    dataset: xr.Dataset, array: xr.DataArray, time: str, source: job.Source, known: Stations | None, where: str
) -> tuple[pd.DataFrame, str | None]:
    """`lat`, `lon` and `elevation` by the gauges' ids, and their axis unless the file has only one."""
    north = _find(dataset, NORTH_KEYS, "units", "degrees_north", "degree_north")
    east = _find(dataset, EAST_KEYS, "units", "degrees_east", "degree_east")
    height = _find(dataset, (*HEIGHT_KEYS, "elevtn"), "standard_name", *_STANDARD_HEIGHTS)
    points = _find(dataset, ("ogc_wkt", "geometry"), "geometry_type")  # as HydroMT writes them
    ids = _find(dataset, (*STATION_KEYS, "stations", "index"), "cf_role", "timeseries_id")
    labelled = next((variable for variable in (north, points, ids) if variable is not None), None)
    station = str(labelled.dims[0]) if labelled is not None and labelled.ndim else None
    names = None if ids is None else [_text(name) for name in np.atleast_1d(ids.values)]
    if known is not None and names:
        return known.locate(names, where), station
    if north is not None and east is not None:
        y, x = (np.atleast_1d(axis.values).astype(str).astype(float) for axis in (north, east))
    elif points is not None:
        import shapely

        x, y = shapely.get_coordinates(shapely.from_wkt(np.atleast_1d(points.values))).T
    else:
        raise InputError(f"{where}: the gauges have no 'lat' and 'lon'. Name a table of positions with `stations:`.")
    lat, lon = in_degrees(y, x, source.crs)
    if (np.abs(lat) > 90).any() or (np.abs(lon) > 360).any():
        raise InputError(f"{where}: the positions are not on Earth. If they are projected, set `crs:`.")
    elevation = np.full(len(lat), np.nan)
    if height is not None and height.dims == ((station,) if station else ()) and height.attrs.get("positive") != "down":
        elevation[:] = height.values * (0.3048 if height.attrs.get("units") in ("ft", "feet") else 1)
    positions = pd.DataFrame({"lat": lat, "lon": lon, "elevation": np.where(elevation > -999, elevation, np.nan)})
    return positions.set_axis(names or names_from_positions(positions)), station


def _find(dataset: xr.Dataset, names: tuple[str, ...], attribute: str, *marks: str) -> xr.Variable | None:
    """By a CF attribute first, and then by the earliest of these names."""
    marked = [variable for variable in dataset.variables.values() if variable.attrs.get(attribute) in marks]
    # CF's `height` is that of the instrument above the ground.
    by_name = {
        str(name).lower(): variable
        for name, variable in dataset.variables.items()
        if variable.attrs.get("standard_name") != "height"
    }
    return next(iter(marked + [by_name[name] for name in names if name in by_name]), None)


def _text(name: object) -> str:
    return (name.decode() if isinstance(name, bytes) else str(name)).strip()
