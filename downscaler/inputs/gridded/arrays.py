"""One variable of one gridded file: its level, its times, and its cells in a box."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.variables import has_namesake_on_levels
from downscaler.inputs.averaging import Raw
from downscaler.inputs.conventions import Label
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.gridded.space import Area, area_within
from downscaler.inputs.stamps import Stamps, read_stamps, time_dimension
from downscaler.inputs.units import size_in

_LEVEL_NAMES = ("plev", "level", "pressure_level", "lev", "isobaricinhpa")


def levels_of(array: xr.DataArray) -> tuple[str | None, NDArray]:
    """The vertical coordinate and its pressures in hPa, which are NaN for heights and model levels."""
    found = {}
    for name, coordinate in array.coords.variables.items():
        attrs, units = coordinate.attrs, str(coordinate.attrs.get("units", ""))
        in_hpa = size_in(units, "hPa") if units and not units.startswith("degree") and " since " not in units else None
        is_named = str(name).lower() in _LEVEL_NAMES or attrs.get("standard_name") == "air_pressure"
        if coordinate.ndim > 1 or coordinate.dtype.kind not in "fiu":
            continue
        levels = np.atleast_1d(coordinate.values).astype(float) if in_hpa or is_named else None
        if levels is not None and (in_hpa or not units):
            return str(name), levels * (in_hpa or (0.01 if levels.max() > 1100 else 1))
        if is_named or attrs.get("axis") == "Z" or "positive" in attrs:
            found[str(name)] = np.full(coordinate.size, np.nan)
    return next(iter(found.items()), (None, np.empty(0)))


def at_level(array: xr.DataArray, request: Request) -> xr.DataArray | None:
    """The wanted level, or None if the array is on other levels."""
    name, levels = levels_of(array)
    if name is None:
        return array
    if request.level is None:
        is_aloft = np.isfinite(levels).any() and has_namesake_on_levels(request.variable)
        return None if len(levels) > 1 or is_aloft else array
    found = np.flatnonzero(np.abs(levels - request.level) < 0.01)
    if not len(found):
        return None
    selected = array.isel({name: found[0]}) if array[name].ndim else array
    return selected.assign_attrs(level=request.level)


def raw_of(dataset: xr.Dataset, array: xr.DataArray, request: Request, where: str) -> tuple[Raw, Area]:
    label = Label.of(where, str(array.name), array.attrs, request)
    array, time = _with_time(array, dataset, static=request.is_static, where=where)
    stamps = Stamps(np.zeros(1)) if request.is_static else read_stamps(dataset, time, where)
    area = area_within(dataset, array, request.box, where)
    _require_no_other_axes(array, (time, "expver", *area.indexers), where)
    cells = int(np.prod(area.shape))

    def load(steps: NDArray) -> NDArray:
        return _load(array, {time: steps}, area).reshape(len(steps), cells)

    return Raw(label, stamps, load, cells, lambda cell: area.sites.name(cell)), area


def _require_no_other_axes(array: xr.DataArray, known: tuple, where: str) -> None:
    for name, size in array.sizes.items():
        if name not in known and size > 1:
            raise InputError(
                f"{where}: the axis '{name}' has {size} entries, and it is not known "
                "which one is meant. Save the file with only one."
            )


def _load(array: xr.DataArray, steps: dict[str, NDArray], area: Area) -> NDArray:
    """[step, row, column]. Where ERA5 has final and preliminary values, the final ones win."""
    indexers = {name: _as_slice(index) for name, index in (steps | area.indexers).items()}
    loaded = array.variable.isel(indexers).compute().transpose(..., *indexers)
    shape = (-1, *map(len, steps.values()), *area.shape)
    if "expver" not in array.dims:
        return loaded.values.reshape(shape)[0]
    versions = loaded.values.reshape(shape)[np.argsort(array["expver"].values)]
    return np.where(np.isnan(versions[0]), versions[-1], versions[0])


def _as_slice(index: NDArray) -> NDArray | slice:
    """A range is read in one call, and reordered without a copy."""
    step = 1 if index[-1] >= index[0] else -1
    if (np.diff(index) != step).any():
        return index
    stop = int(index[-1]) + step
    return slice(int(index[0]), None if stop < 0 else stop, step)


def _with_time(array: xr.DataArray, dataset: xr.Dataset, *, static: bool, where: str) -> tuple[xr.DataArray, str]:
    time = time_dimension(array)
    if static:
        return (array.isel({time: [0]}), time) if time else (array.expand_dims("time"), "time")
    if time:
        return array, time
    for name in ("valid_time", "time"):  # a file of one month
        if name in dataset.variables and dataset[name].ndim == 0:
            return array.drop_vars(name, errors="ignore").expand_dims(name), name
    raise InputError(f"{where}: there is no time axis. Supply monthly, daily or hourly values.")
