"""Variables that are computed from others where a source lacks them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import xarray as xr

from downscaler.core.errors import InputError
from downscaler.core.variables import VARIABLES
from downscaler.inputs.credits import merged
from downscaler.inputs.gridded.fields import AbsentError, Contents, list_paths, read_field
from downscaler.inputs.gridded.request import Request


def read_variable(
    paths_of: Callable[[str], Sequence[str]], request: Request, contents: Contents | None = None
) -> xr.DataArray:
    """As `read_field`, or else from the monthly means of its parts. `paths_of` gives a variable's files."""
    try:
        return read_field(paths_of(request.variable), request, contents)
    except AbsentError as absent:
        derived = request.definition.derived
        if derived is None:
            raise
        try:
            parts = [read_field(paths_of(name), _for_part(request, name), contents) for name in derived.parts]
        except AbsentError:
            raise absent from None
    credits = merged(part.attrs["credits"] for part in parts)
    if len({part.shape[1:] for part in parts}) > 1:
        names = " and ".join(derived.parts)
        raise InputError(f"{list_paths(list(credits))}: {names} are on different grids. Supply them on one.")
    in_common = xr.align(*parts, exclude=parts[0].dims[1:])
    summary = replace(parts[0].attrs["summary"], variable=f"{derived.parts[0]}, for {request},")
    values = derived.formula(*(part.values for part in in_common))
    return in_common[0].copy(data=values).assign_attrs(credits=credits, summary=summary)


def _for_part(request: Request, name: str) -> Request:
    """The job's `units` and `name` describe the whole, and its level only the parts that have levels."""
    level = request.level if VARIABLES[name].kind == "level" else None
    return replace(request, variable=name, level=level, units=None, name=None)
