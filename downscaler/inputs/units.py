"""From a file's numbers to the product's units."""

import re
from functools import cache
from typing import Any

from downscaler.core.errors import InputError
from downscaler.core.variables import VARIABLES

_SPELLINGS = {
    "gpm": "m",
    "millibars": "hPa",
    "mb": "hPa",
    "hpa": "hPa",
    "pa": "Pa",
    "degk": "K",
    "m of water equivalent": "m",
    **dict.fromkeys(("c", "degc", "deg_c", "deg c", "°c", "ºc", "degrees c", "degrees_c", "degrees celsius"), "degC"),
    **dict.fromkeys(("f", "degf", "deg f", "°f", "degrees f", "degrees fahrenheit"), "degF"),
}
_PER_MONTH = re.compile(r"\s*(/|per)\s*(month|mon|mo)$|[\s.]+(month|mon)(\*\*|\^)?-1$", re.IGNORECASE)


@cache
def _quantity(units: str) -> Any:
    from cf_xarray.units import units as registry

    spelled = _SPELLINGS.get(units.strip().lower(), units.strip().replace("Kg", "kg"))
    spelled = re.sub(r"(?<=\w)\.(?=[a-zA-Z])", " ", spelled)  # UDUNITS multiplies with a point
    spelled = re.sub(r"[a-zA-Z]{5,}", lambda word: word[0].lower(), spelled)  # `Pascals`; symbols are shorter
    if re.match(r"(mm|cm)\b", spelled, re.IGNORECASE):
        spelled = spelled.lower()  # nobody measures rain in megametres
    return registry.Quantity(1.0, spelled)


def _parse(units: str, where: str) -> Any:
    try:
        return _quantity(units)
    except Exception as error:  # pint's parser raises many unrelated kinds
        raise InputError(
            f"{where}: the units '{units}' are not understood. Give them in the job with `units:`."
        ) from error


@cache
def size_in(units: str, other: str) -> float | None:
    """How many of `other` make one of `units`. None if they measure different things, or are not understood."""
    try:
        return float(_parse(units, "").m_as(other)) if _parse(units, "").is_compatible_with(other) else None
    except InputError:
        return None


def conversion(variable: str, units: str, where: str) -> tuple[float, float]:
    """The scale and the offset that give the variable's own units. One that accumulates needs `water` instead."""
    definition, source = VARIABLES[variable], _parse(units, where)
    if definition.equivalent and (size := size_in(units, definition.equivalent[0])):
        return size / definition.equivalent[1], 0
    target = _quantity(definition.units)
    if not source.is_compatible_with(target):
        raise InputError(
            f"{where}: '{units}' cannot be converted to {definition.units}. "
            "Give the right units in the job with `units:`."
        )
    zero = type(source)(0.0, source.units)
    return (source - zero).m_as(target.units), 0 if definition.is_difference else zero.m_as(target.units)


def water(units: str, where: str) -> tuple[float, float | str | None]:
    """Units of precipitation as millimetres, and the days that those are per, or `month`, or None for a bare depth.

    A mass per area is a depth of water at 1000 kg m-3.
    """
    depth_units, per_month = _PER_MONTH.subn("", units)
    _parse(depth_units, where)
    if depth := size_in(depth_units, "mm") or size_in(depth_units, "kg m-2"):
        return depth, "month" if per_month else None
    rate = size_in(units, "mm/day") or size_in(units, "kg m-2 day-1")
    if rate is None or per_month:
        raise InputError(
            f"{where}: '{units}' is no unit of precipitation. Give the right one in the job, such as `units: mm/day`."
        )
    days = next(size for name, _ in _quantity(units).unit_items() if (size := size_in(name, "day")))
    return rate * days, days
