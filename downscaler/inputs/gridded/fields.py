"""One variable from gridded files, as a clean monthly field."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.variables import believable_range, has_namesake_on_levels, names_of
from downscaler.inputs.credits import credit_of
from downscaler.inputs.files import open_datasets
from downscaler.inputs.gridded.join import Piece, join
from downscaler.inputs.gridded.monthly import read_monthly
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.stamps import is_monthly, time_dimension, typical_step

LEVEL_NAMES = ("plev", "level", "pressure_level", "lev", "isobaricinhpa")

Contents = dict[str, dict[str, str]]  # by file: the variables, and their standard names


class AbsentError(InputError):
    """None of the files holds the variable."""


def read_field(paths: Sequence[str], request: Request, contents: Contents | None = None) -> xr.DataArray:
    """Monthly means on `(time, lat, lon)`, or `(time, y, x)` if the grid is curvilinear.

    Files that lack the variable are passed over. The attribute `credits` holds what each file
    says of its origin and licence. Reads that share `contents` open only the files that they need.
    """
    pieces: list[Piece] = []
    contents = {} if contents is None else contents
    for path in paths:
        if path not in contents or _name_in(contents[path], request):
            with open_datasets(path) as datasets:
                contents[path] = {name: standard for dataset in datasets for name, standard in _names(dataset).items()}
                pieces += filter(None, (_piece(dataset, request, path) for dataset in datasets))
    if not pieces:
        others = {name for path in paths for name in contents[path]}
        raise AbsentError(
            f"{list_paths(paths) or 'reanalysis.paths'}: found no {request}, only "
            f"{', '.join(sorted(others)) or 'nothing'}. Add a file that holds it, or give its name in "
            "the file with `name:`."
        )
    # A file of a single step does not say how long that is; the files together do.
    days = [piece.field.stamps.days for piece in pieces]
    step = typical_step(np.concatenate(days))
    if not is_monthly(step) and not request.step_days and min(map(len, days)) == 1:
        return read_field(paths, replace(request, step_days=step), contents)
    return join(pieces, request)


def list_paths(paths: Sequence[str]) -> str:
    return ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")


def _names(dataset: xr.Dataset) -> dict[str, str]:
    return {str(name): str(dataset.variables[name].attrs.get("standard_name")) for name in dataset.data_vars}


def _name_in(held: dict[str, str], request: Request) -> str | None:
    """Where a download holds both `tp` and a mean rate, they are the same quantity, and the first serves."""
    wanted = {request.name.lower()} if request.name else names_of(request.variable)
    matches = [name for name in held if name.lower() in wanted]
    if not request.name:
        matches += [name for name in held if held[name] == (request.definition.standard_name or None)]
    return next(iter(matches), None)


def _piece(dataset: xr.Dataset, request: Request, path: str) -> Piece | None:
    name = _name_in(_names(dataset), request)
    array = None if name is None else _at_level(dataset[name], request)
    if array is None or _is_orography(array, request):
        return None
    where = f"{path}, variable '{name}'"
    field = read_monthly(dataset, array, request, where)
    believable = _is_believable(field.values, request, where, level_known="level" in array.attrs)
    return Piece(path, credit_of(dataset), field) if believable else None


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


def _is_believable(values: NDArray, request: Request, where: str, *, level_known: bool) -> bool:
    """Refuse a size that the units cannot explain. False means: the height of another level."""
    known = np.isfinite(values)
    values = values if known.all() else values[known]
    low, high = believable_range(request.variable, request.level)
    if not values.size or low <= values.mean() <= high:
        return True
    if request.definition.is_level_height and not level_known and not request.units:
        return False
    raise InputError(
        f"{where}: the mean of {request} is {values.mean():.4g} "
        f"{request.definition.units}, outside the believable {low:.4g} to {high:.4g}. "
        "The stated units or level are wrong: correct the file, or set `units:`."
    )
