"""Holding each stretch of a record against the rest of it.

The limits follow from each series' own scatter, so that a desert's driest and wettest years pass.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.stats.groups import monthly_mean

_LEAST_RATIO = {1: 6.0, 5: 4.0}  # between so many years and the usual ones
_SIGMAS = 6.0
_NEXT_TO_NOTHING = 0.003  # of the usual amount
_FLOOR = 0.001  # added to a ratio, so that a dry year has a logarithm
_DESERT = 0.1  # mm/day; less is not judged


@dataclass(frozen=True)
class Stretch:
    series: int
    rows: NDArray  # its months, among the record's
    ratio: float  # to the rest of the record


def median(values: NDArray) -> NDArray:
    """Along the first axis, without NaN, and NaN where all are. Far quicker than `np.nanmedian` on small arrays."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    ascending, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(ascending, at, axis=0)[0] for at in (np.maximum(count - 1, 0) // 2, count // 2))
    return (low + high) / 2


def scatter(series: NDArray) -> NDArray:
    """[row, ...] to [...]: the standard deviation as 1.05 median |x[t + 1] - x[t]|, which a step hardly moves."""
    return 1.05 * median(np.abs(np.diff(series, axis=0)))


def odd_amounts(months: NDArray, amounts: NDArray, *, is_observed: bool) -> list[Stretch]:
    """The stretches of `amounts` [month, series], in mm/day, that are of another order than the rest.

    r is the total of any 12 months over the usual one, and σ the `scatter` of log r from year to year; over five
    years, σ is halved. A wet stretch has r > exp 6σ. Dry years have a long tail in logarithms but not in cube roots,
    so a dry one has r < (1 - 6σ/3)³. Either must be off by `_LEAST_RATIO`, and begin or end with a jump of nearly
    its size, which a change of climate does not. Under 0.003 is always odd, but for one observed year, as in 1987
    at Karachi.
    """
    per_year = len(np.unique(calendar_month(months)))
    if len(months) < 3 * per_year:
        return []
    normals = monthly_mean(amounts, months)
    normal = np.where(np.isnan(amounts), np.nan, normals[calendar_month(months)])
    fallen, expected, in_year = _totals(amounts), _totals(normal), np.nansum(normals, axis=0)
    whole_years = _ratios(fallen[::per_year], expected[::per_year], 1, in_year)
    usual = median(np.where(whole_years > 1e-9, whole_years, np.nan))
    normal = np.where(normal > 0, normal * usual, np.nan)
    sigma = scatter(np.log(whole_years / usual + _FLOOR))
    few = np.isfinite(whole_years).sum(axis=0) < 15
    if few.any():  # too few years to show their scatter; that of the months is greater
        sigma[few] = scatter(np.log(amounts[:, few] / normal[:, few] + _FLOOR, dtype=np.float32))
    is_desert = ~(in_year / per_year * np.maximum(usual, 1) > _DESERT)
    found: dict[int, Stretch] = {}
    for years, spread in ((5, sigma / 2), (1, sigma)):
        width = years * per_year
        if len(months) < 2 * width:
            continue
        ratios = _ratios(fallen, expected, width, years * in_year) / usual
        extremes = np.log([np.fmin.reduce(ratios) + _FLOOR, np.fmax.reduce(ratios) + _FLOOR])
        wet = np.maximum(np.log(_LEAST_RATIO[years]), _SIGMAS * spread)
        always = _FLOOR / 2 if is_observed and years == 1 else _NEXT_TO_NOTHING
        dry = np.log(np.clip((1 - _SIGMAS * spread / 3) ** 3, always, 1 / _LEAST_RATIO[years]))
        for side, limit in ((-1, -dry), (1, wet)):
            for series in np.flatnonzero((side * extremes > limit).any(axis=0) & ~is_desert):
                own = side * np.log(ratios[:, series] + _FLOOR)
                known = own[np.isfinite(own)]
                if np.abs(known[width:] - known[:-width]).max(initial=0) > 0.8 * limit[series]:
                    least = max(np.median(own[own > limit[series]]) / 2, np.log(_LEAST_RATIO[5]))
                    by_month = side * np.log(amounts[:, series] / normal[:, series] + _FLOOR)
                    inside = _trimmed(own > limit[series], by_month > least) & np.isfinite(by_month)
                    found[series] = _stretch(series, inside, amounts[:, series], normal[:, series])
    return [stretch for stretch in found.values() if len(stretch.rows)]


def _totals(values: NDArray) -> NDArray:
    """[row, series] to [row + 1, series]: the sum before each row, with NaN as zero."""
    totals = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(np.fmax(values, 0), axis=0, out=totals[1:])
    return totals


def _ratios(fallen: NDArray, expected: NDArray, width: int, whole: NDArray) -> NDArray:
    """Of two `_totals` over each window. NaN where its months with values have under 70% of a `whole` one's normal."""
    normal = expected[width:] - expected[:-width]
    normal[normal <= 0.7 * whole] = np.nan
    return (fallen[width:] - fallen[:-width]) / normal


def _trimmed(windows: NDArray[np.bool_], is_odd: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[month]: each run of odd windows, from the first to the last of its months that is odd itself."""
    covered = np.convolve(windows, np.ones(len(is_odd) - len(windows) + 1)) > 0
    inside = np.zeros(len(covered), dtype=bool)
    for run in np.split(np.arange(len(covered)), np.flatnonzero(np.diff(covered)) + 1):
        if covered[run[0]] and len(odd := run[is_odd[run]]):
            inside[odd[0] : odd[-1] + 1] = True
    return inside


def _stretch(series: int, inside: NDArray[np.bool_], amounts: NDArray, normal: NDArray) -> Stretch:
    with np.errstate(divide="ignore", invalid="ignore"):
        own, rest = (np.nansum(amounts[rows]) / np.nansum(normal[rows]) for rows in (inside, ~inside))
        return Stretch(series, np.flatnonzero(inside), own / rest)


def odd_months(months: NDArray, amounts: NDArray) -> Stretch | None:
    """Single months of an area's mean [month] in mm/day, which are lost in their year's total.

    They have under 0.3% of the median of a calendar month that is otherwise never dry, or ten times as much as all
    but the wettest 2% of months.
    """
    known = amounts[np.isfinite(amounts)]
    if len(known) < 36:
        return None
    years, year = np.unique(months // 12, return_inverse=True)
    table = np.full((len(years), 12), np.nan)
    table[year, calendar_month(months)] = amounts
    usual = median(table)
    is_nothing = table < _NEXT_TO_NOTHING * usual
    is_reliable = (usual > 0.5) & ~((table < 0.15 * usual) & ~is_nothing).any(axis=0) & (is_nothing.sum(axis=0) < 3)
    wettest = np.quantile(known, 0.98, method="lower")
    for odd in ((table > 10 * wettest) & (wettest > 1), is_nothing & is_reliable & (len(years) >= 3)):
        if len(rows := np.flatnonzero(odd[year, calendar_month(months)])):
            return Stretch(0, rows, amounts[rows].sum() / max(usual[calendar_month(months[rows])].sum(), _FLOOR))
    return None


def jumps(months: NDArray, series: NDArray, least_in_month: float, least_in_year: float) -> tuple[NDArray, float]:
    """The rows at which a series [month] jumps, and the greatest jump.

    The anomaly changes from one month or year to the next by more than the given least, and by more than ten times
    the standard deviation of such changes. Between months that is taken by calendar month, since winters vary more.
    """
    per_year, calendar = len(np.unique(calendar_month(months))), calendar_month(months)
    if len(months) < max(3 * per_year, 3):
        return np.empty(0, dtype=int), 0.0
    usual = np.array([np.median(series[calendar == month]) if month in calendar else 0 for month in range(12)])
    anomaly = series - usual[calendar]
    change = np.diff(anomaly, prepend=anomaly[0]) * (np.diff(months, prepend=months[0]) <= 12)
    spread = np.array([np.median(np.abs(change[calendar == month])) if month in calendar else 0 for month in range(12)])
    rows = np.flatnonzero(np.abs(change) > np.maximum(least_in_month, 14.8 * spread[calendar]))
    if len(rows):
        return rows, change[rows[np.abs(change[rows]).argmax()]]
    yearly = np.convolve(anomaly, np.ones(per_year) / per_year, "valid")
    # Across a gap, as between time slices, the climate may have changed.
    change = (yearly[per_year:] - yearly[:-per_year]) * (months[2 * per_year - 1 :] - months[: 1 - 2 * per_year] < 36)
    greatest = np.abs(change).argmax()
    is_jump = abs(change[greatest]) > max(least_in_year, 14.8 * np.median(np.abs(change)))
    return np.array([greatest + per_year] * int(is_jump), dtype=int), change[greatest]
