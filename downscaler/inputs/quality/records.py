"""The checks of a whole record, once its files are joined."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe
from downscaler.core.errors import InputError
from downscaler.core.words import counted
from downscaler.inputs.periods import DAY, Period, months_from_days
from downscaler.inputs.quality import zeros
from downscaler.inputs.quality.areas import check_area
from downscaler.inputs.quality.gauges import check_months
from downscaler.inputs.quality.notes import WHOLE
from downscaler.inputs.quality.review import Review
from downscaler.inputs.quality.summary import Summary


def check_record(review: Review, rows: NDArray, values: NDArray, period: Period, calendar: str) -> Summary:
    """For the values [row, site] of any source. Days are judged by their months, and are lost with those."""
    months, means = months_from_days(rows, values, calendar)[:2] if period == DAY else (rows, values)
    before = np.isfinite(means) if period == DAY else None
    _check_months(review, months, means)
    if before is not None and (lost := before & np.isnan(means)).any():
        lost[:, lost.any(axis=0) & np.isnan(means).all(axis=0)] = True
        values[lost[np.searchsorted(months, DAY.month_of(rows))]] = np.nan
    return Summary.of(months, means, review.sites, review.request, review.files, review.notes)


def _check_months(review: Review, months: NDArray, values: NDArray) -> None:
    if not len(months) or review.request.definition.kind in ("static", "factor"):
        return
    if review.is_rain and review.request.is_observed:
        _zeros(review, months, values)
    elif review.is_rain:
        _require_no_zeros(review, months, values)
    elif review.request.is_observed:
        _unchanging(review, values)
    (check_months if review.sites.are_gauges else check_area)(review, months, values)


def _require_no_zeros(review: Review, months: NDArray, values: NDArray) -> None:
    """A model's deserts may dry out, but its wet cells do not stay at exactly zero for a year."""
    false = zeros.false_dry_runs(months, values, review.sites)
    cells = [cell for cell in np.flatnonzero(false.sum(axis=0) >= 12) if np.nanmean(values[:, cell]) > 1]
    if cells:
        blank = months[false[:, cells].any(axis=1)]
        raise InputError(
            f"{review.files_of(blank)}: its {review.request} is 0 in {describe(blank)} in "
            f"{counted(len(cells), 'cell')}, such as {review.sites.name(cells[0])}, which is wet at other times. "
            "Replace the file."
        )


def _unchanging(review: Review, values: NDArray) -> None:
    """A sea filled with 0 °C has no seasons."""
    spread = np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0)
    flat = (spread < 1e-3) & (np.isfinite(values).sum(axis=0) >= 12) & (spread > 1).any()
    values[:, flat] = np.nan
    _name_sites(review, flat, "one value throughout: left out")


def _name_sites(review: Review, which: NDArray[np.bool_], text: str) -> None:
    if review.sites.are_gauges:
        for site in np.flatnonzero(which):
            review.notes.find(review.sites.name(site), f"has {text}")
    elif which.any():
        review.notes.find(WHOLE, f"{counted(np.count_nonzero(which), 'cell')} with {text}")


def _zeros(review: Review, months: NDArray, values: NDArray) -> None:
    names, false = review.sites.names, zeros.false_dry_runs(months, values, review.sites)
    for site in np.flatnonzero(false.any(axis=0)) if names else ():
        review.notes.find(names[site], "has zeros that cannot be a drought, now missing,", months[false[:, site]])
    if false.any():
        if not names:
            cells = counted(np.count_nonzero(false.any(axis=0)), "cell")
            text = f"{cells} with zeros that cannot be a drought, now missing,"
            review.notes.find(WHOLE, text, months[false.any(axis=1)])
        review.notes.count_each(names, "months of false zeros", false)
        values[false] = np.nan
    if names:
        doubtful = zeros.dry_among_wet(months, values, review.sites)
        for site in np.flatnonzero(doubtful.any(axis=0)):
            review.notes.find(names[site], "has no rain, while its neighbours are wet,", months[doubtful[:, site]])
    if not (dry := zeros.rainless(values)).any():
        return
    filled = zeros.filled_with_zeros(values, dry, review.sites)
    values[:, filled] = np.nan
    _name_sites(review, filled, "only zeros beside wet neighbours: left out")
    _name_sites(review, dry & ~filled, "only zeros: kept")
