"""Time stamps of any calendar and step, and how they become months."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import days_in, first_days, label, month_at, month_of
from downscaler.core.errors import InputError
from downscaler.inputs.periods import DAY, Period

TIME_NAMES = ("time", "valid_time", "date", "t")
EXTREMES: dict[str, np.ufunc] = {"max": np.fmax, "min": np.fmin}
_EPOCH = "1970-01-01"
_DAY = np.timedelta64(1, "D")
_LONGEST_MONTH = 31.0  # days


@dataclass(frozen=True)
class Stamps:
    """Where each step of a source lies. Days are those of the source's own calendar."""

    months: NDArray[np.int64]  # [step]
    days: NDArray[np.float64]  # [step], since 1970
    days_into_month: NDArray[np.float64]  # [step]; with `months`, it tells a date in any calendar
    days_in_month: NDArray[np.float64]  # [step]
    calendar: str = "proleptic_gregorian"
    known_step: float | None = None  # days; for a file of a single step

    @classmethod
    def of_dates(cls, dates: NDArray[np.datetime64]) -> "Stamps":
        months = month_of(dates)
        days = (dates - np.datetime64(_EPOCH)) / _DAY
        return cls(months, days, (dates - first_days(months)) / _DAY, days_in(months))

    @classmethod
    def of_numbers(cls, numbers: NDArray, units: str, calendar: str) -> "Stamps":
        """From a CF time axis."""
        dates = cftime.num2date(numbers, units, calendar)
        months = np.array([month_at(date.year, date.month) for date in dates], dtype=np.int64)
        _, firsts, of_step = np.unique(months, return_index=True, return_inverse=True)
        starts = np.array([date.replace(day=1, hour=0, minute=0, second=0, microsecond=0) for date in dates[firsts]])
        lengths = np.array([start.daysinmonth for start in starts], dtype=float)
        epoch = cftime.num2date(0, f"days since {_EPOCH}", calendar)
        days, start_days = (((some - epoch) / timedelta(days=1)).astype(float) for some in (dates, starts))
        return cls(months, days, days - start_days[of_step], lengths[of_step], calendar)

    @cached_property
    def step_days(self) -> float:
        return self.known_step or typical_step(self.days)

    @property
    def is_monthly(self) -> bool:
        return is_monthly(self.step_days)

    @property
    def steps_in_month(self) -> NDArray[np.float64]:
        return np.maximum(np.round(self.days_in_month / self.step_days), 1)

    def check(self, where: str) -> None:
        """Refuse repeated stamps, and steps that do not divide into months."""
        keys = self.months if self.is_monthly else self.days
        repeated = pd.Index(keys).duplicated()
        if repeated.any():
            raise repeated_step(self.months[repeated][0], where)
        if not (self.is_monthly or self.step_days <= 1.01 or round(self.step_days) in (5, 10)):
            raise InputError(
                f"{where}: steps of {self.step_days:g} days do not divide into months. "
                "Supply monthly, ten-day, five-day, daily or finer values."
            )

    def rows(self, period: Period) -> NDArray[np.int64]:
        """[step]: the month or day that each lies in."""
        days = np.floor(self.days_into_month + 1e-6).astype(np.int64) if period == DAY else 0
        return period.rows_in_month * self.months + days

    def average(
        self, values: NDArray, steps: NDArray, period: Period, of_day: str = "mean"
    ) -> tuple[NDArray, NDArray, NDArray | None]:
        """The rows and means of `values`, which are these `steps`.

        [step, ...] becomes [row, ...]. For steps finer than the period, a mean is over the steps that
        have values, and zero if none has. The third result is then their share of the period's steps.
        """
        own = self.rows(period)[steps]
        if (np.diff(own) < 0).any():
            order = np.argsort(own, kind="stable")
            values, steps, own = values[order], steps[order], own[order]
        rows, starts = np.unique(own, return_index=True)
        if self.is_monthly or (period == DAY and self.step_days > 0.99 and len(rows) == len(own)):
            return rows, values, None
        valid = np.isfinite(values)
        count = np.add.reduceat(valid, starts, dtype=np.int32)
        share = (count.T / (round(1 / self.step_days) if period == DAY else self.steps_in_month[steps][starts])).T
        if period == DAY and of_day != "mean":
            return rows, EXTREMES[of_day].reduceat(values, starts), share
        return rows, np.add.reduceat(np.where(valid, values, 0), starts, dtype=np.float64) / np.maximum(count, 1), share


def repeated_step(month: int, where: str) -> InputError:
    return InputError(f"{where}: the time axis repeats itself in {label(month)}. Remove the repeated steps.")


def typical_step(days: NDArray) -> float:
    """The median gap between distinct stamps, in days. A lone stamp stands for a month."""
    steps = np.diff(np.unique(days))
    return float(np.median(steps)) if len(steps) else _LONGEST_MONTH


def is_monthly(step_days: float) -> bool:
    """Whether steps of this length are months, of which the shortest has 28 days."""
    return step_days > 27


def time_dimension(array: xr.DataArray) -> str | None:
    for name in map(str, array.dims):
        attrs = array.coords.variables[name].attrs if name in array.coords else {}
        if name.lower() in TIME_NAMES or " since " in str(attrs.get("units", "")):
            return name
    return None


def read_stamps(dataset: xr.Dataset, name: str, *, ends_step: bool, where: str) -> Stamps:
    """Decode a raw time axis, from its bounds where it has them.

    `ends_step` says that a stamp finer than daily closes its step, as in ERA5's accumulations.
    """
    axis = dataset.variables[name] if name in dataset.variables else dataset[name].variable
    numbers, units = axis.values, str(axis.attrs.get("units", ""))
    calendar = str(axis.attrs.get("calendar", "standard")).lower()
    bounds = dataset.variables.get(axis.attrs.get("bounds", ""))
    if bounds is not None:
        units = str(bounds.attrs.get("units", units))
        numbers = bounds.transpose(*axis.dims, ...).values.astype(float).mean(axis=1)
    try:
        if origin := re.match(r"months since (\d+)-(\d+)", units):
            first = np.datetime64(f"{int(origin[1]):04d}-{int(origin[2]):02d}")
            return Stamps.of_dates(first + np.floor(numbers).astype(int))
        if " since " not in units:
            return Stamps.of_dates(pd.to_datetime(numbers.astype(str), format="%Y%m%d").values)
        stamps = Stamps.of_numbers(numbers, units, calendar)
        if ends_step and bounds is None and stamps.step_days < 0.99:
            half_step = np.diff(np.unique(numbers)).min() / 2
            stamps = Stamps.of_numbers(numbers - half_step, units, calendar)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{where}: the time axis '{name}' (units '{units}') cannot be read as dates. "
            "Give it CF units such as 'days since 1850-01-01'."
        ) from error
    if bounds is not None:
        first_step = Stamps.of_numbers(bounds.transpose(*axis.dims, ...).values[0], units, calendar)
        if np.ptp(first_step.days) > 35:
            raise InputError(f"{where}: each step spans more than a month. Supply monthly values.")
    return stamps
