"""Time stamps in any calendar, as days since 1970 and as months."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import label, month_at, year_of
from downscaler.core.errors import InputError

TIME_NAMES = ("time", "valid_time", "date", "t")
_DAYS = "days since 1970-01-01"
_SECONDS_IN_DAY = 86400
_TIME_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)?\s*(UTC)?\s*[+-]\d\d?(:?\d\d)?$")


@dataclass(frozen=True)
class Stamps:
    """The times that a file gives. Days are those of its own calendar."""

    days: NDArray[np.float64]  # [step], since 1970
    calendar: str = "proleptic_gregorian"
    bounds: NDArray[np.float64] | None = None  # [step, 2], since 1970
    lost_bounds: bool = False  # the file names bounds that it does not hold

    @classmethod
    def of_dates(cls, dates: NDArray[np.datetime64]) -> "Stamps":
        return cls((dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))

    @classmethod
    def of_numbers(cls, numbers: NDArray, units: str, calendar: str) -> "Stamps":
        """From a CF time axis. It is linear, so that two of its dates give all."""
        first = np.floor(numbers.flat[0])
        origin, next_one = cftime.num2date([first, first + 1], units, calendar)
        days = cftime.date2num(origin, _DAYS, calendar) + (numbers - first) * ((next_one - origin) / timedelta(days=1))
        return cls(np.round(days.astype(float) * _SECONDS_IN_DAY) / _SECONDS_IN_DAY, calendar)

    def at(self, steps: NDArray) -> "Stamps":
        return replace(self, days=self.days[steps], bounds=None if self.bounds is None else self.bounds[steps])

    def moved_to(self, days: NDArray) -> "Stamps":
        return Stamps(days, self.calendar)

    @cached_property
    def centred(self) -> "Stamps":
        """In the middle of their bounds, where they have any."""
        return self if self.bounds is None else self.moved_to(self.bounds.mean(axis=1))

    @property
    def months(self) -> NDArray[np.int64]:
        return self._in_months[0]

    @property
    def days_into_month(self) -> NDArray[np.float64]:
        return self._in_months[1]

    @property
    def days_in_month(self) -> NDArray[np.float64]:
        return self._in_months[2]

    @property
    def hours(self) -> NDArray[np.float64]:
        """The time of day, to the minute."""
        return np.round(self.days * 1440) % 1440 / 60

    @cached_property
    def _in_months(self) -> tuple[NDArray, NDArray, NDArray]:
        year_length = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}
        years = 1970 + self.days / year_length.get(self.calendar, 365.25)
        months, starts = _months_around(years, self.calendar)
        place = np.searchsorted(starts, self.days, side="right") - 1
        return months[place], self.days - starts[place], np.diff(starts)[place]


def month_lengths(months: NDArray, calendar: str) -> NDArray[np.float64]:
    """In days of a CF calendar."""
    known, starts = _months_around(year_of(months), calendar)
    return np.diff(starts)[months - known[0]]


def _months_around(years: NDArray, calendar: str) -> tuple[NDArray, NDArray]:
    """By half centuries, so that the files of a record share their tables."""
    first, last = int(years.min(initial=1970) - 1) // 50 * 50, int(years.max(initial=1970) + 1) // 50 * 50 + 50
    return _month_starts(calendar, max(first, 1), last)


@cache
def _month_starts(calendar: str, first_year: int, last_year: int) -> tuple[NDArray, NDArray]:
    """The months of these years, and their first moments in days since 1970."""
    years = range(first_year, last_year + 1)
    firsts = [cftime.datetime(year, number, 1, calendar=calendar) for year in years for number in range(1, 13)]
    return month_at(first_year) + np.arange(len(firsts)), cftime.date2num(firsts, _DAYS, calendar).astype(float)


def repeated_step(month: int, where: str) -> InputError:
    return InputError(f"{where}: the time axis repeats itself in {label(month)}. Remove the repeated steps.")


def time_dimension(array: xr.DataArray) -> str | None:
    for name in map(str, array.dims):
        attrs = array.coords.variables[name].attrs if name in array.coords else {}
        if name.lower() in TIME_NAMES or attrs.get("axis") == "T" or " since " in str(attrs.get("units", "")):
            return name
    return None


def read_stamps(dataset: xr.Dataset, name: str, where: str) -> Stamps:
    """Decode a raw time axis and its bounds."""
    axis = dataset.variables[name] if name in dataset.variables else dataset[name].variable
    units, calendar = str(axis.attrs.get("units", "")), str(axis.attrs.get("calendar", "standard")).lower()
    bounds = dataset.variables.get(axis.attrs.get("bounds", ""))
    if not axis.size:
        raise InputError(f"{where}: the time axis is empty. Replace the file.")
    try:
        stamps = _decoded(np.atleast_1d(axis.values), units, calendar)
        if bounds is None:
            return replace(stamps, lost_bounds="bounds" in axis.attrs and not units.startswith("months"))
        numbers = bounds.transpose(*axis.dims, ...).values.ravel()
        edges = _decoded(numbers, str(bounds.attrs.get("units", units)), calendar).days.reshape(-1, 2)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{where}: the time axis '{name}' (units '{units}') cannot be read as dates. "
            "Give it CF units such as 'days since 1850-01-01'."
        ) from error
    if np.ptp(edges[0]) > 35:
        raise InputError(f"{where}: each step spans more than a month. Supply monthly values.")
    return replace(stamps, bounds=np.sort(edges, axis=1))


def _decoded(numbers: NDArray, units: str, calendar: str) -> Stamps:
    if numbers.dtype.kind == "f" and not (np.abs(numbers) < 1e30).all():
        raise ValueError("a time is missing")
    if origin := re.match(r"months since (\d+)-(\d+)", units):
        first = np.datetime64(f"{int(origin[1]):04d}-{int(origin[2]):02d}")
        return Stamps.of_dates(first + np.floor(numbers).astype(int))
    if " as %Y%m" in units:  # CDO's absolute time
        digits = np.floor(numbers).astype(int) if "%d" in units else 100 * np.floor(numbers).astype(int) + 1
        dates = [cftime.datetime(day // 10000, day // 100 % 100, day % 100, calendar=calendar) for day in digits]
        return Stamps.of_numbers(cftime.date2num(dates, _DAYS, calendar) + numbers % 1, _DAYS, calendar)
    if " since " not in units:
        return Stamps.of_dates(pd.to_datetime(numbers.astype(str), format="%Y%m%d").values)
    in_utc = Stamps.of_numbers(numbers, units, calendar)
    if not _TIME_ZONE.search(units) or not in_utc.hours.any():
        return in_utc
    # A month that opens at midnight in +05:00 would otherwise open in the month before.
    return Stamps.of_numbers(numbers, _TIME_ZONE.sub("", units), calendar)
