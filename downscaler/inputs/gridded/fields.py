"""One variable from gridded files, as a clean monthly field."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.variables import believable_range, has_namesake_on_levels
from downscaler.inputs.credits import credit_of
from downscaler.inputs.files import open_datasets
from downscaler.inputs.gridded.join import Piece, join
from downscaler.inputs.gridded.monthly import read_monthly
from downscaler.inputs.gridded.request import AbsentError, Request
from downscaler.inputs.gridded.space import holds_gauges
from downscaler.inputs.periods import DAY, months_from_days
from downscaler.inputs.stamps import is_monthly, time_dimension, typical_step

LEVEL_NAMES = ("plev", "level", "pressure_level", "lev", "isobaricinhpa")

__all__ = ["AbsentError", "Contents", "GaugesError", "absent", "list_paths", "names_in", "read_field"]

Contents = dict[str, dict[str, str]]  # by file: the variables, and their standard names


class GaugesError(InputError):
    """The file holds gauges where a grid is wanted, or the reverse."""


def read_field(paths: Sequence[str], request: Request, contents: Contents | None = None) -> xr.DataArray:
    """Monthly means on `(time, lat, lon)`, or `(time, y, x)` if the grid is curvilinear.

    Files that lack the variable are passed over. The attribute `credits` holds what each file
    says of its origin and licence. Reads that share `contents` open only the files that they need.
    """
    pieces: list[Piece] = []
    contents = {} if contents is None else contents
    for path in paths:
        if path not in contents or request.name_among(contents[path]):
            with open_datasets(path) as datasets:
                contents[path] = {
                    name: standard for dataset in datasets for name, standard in names_in(dataset).items()
                }
                pieces += filter(None, (_piece(dataset, request, path) for dataset in datasets))
    if not pieces:
        raise absent(paths, request, [name for path in paths for name in contents[path]])
    # A file of a single step does not say how long that is; the files together do.
    times = [piece.field.stamps.days for piece in pieces]
    step = typical_step(np.concatenate(times))
    if not is_monthly(step) and not request.step_days and min(map(len, times)) == 1:
        return read_field(paths, replace(request, step_days=step), contents)
    request.require_steps(step, list_paths([piece.path for piece in pieces]))
    if request.needs_days(step):
        days = read_field(paths, replace(request, period=DAY), contents)
        months, means = months_from_days(days["time"].values, days.values, days.attrs["calendar"])
        return days[: len(months)].copy(data=means).assign_coords(time=months)
    return join(pieces, request)


def absent(paths: Sequence[str], request: Request, others: Iterable[str]) -> AbsentError:
    return AbsentError(
        f"{list_paths(paths) or 'reanalysis.paths'}: found no {request}, only "
        f"{', '.join(sorted(set(others))) or 'nothing'}. Add a file that holds it, or give its name in "
        "the file with `name:`."
    )


def list_paths(paths: Sequence[str]) -> str:
    return ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")


def names_in(dataset: xr.Dataset) -> dict[str, str]:
    return {str(name): str(dataset.variables[name].attrs.get("standard_name")) for name in dataset.data_vars}


def _piece(dataset: xr.Dataset, request: Request, path: str) -> Piece | None:
    name = request.name_among(names_in(dataset))
    array = None if name is None else _at_level(dataset[name], request)
    if array is None or _is_orography(array, request):
        return None
    where = f"{path}, variable '{name}'"
    if holds_gauges(dataset, array):
        raise GaugesError(f"{where}: holds gauges, and a grid is needed here. Name gridded files.")
    field = read_monthly(dataset, array, request, where)
    try:
        require_believable(field.values, request, where)
    except InputError:
        if request.definition.is_level_height and "level" not in array.attrs and not request.units:
            return None  # the height of another level
        raise
    return Piece(path, credit_of(dataset), field)


def _is_orography(array: xr.DataArray, request: Request) -> bool:
    """ERA5 calls it `z` too, and over a plateau it is as high as 850 hPa."""
    time = time_dimension(array)
    return request.definition.is_level_height and "level" not in array.attrs and array.sizes.get(time, 1) == 1


def _at_level(array: xr.DataArray, request: Request) -> xr.DataArray | None:
    """The wanted level, or None if the array is on other levels."""
    name = next((name for name in array.coords if str(name).lower() in LEVEL_NAMES), None)
    if name is None:
        return array
    if request.level is None:
        return None if array[name].size > 1 or has_namesake_on_levels(request.variable) else array
    levels = np.atleast_1d(array[name].values).astype(float)
    in_pascals = array[name].attrs.get("units") == "Pa" or levels.max() > 1100
    found = np.flatnonzero(np.abs(levels / (100 if in_pascals else 1) - request.level) < 0.01)
    if not len(found):
        return None
    selected = array.isel({name: found[0]}) if array[name].ndim else array
    return selected.assign_attrs(level=request.level)


def require_believable(values: NDArray, request: Request, where: str) -> None:
    """Refuse a size that the units cannot explain."""
    known = np.isfinite(values)
    values = values if known.all() else values[known]
    low, high = believable_range(request.variable, request.level)
    if not values.size or low <= values.mean() <= high:
        return
    raise InputError(
        f"{where}: the mean of {request} is {values.mean():.4g} "
        f"{request.definition.units}, outside the believable {low:.4g} to {high:.4g}. "
        "The stated units or level are wrong: correct the file, or set `units:`."
    )
