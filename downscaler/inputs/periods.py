"""The two periods that values are averaged to: months and days."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.calendars import label
from downscaler.core.errors import InputError
from downscaler.inputs.stamps import month_lengths

LEAST_SHARE = 0.9  # a month or day with less of its length covered by values is missing
MOST_VALUES = 10**9  # in one field, after cutting and averaging
EXTREMES: dict[str, np.ufunc] = {"max": np.fmax, "min": np.fmin}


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


def every_day(months: NDArray, calendar: str) -> NDArray[np.int64]:
    """The rows of all the days of these months."""
    days = np.arange(DAY.rows_in_month)
    return (DAY.rows_in_month * months[:, None] + days)[days < month_lengths(months, calendar)[:, None]]


def weighted_means(weights: sparse.csr_array, values: NDArray) -> tuple[NDArray, NDArray]:
    """[row, step] and [step, place] to [row, place]: Σ w x / Σ w over the values that there are, and that Σ w."""
    total = weights @ values
    covered = np.broadcast_to(weights.sum(axis=1)[:, None], total.shape)
    if np.isnan(total).any():
        valid = ~np.isnan(values)
        total, covered = weights @ np.where(valid, values, 0), weights @ valid.astype(weights.dtype)
    return total / np.where(covered > 0, covered, np.nan), covered


def drop_short(means: NDArray, share: NDArray) -> NDArray[np.bool_]:
    """In place, NaN where too little of the period has values. It returns where values were lost."""
    short = share < LEAST_SHARE - 1e-6
    means[short] = np.nan
    return short & (share > 0)


def months_from_days(rows: NDArray, values: NDArray, calendar: str) -> tuple[NDArray, NDArray, NDArray]:
    """Ascending days [day, site] to the months, their means [month, site], and where those had too few days."""
    months, starts = np.unique(DAY.month_of(rows), return_index=True)
    ones = sparse.csr_array(
        (np.ones(len(rows), values.dtype), np.arange(len(rows)), np.r_[starts, len(rows)]),
        shape=(len(months), len(rows)),
    )
    means, days = weighted_means(ones, values)
    return months, means, drop_short(means, days / month_lengths(months, calendar)[:, None])


def require_room(rows: int, places: int, period: Period, where: str) -> None:
    if rows * places > MOST_VALUES:
        raise InputError(
            f"{where}: {rows} {period.name}s of {places} cells are more than the {MOST_VALUES:,} values that one "
            "field may hold. Set a smaller `region:` or `box:`, or give `init` an --outline."
        )
