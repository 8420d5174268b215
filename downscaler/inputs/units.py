"""From a file's numbers to monthly means in the product's units."""

import re
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.variables import VARIABLES
from downscaler.inputs.stamps import Stamps

_NINES = (-9, -9.9, -9.99, -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999)
_LEAST_INT16 = (-32767, -32768)
MISSING_CODES = np.array(_NINES + _LEAST_INT16, dtype=np.float32)
NO_PRECIPITATION_CODES = np.array([999.9, 9999, 9999.9, 99999], dtype=np.float32)
_LARGEST_VALUE = 1e19  # CMIP fills with 1e20
_DRY = 1.0  # mm/day; no record has thirty times this as its mean
_ROUNDING = 0.02  # mm/day below zero, from packing
WETTEST_MONTH = 400.0  # mm/day; the world record is about 300
_SPELLINGS = {
    "gpm": "m",
    "millibars": "hPa",
    "mb": "hPa",
    "degk": "K",
    "deg_c": "degC",
    "deg c": "degC",
    "°c": "degC",
    "c": "degC",
    "degrees celsius": "degC",
    "m of water equivalent": "m",
    "kelvin": "K",
    "celsius": "degC",
    "degrees c": "degC",
    "degrees_c": "degC",
    "°f": "degF",
    "f": "degF",
}
_PER_MONTH = re.compile(r"\s*(/|per)\s*(month|mon|mo)$|\s+(month|mon)(\*\*|\^)?-1$", re.IGNORECASE)


@cache
def _quantity(units: str) -> Any:
    from cf_xarray.units import units as registry

    spelled = _SPELLINGS.get(units.strip().lower(), units.strip().replace("Kg", "kg"))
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


def is_temperature(units: str) -> bool:
    try:
        return bool(_quantity(units).check("[temperature]"))
    except Exception:  # as in `_parse`, which will name them
        return False


def mask_missing_codes(values: NDArray, variable: str) -> NDArray:
    """Turn the codes that files use without declaring them into NaN."""
    codes, definition = MISSING_CODES, VARIABLES[variable]
    if definition.may_be_negative:
        codes = codes[codes <= -999]  # -9 is a real wind speed, and a real temperature in Celsius
    if definition.accumulates:
        codes = np.concatenate([codes, NO_PRECIPITATION_CODES])
    # Most files hold no code, which their extremes show without a look at each value.
    lowest = np.fmin.reduce(values, axis=None, initial=0)
    highest = np.fmax.reduce(values, axis=None, initial=0)
    may_hold_code = ((lowest - 0.1 < codes) & (codes < highest + 0.1)).any()
    if max(-lowest, highest) <= _LARGEST_VALUE and not may_hold_code:
        return values
    with np.errstate(over="ignore"):
        missing = (np.abs(values) > _LARGEST_VALUE) | np.isin(values.astype(np.float32), codes)
    return np.where(missing, np.nan, values)


def convert(values: NDArray, variable: str, units: str, where: str) -> NDArray:
    """In the variable's own units. One that accumulates needs `precipitation_factor` instead."""
    definition = VARIABLES[variable]
    source, target = _parse(units, where), _quantity(definition.units)
    if definition.equivalent:
        other_units, per_unit = definition.equivalent
        if source.is_compatible_with(other_units):
            return values * source.m_as(other_units) / per_unit
    if not source.is_compatible_with(target):
        raise InputError(
            f"{where}: '{units}' cannot be converted to {definition.units}. "
            "Give the right units in the job with `units:`."
        )
    if definition.is_difference:
        return values * (source - type(source)(0.0, source.units)).m_as(target.units)
    return type(source)(values, source.units).m_as(target.units)


def precipitation_factor(units: str, stamps: Stamps, *, ecmwf: bool, where: str) -> NDArray:
    """[step]: what turns each value into mm/day. A mass per area is a depth of water at 1000 kg m-3.

    A depth with no time is the total of its step, so the factor is the month's steps over its days,
    in the file's own calendar. But ECMWF's monthly `tp` is labelled `m` and holds metres per day.
    """
    depth_units, per_month = _PER_MONTH.subn("", units)
    amount = _parse(depth_units, where)
    if "[mass]" in amount.dimensionality:
        amount = amount / (1000 * _quantity("kg m-3"))
    ones = np.ones(len(stamps.months))
    if amount.check("[length] / [time]") and not per_month:
        return amount.m_as("mm/day") * ones
    if not amount.check("[length]"):
        raise InputError(
            f"{where}: '{units}' is no unit of precipitation. Give the right one in the job, such as `units: mm/day`."
        )
    depth = amount.m_as("mm")
    if per_month:
        return depth / stamps.days_in_month
    if ecmwf and stamps.is_monthly:
        return depth * ones
    if ecmwf and stamps.step_days > 1.01 / 24:
        raise InputError(
            f"{where}: ERA5's `m` may mean metres per hour or per day in data that is neither "
            "hourly nor monthly. Say which, with `units: m/hour` or `units: m/day`."
        )
    return depth * stamps.steps_in_month / stamps.days_in_month


def is_ecmwf(name: str, units: str) -> bool:
    """Whether this is ECMWF's `tp`, whose `m` does not mean what it says."""
    return name.lower() in ("tp", "total_precipitation") and units == "m"


def require_clear_metres(rates: NDArray, units: str, stamps: Stamps, *, ecmwf: bool, where: str) -> None:
    """Small monthly totals in metres may be ERA5's metres per day under another name, and thirty times as much."""
    ambiguous = units == "m" and stamps.is_monthly and not ecmwf
    if ambiguous and 0 < np.nansum(rates) < _DRY * np.isfinite(rates).sum():
        raise InputError(
            f"{where}: `m` could mean metres per day, as in ERA5, or per month. "
            "Say which, with `units: m/day` or `units: m/month`."
        )


def is_impossible(rates: NDArray) -> NDArray:
    return (rates < -_ROUNDING) | (rates > WETTEST_MONTH)


def checked_precipitation(values: NDArray, where: str, share: NDArray | None = None) -> NDArray:
    """Monthly mm/day with the rounding noise below zero removed. `share` is of the month, if not all."""
    extremes = np.array(
        [np.nanmin(values, initial=0), np.nanmax(values if share is None else values * share, initial=0)]
    )
    if is_impossible(extremes).any():
        raise InputError(
            f"{where}: a monthly mean of {extremes[is_impossible(extremes)][0]:.4g} mm/day is "
            "impossible. Check the units, and that the file holds amounts rather than anomalies; "
            "if the value marks a gap, blank it."
        )
    return np.maximum(values, 0) if extremes[0] < 0 else values
