"""The one time axis: a month is the integer 12 * year + (0 for January .. 11 for December)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Years = tuple[int, int]  # first and last, inclusive

SEASONS = ("DJF", "MAM", "JJA", "SON")
SEASON_OF_MONTH = np.array([0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 0])
_MONTH_OF_1970 = 12 * 1970


def month_at(year: Any, number: Any = 1) -> Any:
    """The month with this number, 1 for January, in this year."""
    return 12 * year + number - 1


def calendar_month(months: Any) -> Any:
    """0 for January to 11 for December."""
    return months % 12


def year_of(months: Any) -> Any:
    return months // 12


def months_of(years: Years) -> NDArray[np.int64]:
    return np.arange(12 * years[0], 12 * (years[1] + 1))


def within(months: NDArray, years: Years) -> NDArray[np.bool_]:
    return (months >= 12 * years[0]) & (months < 12 * (years[1] + 1))


def season_of(months: NDArray) -> NDArray[np.int64]:
    return SEASON_OF_MONTH[calendar_month(months)]


def first_days(months: NDArray) -> NDArray[np.datetime64]:
    """Whole seconds, since nanoseconds end in 2262."""
    return (months - _MONTH_OF_1970).astype("datetime64[M]").astype("datetime64[s]")


def month_of(dates: NDArray) -> NDArray[np.int64]:
    return dates.astype("datetime64[M]").astype(np.int64) + _MONTH_OF_1970


def days_in(months: NDArray) -> NDArray[np.float64]:
    """The length of each month in the Gregorian calendar."""
    return (first_days(months + 1) - first_days(months)) / np.timedelta64(1, "D")


def days_of(months: NDArray) -> NDArray[np.datetime64]:
    """Every day of these months in the Gregorian calendar."""
    month_of_day = np.repeat(months, days_in(months).astype(int))
    return first_days(month_of_day).astype("datetime64[D]") + day_in_month(month_of_day)


def day_in_month(month_of_day: NDArray) -> NDArray:
    """[day], from 0. The days ascend, and are all those of their months, in any calendar."""
    return np.arange(len(month_of_day)) - np.searchsorted(month_of_day, month_of_day)


def year_fraction(month_of_day: NDArray) -> NDArray:
    """[day], from 0 to 1, at each day's middle."""
    lengths = np.unique(month_of_day, return_counts=True)[1]
    return (calendar_month(month_of_day) + (day_in_month(month_of_day) + 0.5) / np.repeat(lengths, lengths)) / 12


def unbroken(steps: NDArray) -> list[NDArray]:
    """Ascending months or years, split wherever one is missing."""
    return np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)


def label(month: int) -> str:
    return f"{year_of(month):04d}-{calendar_month(month) + 1:02d}"


def describe(months: NDArray) -> str:
    """Ascending months as ranges, such as '2031-01 to 2035-12, 2050-06'."""
    ranges = [f"{label(run[0])} to {label(run[-1])}" if len(run) > 1 else label(run[0]) for run in unbroken(months)]
    return ", ".join(ranges[:4]) + (f" and {len(ranges) - 4} more" if len(ranges) > 4 else "")


def on_time_axis(values: NDArray, months: NDArray, axis: NDArray) -> NDArray:
    """The rows for the months of `axis`, with NaN for those that `months` lacks."""
    first = np.searchsorted(months, axis[0])
    if np.array_equal(months[first : first + len(axis)], axis):
        return values[first : first + len(axis)]
    padded = np.full((len(axis), *values.shape[1:]), np.nan, dtype=np.float32)
    padded[np.isin(axis, months)] = values[np.isin(months, axis)]
    return padded


def in_cycles(values: NDArray, months: NDArray) -> tuple[NDArray, NDArray]:
    """[month, series] as a view [year, k, series], and the k calendar months, so that a monthly table broadcasts.

    Months that do not repeat year by year are one long year.
    """
    calendar = calendar_month(months)
    period = len(np.unique(calendar))
    if len(months) % period or (calendar.reshape(-1, period) != calendar[:period]).any():
        period = len(months)
    return values.reshape(-1, period, values.shape[-1]), calendar[:period]


def by_year(values: NDArray, months: NDArray, fill: float = 0) -> NDArray:
    """[month, ...] to [year, 12, ...], over the years that have any month."""
    years, row = np.unique(year_of(months), return_inverse=True)
    table = np.full((len(years), 12, *values.shape[1:]), fill, dtype=values.dtype)
    table[row, calendar_month(months)] = values
    return table
