"""The two periods that values are averaged to: months and days."""

from dataclasses import dataclass
from typing import Any

import cftime
import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, label, year_of
from downscaler.core.errors import InputError

LEAST_SHARE = 0.9  # a month or day with less of its length covered by values is missing
MOST_VALUES = 10**9  # in one field, after cutting and averaging


class NotDailyError(InputError):
    """The files hold the variable, but at steps longer than a day."""


@dataclass(frozen=True)
class Period:
    """Its rows are integers: the month itself, or 31 × month + the day from 0, which is a date in any calendar."""

    name: str
    rows_in_month: int

    def month_of(self, rows: Any) -> Any:
        return rows // self.rows_in_month

    def label(self, row: int) -> str:
        month, day = divmod(row, self.rows_in_month)
        return label(month) + (f"-{day + 1:02d}" if self == DAY else "")


MONTH, DAY = Period("month", 1), Period("day", 31)


def month_lengths(months: NDArray, calendar: str) -> NDArray[np.int64]:
    """In days of a CF calendar."""
    firsts = (cftime.datetime(year_of(month), calendar_month(month) + 1, 1, calendar=calendar) for month in months)
    return np.array([first.daysinmonth for first in firsts], dtype=np.int64)


def every_day(months: NDArray, calendar: str) -> NDArray[np.int64]:
    """The rows of all the days of these months."""
    days = np.arange(DAY.rows_in_month)
    return (DAY.rows_in_month * months[:, None] + days)[days < month_lengths(months, calendar)[:, None]]


def months_from_days(rows: NDArray, values: NDArray, calendar: str) -> tuple[NDArray, NDArray]:
    """Ascending days [day, ...] to the months and their means [month, ...]. A month with too few days is NaN."""
    months, starts = np.unique(DAY.month_of(rows), return_index=True)
    valid = np.isfinite(values)
    count = np.add.reduceat(valid, starts, dtype=np.int32)
    total = np.add.reduceat(np.where(valid, values, 0), starts, dtype=np.float64)
    return months, whole(total / np.maximum(count, 1), (count.T / month_lengths(months, calendar)).T)


def whole(means: NDArray, share: NDArray | None) -> NDArray:
    """NaN where too little of the period has values."""
    return means if share is None else np.where(share >= LEAST_SHARE, means, np.nan)


def require_room(rows: int, places: int, period: Period, where: str) -> None:
    if rows * places > MOST_VALUES:
        raise InputError(
            f"{where}: {rows} {period.name}s of {places} cells are more than the {MOST_VALUES:,} values that one "
            "field may hold. Set a smaller `region:` or `box:`, or give `init` an --outline."
        )
