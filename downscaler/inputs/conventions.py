"""What a source's numbers mean. It is decided once, from all its files, or declared in the job."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.stamps import Stamps
from downscaler.inputs.steps import MONTHLY, Steps, divide_months, step_lengths, steps_at, typical_step

Result = TypeVar("Result")
_CLOSE_THEIR_HOUR = ("tp", "total_precipitation", "mtpr", "avg_tprate", "mx2t", "mn2t")  # in ERA5
_TOTALS = "Say which, with `totals: per-step` or `totals: since-midnight`."


class NoUnitsError(InputError):
    """Neither the file nor the job gives any."""


@dataclass(frozen=True)
class Label:
    """What a file says of its values."""

    where: str
    name: str
    units: str
    method: str = ""  # the last of its CF cell methods over time
    step_type: str = ""  # GRIB's

    @classmethod
    def of(cls, where: str, name: str, attrs: Mapping, request: Request) -> "Label":
        if not (units := request.units or attrs.get("units")):
            example = "mm/day`, or `units: mm` for totals" if request.definition.accumulates else None
            raise NoUnitsError(
                f"{where}: the file gives no units. Add them to the job, for instance "
                f"`units: {example or request.definition.units + '`'}."
            )
        methods = re.findall(r"time: (?:\w+: )*(\w+)", str(attrs.get("cell_methods", "")))
        return cls(where, name, str(units), "".join(methods[-1:]), str(attrs.get("GRIB_stepType", "")))

    @property
    def is_ecmwf(self) -> bool:
        """Whether this is ECMWF's `tp`, whose `m` does not mean what it says."""
        return self.name.lower() in _CLOSE_THEIR_HOUR[:2]


@dataclass(frozen=True)
class Evidence:
    """What one file, or one group of gauges, shows of the convention."""

    label: Label
    stamps: Stamps
    days: NDArray  # [step], the stamps of the steps under a day that were read
    sample: NDArray  # [step, place], those steps' precipitation at a few places


@dataclass(frozen=True)
class Convention:
    step_days: float | None = None  # for files of a single step
    in_months: bool | None = None  # whether their five or ten days start anew each month
    shift: float = 0  # days, to move stamps on a month's edge into their month
    restart: float | None = None  # the hour at which running totals are complete, and start again

    def steps(self, stamps: Stamps, label: Label, request: Request) -> Steps:
        lengths = step_lengths(stamps, self.step_days)
        if self.is_running(lengths, request):
            # A day's last value is its total, whichever hours before it are absent.
            closing = np.flatnonzero(stamps.hours == self.restart)
            days = stamps.moved_to(stamps.days[closing] - 0.5)
            return replace(steps_at(days, np.ones(len(closing)), None, label.where), index=closing)
        if stamps.bounds is None:
            declared = request.declared.stamps
            closes = declared == "end" if declared else (lengths < 1) & (label.name.lower() in _CLOSE_THEIR_HOUR)
            shift = self.shift * (lengths == MONTHLY) - closes * np.minimum(lengths, 1) / 2
            stamps = stamps.moved_to(stamps.days + shift) if shift.any() else stamps
        return steps_at(stamps, lengths, self.in_months, label.where)

    def is_running(self, lengths: NDArray, request: Request) -> bool:
        longest = 1 if request.declared.totals else 0.99
        return self.restart is not None and bool((lengths <= longest).all())


def settle(
    read: Callable[[Convention], Result],
    evidence: Callable[[Result], Sequence[Evidence]],
    request: Request,
    *,
    one_series: bool,
) -> tuple[Result, Convention]:
    """Read until all that was read bears out the convention that it was read by.

    Most sources are as they seem, and are read once. But a file of one hour does not show its step, nor a dry month
    that its totals run. `one_series` says that the files follow each other at the same places, as a grid's do.
    """
    is_running = request.definition.accumulates and request.declared.totals == "since-midnight"
    convention = Convention(restart=0 if is_running else None)
    while (decided := _decided(evidence(result := read(convention)), convention, request, one_series)) != convention:
        convention = decided
    return result, convention


def _decided(files: Sequence[Evidence], convention: Convention, request: Request, one_series: bool) -> Convention:
    where = files[0].label.where
    if request.is_static:
        return convention
    every = files[0].stamps.moved_to(np.unique(np.concatenate([file.stamps.centred.days for file in files])))
    counts = [len(file.stamps.days) for file in files]
    step = typical_step((every if one_series else files[counts.index(max(counts))].stamps).days)
    if step < 1 and len(np.unique(every.months)) > 2 and (every.days_into_month < 1).all():
        raise InputError(
            f"{where}: all its stamps are on the first of a month, as in ERA5's monthly means by hour of day. "
            "Download the plain monthly means."
        )
    if step != MONTHLY and min(counts) == 1:
        in_months = divide_months(every, step) if step in (5, 10) else None
        convention = replace(convention, step_days=step, in_months=in_months)
    if step == MONTHLY and not request.declared.stamps and all(file.stamps.bounds is None for file in files):
        lost_bounds = any(file.stamps.lost_bounds for file in files)
        convention = replace(convention, shift=_shift_from_edge(every, where, lost_bounds=lost_bounds))
    if request.definition.accumulates and not request.declared.totals and convention.restart is None:
        convention = replace(convention, restart=_restart_of_all([file for file in files if len(file.days)]))
    return convention


def _shift_from_edge(stamps: Stamps, where: str, *, lost_bounds: bool) -> float:
    """A stamp on a month's edge may open or close it. A record of whole years shows which."""
    first, last = calendar_month(stamps.months[[0, -1]])
    to_end = stamps.days_in_month - stamps.days_into_month
    if (to_end < 0.6).all() and (first, last) == (11, 10):
        return 1  # local midnight east of Greenwich, saved in UTC
    if not lost_bounds or stamps.days_into_month.any() or (first, last) == (0, 11):
        return 0
    if (first, last) == (1, 0):
        return -1
    raise InputError(
        f"{where}: its stamps may open or close their months, and the time bounds that it names are not in it. Save "
        "it with them, or stamp mid-month. For observations, `stamps: start` or `stamps: end` also says which."
    )


def _restart_of_all(files: list[Evidence]) -> float | None:
    if not files:
        return None
    files = sorted(files, key=lambda file: file.days.min())
    days, sample = np.concatenate([file.days for file in files]), np.concatenate([file.sample for file in files])
    where = files[0].label.where
    restart = _restart(days, sample, where)
    for file in files if len(files) > 1 else ():
        _, falls, _ = _changes(file.days, file.sample)
        if (falls > 0).sum() >= 20 and (_restart(file.days, file.sample, file.label.where) is None) != (
            restart is None
        ):
            raise InputError(
                f"{file.label.where}: it holds {'running totals' if restart is None else 'amounts per step'}, and the "
                "record's other files do not. Narrow the job's paths to the files of one product."
            )
    if restart and typical_step(days) > 1.01 / 24:
        raise InputError(f"{where}: its running totals lack the end of each day. Add the values at midnight.")
    return restart


def _changes(days: NDArray, sample: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """For each pair of successive steps: the hour of the first, and how many places fall and rise."""
    pairs = np.flatnonzero(np.abs(np.diff(days) / typical_step(days) - 1) < 0.01)
    change = sample[pairs + 1] - sample[pairs]
    rounding = 2e-3 * np.nanmax(sample, initial=0)
    return np.round(days[pairs] * 1440) % 1440 / 60, (change < -rounding).sum(axis=1), (change > rounding).sum(axis=1)


def _restart(days: NDArray, sample: NDArray, where: str) -> float | None:
    """Amounts fall as often as they rise, at any hour. Running totals fall at one hour only, and rise at the rest."""
    hour, falls, rises = _changes(days, sample)
    hours, slot = np.unique(hour, return_inverse=True)
    falls_by_hour, rises_by_hour = np.bincount(slot, falls), np.bincount(slot, rises)
    # Rain at the same hour of each day also falls at one hour only.
    if len(hours) < 2 or (rises_by_hour > 0).sum() < min(len(hours) - 1, 2):
        return None
    if not falls.any() and np.ptp(days) > 3:
        raise InputError(f"{where}: its values never fall, as in a total since its start. Supply amounts per step.")
    at_one_hour = falls_by_hour.max() / max(falls.sum(), 1)
    if at_one_hour >= 0.9 and (rises > 0).sum() >= 5:
        return float(hours[falls_by_hour.argmax()])
    if at_one_hour >= 0.7 and len(hours) > 2 and (falls > 0).sum() >= 20:
        raise InputError(f"{where}: it is not clear whether these are running totals. {_TOTALS}")
    return None
