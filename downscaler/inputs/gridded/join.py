"""Joining the files of one record along time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.inputs.averaging import Averaged
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.gridded.space import Area
from downscaler.inputs.overlap import Part, overlay, value_range
from downscaler.inputs.periods import DAY, EXTREMES, Period
from downscaler.inputs.quality.notes import Notes


@dataclass(frozen=True)
class Piece:
    path: str
    credit: dict[str, str]
    area: Area
    read: Averaged


def join(pieces: Sequence[Piece], request: Request, period: Period, notes: Notes) -> tuple[NDArray, NDArray]:
    """The ascending rows, and their values [row, cell]. Files may overlap where they agree."""
    for piece in pieces[1:]:
        _require_same_grid(pieces[0], piece)
    _pool_split_rows(pieces, request.definition.of_day if period == DAY else "mean")
    for piece in pieces:
        notes.count_short((), piece.read.drop_short(), period)
    rows = np.concatenate([piece.read.rows for piece in pieces])
    if (np.diff(rows) > 0).all():
        values = [piece.read.values for piece in pieces]
        return rows, np.concatenate(values) if len(pieces) > 1 else values[0]
    rows, cells = np.unique(rows), np.arange(pieces[0].read.values.shape[1])
    parts = [
        Part(piece.path, piece.read.rows, cells, piece.read.values, value_range(piece.read.values)) for piece in pieces
    ]
    return rows, overlay(parts, rows, len(cells), period, lambda _: str(request))


@dataclass(frozen=True)
class _Fragment:
    """One file's steps of one month or day. The arrays are views into that file's own."""

    mean: NDArray  # [cell]
    share: NDArray  # [cell]
    starts: set[float]  # in days into their month


def _pool_split_rows(pieces: Sequence[Piece], of_day: str) -> None:
    """In place, put together the months or days that are split between files."""
    partial = [(piece.read, piece.read.share) for piece in pieces if piece.read.share is not None]
    if len(partial) < 2:
        return
    rows, counts = np.unique(np.concatenate([read.rows for read, _ in partial]), return_counts=True)
    shared = set(rows[counts > 1].tolist())
    fragments: dict[int, list[_Fragment]] = defaultdict(list)
    for read, share in partial:
        for at, row in enumerate(read.rows.tolist()):
            if row not in shared:
                continue
            steps = read.weights.indices[read.weights.indptr[at] : read.weights.indptr[at + 1]]
            starts = set(read.steps.starts.days_into_month[steps].round(4))
            # Steps that two files share are an overlap, which must agree and not add up.
            if not any(starts & earlier.starts for earlier in fragments[row]):
                fragments[row].append(_Fragment(read.values[at], share[at], starts))
    for split in fragments.values():
        if len(split) > 1:
            _pool_into_first(split, of_day)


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
    one, two = first.area, other.area
    for mine, theirs in ((one.lat, two.lat), (one.lon, two.lon)):
        if mine.shape != theirs.shape or np.abs(mine - theirs).max(initial=0) > 1e-3:
            raise InputError(
                f"{first.path} and {other.path} are on different grids or areas. "
                "Narrow the job's paths to the files of one record."
            )
