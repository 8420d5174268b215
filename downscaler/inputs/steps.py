"""The stretch of time that each stamp stands for, and its part in each month or day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.errors import InputError
from downscaler.inputs.periods import DAY, Period
from downscaler.inputs.stamps import Stamps, repeated_step

MONTHLY = 31.0  # the nominal length of any month, in days
_LEAST_RUN = 3  # months in a row that show a change of step, and not a gap


@dataclass(frozen=True)
class Steps:
    index: NDArray  # [step], among the file's stamps
    starts: Stamps
    lengths: NDArray  # [step], in days
    nominal: NDArray  # [step]: as `lengths`, but 5 or 10 for all parts of a month, and `MONTHLY`

    def at(self, keep: NDArray[np.bool_]) -> "Steps":
        if keep.all():
            return self
        return Steps(self.index[keep], self.starts.at(keep), self.lengths[keep], self.nominal[keep])

    def weights(self, period: Period) -> tuple[NDArray, sparse.csr_array]:
        """The ascending rows, and [row, step] the share of each row that each step covers.

        Only a step of several days can reach into a second month, and its value then holds for both parts.
        """
        starts, step, lengths = self.starts, np.arange(len(self.index)), self.lengths
        if period == DAY:
            rows, shares = DAY.rows_in_month * starts.months + starts.days_into_month.astype(int), lengths
        else:
            beyond = np.maximum(starts.days_into_month + lengths - starts.days_in_month, 0) * (lengths > 1)
            split = np.flatnonzero(beyond > 1e-6)
            following = starts.moved_to(starts.days[split] + lengths[split])
            rows, step = np.r_[starts.months, following.months], np.r_[step, split]
            shares = np.r_[(lengths - beyond) / starts.days_in_month, beyond[split] / following.days_in_month]
        distinct, row = np.unique(rows, return_inverse=True)
        return distinct, sparse.csr_array((shares, (row, step)), shape=(len(distinct), len(self.index)))


def nominal(gaps: NDArray) -> NDArray:
    """Months and their thirds and sixths vary in length, and the hour of a daily reading may too."""
    kinds = [gaps > 27, (gaps > 9) & (gaps <= 11), (gaps > 4) & (gaps <= 6), np.abs(gaps - 1) < 0.1]
    return np.select(kinds, [MONTHLY, 10, 5, 1], np.round(gaps * 86400) / 86400)


def typical_step(days: NDArray) -> float:
    """The nominal median gap between distinct stamps, in days. A lone stamp stands for a month."""
    gaps = np.sort(np.diff(np.unique(days)))
    return float(nominal(gaps[(len(gaps) - 1) // 2])) if len(gaps) else MONTHLY


def step_lengths(stamps: Stamps, known: float | None) -> NDArray:
    """[step], nominal. `known` is the source's step, for stamps that are too few or too irregular to tell."""
    centres = stamps.centred
    days = np.sort(centres.days)
    if len(days) == 1:
        own = nominal(np.ptp(stamps.bounds, axis=1))[0] if stamps.bounds is not None else 0
        return np.full(1, known or own or MONTHLY)
    typical = typical_step(days)
    if (nominal(np.diff(days)) == typical).all():
        return np.full(len(days), typical)
    months, length = _by_month(centres.moved_to(days))
    if np.isnan(length).all():
        return np.full(len(days), min(known or typical, typical))
    shown = pd.Series(length, months).dropna()
    lengths = shown.reindex(centres.months, method="nearest").to_numpy(copy=True)
    crowded = pd.Index(centres.months).duplicated(keep=False)
    if (shown < MONTHLY).any():
        lengths[crowded] = shown[shown < MONTHLY].reindex(centres.months[crowded], method="nearest")
    return lengths


def _by_month(stamps: Stamps) -> tuple[NDArray, NDArray]:
    """The months of ascending stamps, and the step of each that shows its own. A gauge may be monthly, then daily."""
    months, first, count = np.unique(stamps.months, return_index=True, return_counts=True)
    gaps = np.where(np.diff(stamps.months) == 0, np.diff(stamps.days), np.nan)
    within = pd.Series(gaps).groupby(stamps.months[1:]).median().reindex(months).to_numpy()
    length = np.where(count == 1, MONTHLY, nominal(np.where(within > 0, within, np.nan)))
    day, days_in_month = stamps.days_into_month[first], stamps.days_in_month[first]
    # Lone readings are months only if they keep their place in the month.
    in_place = (np.abs(np.diff(day)) < 1) | (np.abs(np.diff(days_in_month - day)) < 1) | (np.abs(day - 14.5) < 2)[1:]
    is_full = count == np.round(30 / length)
    follows = (
        (np.diff(months) == 1) & (np.diff(length) == 0) & (in_place | (count[1:] > 1)) & is_full[1:] & is_full[:-1]
    )
    run = np.r_[0, np.cumsum(~follows)]
    is_dense = (length <= 1) & (count * length >= 10)
    return months, np.where(is_dense | (np.bincount(run)[run] >= _LEAST_RUN), length, np.nan)


def divide_months(stamps: Stamps, length: float) -> bool:
    """Whether steps of five or ten days start anew each month: all stamps are at one place in such parts."""
    start, span = _part_of_month(stamps, length)
    offset = np.floor(stamps.days_into_month) - start
    one_each = not pd.Index(32 * stamps.months + start).has_duplicates
    return one_each and bool(not offset.any() or min(np.ptp(offset - share * span) for share in (0, 0.5, 1)) <= 1)


def _part_of_month(stamps: Stamps, length: float) -> tuple[NDArray, NDArray]:
    """Its first day from 0, and its days. The last part runs to the month's end."""
    start = np.minimum(stamps.days_into_month // length * length, 30 - length)
    return start, np.where(start == 30 - length, stamps.days_in_month - start, length)


def steps_at(stamps: Stamps, lengths: NDArray, in_months: bool | None, where: str) -> Steps:
    """From stamps that lie inside their steps, and those steps' nominal lengths.

    A step of a day or less belongs wholly to the day of its stamp. `in_months` is `divide_months` of the whole source.
    """
    inside = stamps.centred
    is_month = lengths == MONTHLY
    starts = np.where(is_month, inside.days - inside.days_into_month, inside.days)
    spans = np.where(is_month, inside.days_in_month, lengths)
    for length in np.unique(lengths[(lengths > 1) & ~is_month]):
        own = lengths == length
        if stamps.bounds is not None:
            starts[own], spans[own] = stamps.bounds[own, 0], np.ptp(stamps.bounds[own], axis=1)
        else:
            starts[own], spans[own] = _of_several_days(inside.moved_to(inside.days[own]), length, in_months, where)
    repeated = pd.Index(np.where(lengths == 1, np.floor(starts), starts)).duplicated()
    if repeated.any():
        raise repeated_step(inside.months[repeated][0], where)
    return Steps(np.arange(len(starts)), stamps.moved_to(starts), spans, lengths)


def _of_several_days(stamps: Stamps, length: float, in_months: bool | None, where: str) -> tuple[NDArray, NDArray]:
    """The starts and lengths of steps with no bounds."""
    if length in (5, 10) and (divide_months(stamps, length) if in_months is None else in_months):
        start, span = _part_of_month(stamps, length)
        return stamps.days - stamps.days_into_month + start, span
    order = np.argsort(stamps.days)
    gaps = np.empty(len(order))
    gaps[order] = np.diff(stamps.days[order], append=np.inf)
    if length not in (5, 10) or (gaps < length).any():
        raise InputError(
            f"{where}: steps of about {length:g} days with no bounds do not divide into months. "
            "Supply monthly, ten-day, five-day, daily or finer values."
        )
    # 73 pentads start anew each year, so that January shows where in them the stamps lie. One holds the leap day.
    offsets = np.unique(np.floor(stamps.days_into_month[stamps.months % 12 == 0]) % length)
    offset = offsets[0] if len(offsets) == 1 and length == 5 else 0
    return np.floor(stamps.days) - offset, np.where(gaps == length + 1, gaps, length)
