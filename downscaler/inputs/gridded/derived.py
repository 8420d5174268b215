"""Variables that are computed from others where a source lacks them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.variables import DERIVED_FROM
from downscaler.inputs.gridded.fields import AbsentError, Contents, list_paths, read_field
from downscaler.inputs.gridded.request import Request


def dew_point(specific_humidity: NDArray, pressure: NDArray) -> NDArray:
    """In K, from kg/kg and Pa, by Bolton's (1980) formula for the saturation vapour pressure."""
    vapour_pressure = specific_humidity * pressure / (0.622 + 0.378 * specific_humidity)
    logarithm = np.log(np.maximum(vapour_pressure, 1e-3) / 611.2)
    return 273.15 + 243.5 * logarithm / (17.67 - logarithm)


def read_variable(
    paths_of: Callable[[str], Sequence[str]], request: Request, contents: Contents | None = None
) -> xr.DataArray:
    """`paths_of` gives the files in which to look for a variable."""
    try:
        return read_field(paths_of(request.variable), request, contents)
    except AbsentError as absent:
        if request.variable != "tdps":
            raise
        try:
            humidity, pressure = (
                read_field(paths_of(name), replace(request, variable=name, units=None, name=None), contents)
                for name in DERIVED_FROM["tdps"]
            )
        except AbsentError:
            raise absent from None
    credits = humidity.attrs["credits"] | pressure.attrs["credits"]
    if humidity.shape[1:] != pressure.shape[1:]:
        raise InputError(f"{list_paths(list(credits))}: huss and ps are on different grids. Supply them on one.")
    humidity, pressure = xr.align(humidity, pressure, exclude=humidity.dims[1:])
    return humidity.copy(data=dew_point(humidity.values, pressure.values)).assign_attrs(credits=credits)
