"""Joining the files of one record along time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.errors import InputError
from downscaler.inputs.stamps import whole_months
from downscaler.months import label
from downscaler.variables import LARGEST_PRECIPITATION_RATIO


@dataclass(frozen=True)
class Piece:
    path: str
    field: xr.DataArray
    credit: dict[str, str]
    share: NDArray | None  # of each month that has values; None for monthly data
    days: NDArray  # the stamps


def join(pieces: Sequence[Piece], quantity: str) -> xr.DataArray:
    """One record, without wholly empty months. Files may overlap where they agree."""
    pieces = _with_whole_months(pieces)
    first = pieces[0]
    months = np.unique(np.concatenate([piece.field["time"].values for piece in pieces]))
    values = np.full((len(months), *first.field.shape[1:]), np.nan)
    origin = np.zeros(len(months), dtype=int)
    for number, piece in enumerate(pieces):
        rows = np.searchsorted(months, piece.field["time"].values)
        known, new = values[rows], piece.field.values
        # Files packed into 16 bits with different scales agree only this far.
        spread = np.nanmax(new, initial=-np.inf) - np.nanmin(new, initial=np.inf)
        differs = (np.abs(known - new) > 1e-3 * max(spread, 1e-3)).reshape(len(rows), known[:1].size)
        if differs.any():
            row = rows[differs.any(axis=1)][0]
            raise InputError(
                f"{pieces[origin[row]].path} and {piece.path} disagree on {quantity} in "
                f"{label(months[row])}. Keep only one of them."
            )
        values[rows] = np.where(np.isnan(known), new, known)
        origin[rows] = number
    if quantity == "pr":
        _require_alike_amounts(pieces)
    coords = {**first.field.drop_vars("time").coords.variables, "time": months}
    attrs = first.field.attrs | {"credits": {piece.path: piece.credit for piece in pieces}}
    return xr.DataArray(values, coords, first.field.dims, attrs=attrs).dropna("time", how="all")


def _with_whole_months(pieces: Sequence[Piece]) -> list[Piece]:
    """Put together months that are split between files, and blank those that are still too short."""
    parts: dict[int, list[tuple]] = defaultdict(list)
    for piece in pieces:
        _require_same_grid(pieces[0], piece)
        for row, month in enumerate(piece.field["time"].values if piece.share is not None else ()):
            days = set(piece.days[piece.days // 31 == month].round(4))
            if not any(days & seen for *_, seen in parts[month]):
                parts[month].append((piece.field.values[row], piece.share[row], days))  # type: ignore[index]
    for (means, share, _), *others in (split for split in parts.values() if len(split) > 1):
        total = np.nan_to_num(means) * share + sum(np.nan_to_num(m) * s for m, s, _ in others)
        for _, other_share, _ in others:
            share += other_share
            other_share[:] = 0
        means[:] = total / np.maximum(share, 1e-9)
    return [
        p if p.share is None else replace(p, field=p.field.copy(data=whole_months(p.field.values, p.share)))
        for p in pieces
    ]


def _require_same_grid(first: Piece, other: Piece) -> None:
    same = first.field.shape[1:] == other.field.shape[1:] and all(
        np.allclose(first.field[axis], other.field[axis], rtol=0, atol=1e-3) for axis in ("lat", "lon")
    )
    if not same:
        raise InputError(
            f"{first.path} and {other.path} are on different grids or areas. Name only files that belong to one record."
        )


def _require_alike_amounts(pieces: Sequence[Piece]) -> None:
    """Precipitation has no narrow believable range, so each file is held against the others."""
    monthly = [piece.field.mean(piece.field.dims[1:]).dropna("time") for piece in pieces]
    if len(pieces) < 2 or not sum(map(len, monthly)):
        return
    typical = xr.concat(monthly, "time")
    typical = typical.groupby(typical["time"] % 12).median()
    for piece, amounts in zip(pieces, monthly, strict=True):
        expected = typical.sel(time=amounts["time"].values % 12).values.sum()
        # One month can be far from normal, so a short file is allowed more.
        limit = LARGEST_PRECIPITATION_RATIO * (1 if len(amounts) >= 12 else 15)
        ratio = amounts.values.sum() / expected if expected > 0.2 * len(amounts) else 1.0
        if not 1 / limit < ratio < limit:
            raise InputError(
                f"{piece.path}: its pr is {ratio:.3g} times that of the record's other files. "
                "One of them is not in the units it states: correct or remove it."
            )
