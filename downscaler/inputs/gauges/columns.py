"""Which variable a table, or a column of it, holds."""

import re
from pathlib import PurePath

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
        return unnamed if holds_variable(table.path, request.units or units_of(unnamed), request) else None
    if variable == PRECIPITATION and not any(key_of(heading) in VALUE_KEYS for heading in others):
        raise InputError(
            f"{table.path}: which column holds precipitation? Set `name:` beside its `paths`. "
            + suggest(request.name or "precipitation", others)
        )
    return None


def holds_variable(path: str, units: str | None, request: Request) -> bool:
    """For values with no heading of their own: by the job's `name`, the units and the file's name."""
    wanted = request.hours_of or request.variable
    named = _variable_in(request.name or "") or _variable_in(PurePath(path).name)
    if units and size_in(units, "K"):
        return wanted == (named if named not in (None, PRECIPITATION) else TEMPERATURE)
    return wanted == (PRECIPITATION if units or not named else named)


def _variable_in(text: str) -> str | None:
    words = "_" + re.sub(r"[^a-z0-9]+", "_", text.lower()) + "_"
    return next((variable for variable, keys in _KEYS.items() if any(f"_{key}_" in words for key in keys)), None)
