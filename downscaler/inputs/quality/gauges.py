"""What is refused, set to missing or named at gauges."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import within, year_of
from downscaler.core.errors import InputError
from downscaler.core.words import counted
from downscaler.inputs.periods import DAY, Period
from downscaler.inputs.quality import neighbours, repeats, stretches
from downscaler.inputs.quality.areas import require_no_jump
from downscaler.inputs.quality.neighbours import Neighbours
from downscaler.inputs.quality.review import OTHER_UNITS, Review
from downscaler.stats.groups import area_mean, monthly_anomalies

_TOO_FAR_TO_SHARE = 50  # km; a gap is fairly filled from a nearer gauge
_LEAST_RATIO, _LEAST_KELVINS = 1.4, 1.5  # of a step that is worth naming


def check_readings(review: Review, rows: NDArray, values: NDArray, period: Period) -> None:
    """For gauges' values [row, site] as they were read: days, with none left out, or months."""
    if not review.sites.are_gauges:
        return
    months = period.month_of(rows)
    _constant_runs(review, rows, values, period)
    _copies(review, months, values, period)
    if review.request.definition.units == "K":
        wrong = neighbours.outliers(months, values, Neighbours.of(review.sites))
        for site in np.flatnonzero(wrong.any(axis=0)):
            first = period.label(rows[wrong[:, site]][0])
            reason = f"values far from the season's and the neighbours', first in {first}"
            review.notes.count(review.sites.name(site), reason, wrong[:, site].sum())
        values[wrong] = np.nan
    if period == DAY and len(review.sites) > 2:
        # The gauges of one valley may share their observers' habit, so it takes many.
        for site, lag in neighbours.lags(values, Neighbours.of(review.sites, 24), is_rain=review.is_rain):
            when = f"{counted(abs(lag), 'day')} {'later' if lag > 0 else 'earlier'}"
            review.notes.find(review.sites.name(site), f"dates its weather {when} than its neighbours")


def check_months(review: Review, months: NDArray, values: NDArray) -> None:
    if review.is_rain:
        _amounts(review, months, values)
    _steps(review, months, values)
    if review.request.definition.change == "difference":  # no gauge's neighbours show a fault that all share
        anomaly = area_mean(monthly_anomalies(values, months), np.ones(values.shape[1]))
        known = np.isfinite(anomaly)
        require_no_jump(months[known], anomaly[known], review.request, review.files_of)


def _amounts(review: Review, months: NDArray, values: NDArray) -> None:
    """A short dry stretch at one gauge may be real. Of a long or shared one, either side may be the wrong one."""
    found = stretches.odd_amounts(months, values, is_observed=True)
    for stretch in found:
        name, inside = review.sites.name(stretch.series), months[stretch.rows]
        is_unclear = len(inside) >= 36 or len(found) > max(2, len(review.sites) / 2)
        if is_unclear and stretch.ratio and _is_wanted(review, stretch.series, inside):
            raise review.other_order(months, stretch, f"the {review.request} of {name}")
        text = f"has {stretch.ratio:.2g} times its usual amount"
        if is_unclear or stretch.ratio > 1 or 0 < stretch.ratio < 0.003:
            text += ", now missing,"
            review.notes.count(name, "months of another order than the rest", len(inside))
            values[stretch.rows, stretch.series] = np.nan
        review.notes.find(name, text, inside)


def _is_wanted(review: Review, site: int, months: NDArray) -> bool:
    box, years = review.request.box, review.request.years
    in_box = box is None or box.holds(review.sites.lat[site], review.sites.lon[site])
    return bool(in_box and (years is None or within(months, years).any()))


def _steps(review: Review, months: NDArray, values: NDArray) -> None:
    if len(review.sites) < 3:
        return
    for site, (first, last), size in neighbours.steps(
        months, values, Neighbours.of(review.sites), by_ratio=review.is_rain
    ):
        by = f"{np.exp(size):.2g} times as much" if review.is_rain else f"{size:+.1f} {review.request.definition.units}"
        text = f"has a step against its neighbours: {by} in {first}-{last} as in its other years"
        text = text if review.is_rain else text.replace(" as in ", " over ")
        if not review.is_rain and abs(size) > 10 and _is_wanted(review, site, months):
            where = review.files_of(months[year_of(months) == first])
            raise InputError(f"{where}: the {review.request} of {review.sites.name(site)} {text}. {OTHER_UNITS}")
        if abs(size) > (np.log(_LEAST_RATIO) if review.is_rain else _LEAST_KELVINS):
            review.notes.find(review.sites.name(site), text)


def _constant_runs(review: Review, rows: NDArray, values: NDArray, period: Period) -> None:
    """A total that was spread over its days still gives the right month, so rain is only named."""
    least = (10 if review.is_rain else 15) if period == DAY else 6
    stuck = np.zeros(values.shape, dtype=bool)
    for site, run in repeats.constant_runs(values, least, is_rain=review.is_rain):
        stuck[run, site] = True
    for site in np.flatnonzero(stuck.any(axis=0)):
        own, name = stuck[:, site], review.sites.name(site)
        text = f"has constant runs of {least} {period.name}s or more, {own.sum()} in all,"
        review.notes.find(name, text, period.month_of(rows[own]))
        if not review.is_rain and own.sum() < np.isfinite(values[:, site]).sum() / 2:
            review.notes.count(name, "values in constant runs", own.sum())
            values[own, site] = np.nan


def _copies(review: Review, months: NDArray, values: NDArray, period: Period) -> None:
    """Which of the two is the original cannot be told, so both lose a part that was copied from afar."""
    found = repeats.copies(months if period == DAY else year_of(months), values)
    counts = np.isfinite(values).sum(axis=0) if found else np.empty(0)
    for pair, rows in found.items():
        distance = np.linalg.norm(np.subtract(*review.sites.points[list(pair)]))
        # One month of another gauge's rain is within the weather's range; its temperatures need not be.
        matters = distance > _TOO_FAR_TO_SHARE and (len(rows) > 31 or period != DAY or not review.is_rain)
        is_lost = matters and len(rows) < counts[list(pair)].min() / 4
        for site, other in (pair, pair[::-1]):
            text = f"is a copy of {review.sites.name(other)}, or that of it{', now missing,' * int(is_lost)}"
            review.notes.find(review.sites.name(site), text, months[rows])
            if is_lost:
                review.notes.count(review.sites.name(site), "copied values", np.isfinite(values[rows, site]).sum())
                values[rows, site] = np.nan
