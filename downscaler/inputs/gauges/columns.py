"""Which variable a table, or a column of it, holds."""

import re
from pathlib import PurePath

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.variables import PRECIPITATION, TEMPERATURE, names_of, of_kind
from downscaler.core.words import suggest
from downscaler.inputs.gauges.headings import key_of, units_of
from downscaler.inputs.gauges.tables import Table
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.units import size_in

# The extremes come before the mean, since `temp_max` has `temp` in it.
_KEYS = {variable: tuple(sorted(names_of(variable))) for variable in (*of_kind("diurnal"), TEMPERATURE, PRECIPITATION)}
_KEYS[TEMPERATURE] += ("temperature", "air_temperature")
_IN_HEADINGS = {PRECIPITATION: ("p",), TEMPERATURE: ("t",)}  # too short to mean anything in a file's name
VALUE_KEYS = (*(key for keys in (*_KEYS.values(), *_IN_HEADINGS.values()) for key in keys), "value")


def value_column(table: Table, others: list[str], request: Request) -> str | None:
    """The heading of the wanted variable among the `others`, which are neither times nor places."""
    variable = request.hours_of or request.variable
    keys = _KEYS[variable] + _IN_HEADINGS.get(variable, ())
    if heading := table.find([key_of(request.name)] if request.name else keys):
        return heading
    unnamed = table.find(["value"]) or (others[0] if len(others) == 1 and key_of(others[0]) not in VALUE_KEYS else None)
    if unnamed and not request.name:
        return unnamed if holds_variable(table.path, units_of(unnamed), request) else None
    if variable == PRECIPITATION and not any(key_of(heading) in VALUE_KEYS for heading in others):
        raise InputError(
            f"{table.path}: which column holds precipitation? Set `name:` beside its `paths`. "
            + suggest(request.name or "precipitation", others)
        )
    return None


def holds_variable(path: str, own_units: str | None, request: Request) -> bool:
    """For values with no heading of their own: by the job's `name`, the file's name, and the units.

    The job's `units` speak last, since they are given for all its paths, of which one may be tmax.csv.
    """
    named = _variable_in(request.name or "") or _variable_in(PurePath(path).name)
    if own_units:
        named = (
            (named if named not in (None, PRECIPITATION) else TEMPERATURE) if size_in(own_units, "K") else PRECIPITATION
        )
    elif not named:
        is_temperature = size_in(request.units or "1", "K") and not isinstance(request.source, job.PrecipitationSource)
        named = TEMPERATURE if is_temperature else PRECIPITATION
    return named == (request.hours_of or request.variable)


def _variable_in(text: str) -> str | None:
    words = "_" + re.sub(r"[^a-z0-9]+", "_", text.lower()) + "_"
    return next((variable for variable, keys in _KEYS.items() if any(f"_{key}_" in words for key in keys)), None)
