"""Joining the files of one record along time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.inputs.gridded.monthly import Monthly
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.overlap import Part, overlay, value_range
from downscaler.inputs.periods import DAY, whole
from downscaler.inputs.stamps import EXTREMES
from downscaler.stats.groups import area_mean


@dataclass(frozen=True)
class Piece:
    path: str
    credit: dict[str, str]
    field: Monthly


def join(pieces: Sequence[Piece], request: Request) -> xr.DataArray:
    """One record, without wholly empty months. Files may overlap where they agree."""
    pieces = _with_whole_months(pieces, request)
    first = pieces[0].field
    months = np.concatenate([piece.field.rows for piece in pieces])
    if (np.diff(months) > 0).all():
        values = np.concatenate([piece.field.values for piece in pieces]) if len(pieces) > 1 else first.values
    else:
        months, cells = np.unique(months), np.arange(np.prod(first.area.shape))
        parts = [_as_part(piece, cells) for piece in pieces]
        values = overlay(parts, months, len(cells), request.period, lambda _: str(request)).reshape(
            -1, *first.area.shape
        )
    if request.definition.accumulates and len(pieces) > 1 and request.period != DAY:
        _require_alike_amounts(pieces, request)
    held = ~np.isnan(values).all(axis=(1, 2))
    if not held.all():
        months, values = months[held], values[held]
    attrs: dict = {"lone_widths": first.area.lone_widths, "credits": {piece.path: piece.credit for piece in pieces}}
    attrs["calendar"] = first.stamps.calendar
    return xr.DataArray(values, {**first.area.coords, "time": months}, ("time", *first.area.dims), attrs=attrs)


def _as_part(piece: Piece, cells: NDArray) -> Part:
    values = piece.field.values.reshape(-1, len(cells))
    return Part(piece.path, piece.field.rows, cells, values, value_range(values))


@dataclass(frozen=True)
class _Fragment:
    """One file's steps of one month. The arrays are views into that file's field."""

    mean: NDArray  # [row, column]
    share: NDArray  # [row, column], of the month
    days: set[float]  # into the month


def _with_whole_months(pieces: Sequence[Piece], request: Request) -> list[Piece]:
    """Put together months that are split between files, and blank those that are still too short."""
    fragments: dict[int, list[_Fragment]] = defaultdict(list)
    for piece in pieces:
        _require_same_grid(pieces[0], piece)
        field = piece.field
        if field.share is None:
            continue
        rows = field.stamps.rows(request.period)
        for month, mean, share in zip(field.rows, field.values, field.share, strict=True):
            days = set(field.stamps.days_into_month[rows == month].round(4))
            # Steps that two files share are an overlap, which must agree and not add up.
            if not any(days & earlier.days for earlier in fragments[month]):
                fragments[month].append(_Fragment(mean, share, days))
    for split in fragments.values():
        if len(split) > 1:
            _pool_into_first(split, request.definition.of_day if request.period == DAY else "mean")
    return [replace(p, field=replace(p.field, values=whole(p.field.values, p.field.share))) for p in pieces]


def _pool_into_first(fragments: list[_Fragment], of_day: str) -> None:
    """In place: the first gets mean = Σ share × mean / Σ share, and the others a share of zero."""
    first, *others = fragments
    total = sum(np.nan_to_num(fragment.mean) * fragment.share for fragment in fragments)
    for other in others:
        first.share[:] += other.share
        other.share[:] = 0
    if of_day == "mean":
        first.mean[:] = total / np.maximum(first.share, 1e-9)
    else:
        first.mean[:] = EXTREMES[of_day].reduce([fragment.mean for fragment in fragments])


def _require_same_grid(first: Piece, other: Piece) -> None:
    one, two = first.field.area, other.field.area
    for mine, theirs in ((one.lat, two.lat), (one.lon, two.lon)):
        if mine.shape != theirs.shape or np.abs(mine - theirs).max(initial=0) > 1e-3:
            raise InputError(
                f"{first.path} and {other.path} are on different grids or areas. "
                "Narrow the job's paths to the files of one record."
            )


def _require_alike_amounts(pieces: Sequence[Piece], request: Request) -> None:
    """Precipitation has no narrow believable range, so each file is held against the others.

    A file's ratio is the sum of its months' area means, over the sum of the whole record's medians
    for the same calendar months. Files of a dry season, under 0.2 mm/day, are not judged.
    """
    cells = np.ones(np.prod(pieces[0].field.values.shape[1:]))
    amounts = np.concatenate([area_mean(piece.field.values.reshape(-1, len(cells)), cells) for piece in pieces])
    calendar = calendar_month(np.concatenate([piece.field.rows for piece in pieces]))
    owner = np.repeat(np.arange(len(pieces)), [len(piece.field.rows) for piece in pieces])
    known = np.isfinite(amounts)
    amounts, calendar, owner = amounts[known], calendar[known], owner[known]
    medians = np.zeros(12)
    for month in np.unique(calendar):
        medians[month] = np.median(amounts[calendar == month])
    counts = np.bincount(owner, minlength=len(pieces))
    totals = np.bincount(owner, amounts, minlength=len(pieces))
    typical_totals = np.bincount(owner, medians[calendar], minlength=len(pieces))
    for piece, count, found, expected in zip(pieces, counts, totals, typical_totals, strict=True):
        # One month can be far from normal, so a short file is allowed more.
        limit = LARGEST_PRECIPITATION_RATIO * (1 if count >= 12 else 15)
        ratio = found / expected if expected > 0.2 * count else 1.0
        if not 1 / limit < ratio < limit:
            raise InputError(
                f"{piece.path}: its {request} is {ratio:.3g} times that of the record's other files. "
                "One of them is not in the units it states: correct or remove it."
            )
