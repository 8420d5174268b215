"""What a value of precipitation is the amount of: a step, an hour, a day or a month."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.inputs.conventions import Label
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.stamps import Stamps
from downscaler.inputs.steps import MONTHLY, Steps
from downscaler.inputs.units import water

_HOUR = 1 / 24
_DRY = 1.0  # mm/day; no record has thirty times this as its mean
_NOT_PER_DAY = ("avgas", "avgia", "accum")  # GRIB's step types for one hour of the day, and for hours


def to_mm_per_day(label: Label, steps: Steps, *, is_running: bool) -> tuple[NDArray, str]:
    """[step]: what each value is multiplied by; and what the values are taken to be, in words.

    A depth with no time is the total of its step, in the file's own calendar. But ECMWF's monthly `tp` is
    labelled `m` and holds metres per day.
    """
    depth, per = water(label.units, label.where)
    if is_running:
        return depth / steps.lengths, "totals, from the last of each day's running totals,"
    if per == "month":
        return depth / steps.starts.days_in_month, "totals" if (steps.nominal == MONTHLY).all() else "means"
    if isinstance(per, float):
        return np.full(len(steps.lengths), depth / per), "means"
    per_day = _is_era5_monthly(label) & (steps.nominal == MONTHLY)
    return depth / np.where(per_day, 1, steps.lengths), "means per day" if per_day.any() else "totals"


def _is_era5_monthly(label: Label) -> bool:
    return label.is_ecmwf and label.units == "m" and label.method != "sum"


def require_clear_depths(label: Label, stamps: Stamps, steps: Steps, rates: NDArray, request: Request) -> None:
    """Refuse a bare depth that could be another amount than `to_mm_per_day` took. `rates` are in mm/day."""
    if water(label.units, label.where)[1] or label.method == "sum" or request.declared.totals or not len(steps.index):
        return
    where, units, step = label.where, label.units, np.median(steps.nominal)
    if label.is_ecmwf and step > 1.01 * _HOUR and step < (MONTHLY if units == "m" else 1):
        raise InputError(
            f"{where}: ERA5's `{units}` may be per hour or per step in data that is neither hourly nor monthly. Say "
            f"which, with `units: {units}/hour` or `units: {units}/day`. For observations, `totals: per-step` says "
            "that each is its step's total, and `totals: since-midnight` that they run, as in ERA5-Land."
        )
    if step != MONTHLY:
        return
    if _is_era5_monthly(label):
        _require_metres_per_day(label, stamps, rates)
    elif label.method == "mean" and not request.units:
        raise InputError(
            f"{where}: a monthly mean in `{units}` could be of daily totals, or the month's total. "
            f"Say which, with `units: {units}/day` or `units: {units}/month`."
        )
    elif units == "m" and 0 < _mean(rates) < _DRY:
        raise InputError(
            f"{where}: `m` could mean metres per day, as in ERA5, or per month. "
            "Say which, with `units: m/day` or `units: m/month`."
        )


def _require_metres_per_day(label: Label, stamps: Stamps, rates: NDArray) -> None:
    """ERA5 stamps its monthly means at 00:00 or 06:00 on the first. With other stamps, the size must speak for it."""
    on_first = bool((stamps.days_into_month < 1).all())
    at_another_hour = on_first and not np.isin(stamps.hours, (0, 6)).all()
    mean = _mean(rates) if len(rates) >= 12 else _DRY  # a season may be of any size
    has_another_size = mean > 30 * _DRY or (not on_first and mean < 0.3 * _DRY)
    if at_another_hour or label.step_type in _NOT_PER_DAY or has_another_size:
        raise InputError(
            f"{label.where}: monthly `tp` in `m` is per day in ERA5's monthly means, but this file's stamps, step type "
            "or size are not theirs. It may hold one hour of the day, or sums. Download the plain monthly means, or "
            "say what it is with `units: m/hour`, `units: m/day` or `units: m/month`."
        )


def _mean(values: NDArray) -> float:
    return float(np.nansum(values) / max(np.isfinite(values).sum(), 1))
