"""Merging the files of one record where they overlap, for grids and tables alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.inputs.periods import Period

# Two copies of a value agree if they differ by less than this share of their range. Packing into
# 16 bits rounds to 1/65,000 of a file's range, and the range of a global daily file can be tens of
# times that of the monthly means in one box.
TOLERANCE = 1e-3
_LEAST_RANGE = 1e-3  # so that a constant survives a change of units


@dataclass(frozen=True)
class Part:
    """What one file holds of a record."""

    path: str
    rows: NDArray  # [row], months or days
    places: NDArray  # [place], among the record's cells or gauges
    values: NDArray  # [row, place], NaN where missing
    value_range: NDArray  # [] for a field, which is rounded as a whole; [place] for separate gauges


def value_range(values: NDArray, axis: int | None = None) -> NDArray:
    """The largest value less the smallest, NaN aside."""
    return np.nanmax(values, axis=axis, initial=-np.inf) - np.nanmin(values, axis=axis, initial=np.inf)


def overlay(
    parts: Sequence[Part], rows: NDArray, place_count: int, period: Period, name_of: Callable[[int], str]
) -> NDArray:
    """[row, place] on the ascending `rows`, each value from the first part that has it.

    A later part is refused if |later - earlier| > TOLERANCE × its range anywhere. `name_of` says
    what a place holds, for that message.
    """
    merged = np.full((len(rows), place_count), np.nan)
    for part in parts:
        block = np.ix_(np.searchsorted(rows, part.rows), part.places)
        known = merged[block]
        differs = np.abs(known - part.values) > TOLERANCE * np.maximum(part.value_range, _LEAST_RANGE)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            row, place = part.rows[row], part.places[column]
            earlier = next(other for other in parts if _has_value(other, row, place))
            raise InputError(
                f"{earlier.path} and {part.path} disagree on {name_of(place)} in {period.label(row)}. "
                "Keep only one of them."
            )
        merged[block] = np.where(np.isnan(known), part.values, known)
    return merged


def _has_value(part: Part, row: int, place: int) -> bool:
    return not np.isnan(part.values[np.ix_(part.rows == row, part.places == place)]).all()
