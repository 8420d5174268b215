"""A run's slow change as a curve: linear between the middles of 30-year windows, one of them the reference."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, calendar_month, unbroken, within, year_of
from downscaler.stats.groups import monthly_mean

WINDOW = 30  # years
_LAST_ALIGNED_YEAR = 2100  # so that 2041-2070 and 2071-2100 are windows
_LEAST = 20  # years in a window, and between the middles of two


def windows_of(months: NDArray, reference: Years) -> list[Years]:
    """The reference, the run's last 30 years to 2100, and the usual windows that lie well apart from both, in order.

    A run in time slices has these in each slice. A slice that is shorter than a window is one.
    """
    windows = [reference]
    for years in reversed(unbroken(np.unique(year_of(months)))):
        first, last = int(years[0]), int(years[-1])
        usual = range(_LAST_ALIGNED_YEAR - WINDOW * ((_LAST_ALIGNED_YEAR - first) // WINDOW), last + WINDOW, WINDOW)
        for end in (min(last, _LAST_ALIGNED_YEAR), *usual):
            window = max(end - WINDOW + 1, first), min(end, last)
            is_apart = all(abs(sum(window) - sum(other)) / 2 >= _LEAST for other in windows)
            if is_apart and window[1] - window[0] + 1 >= min(_LEAST, len(years)):
                windows.append(window)
    return sorted(windows, key=sum)


def hats(knots: NDArray, years: NDArray, *, extend: bool = True) -> NDArray:
    """[year, knot] weights of linear interpolation; beyond the ends, the last slope or a constant."""
    if len(knots) == 1:
        return np.ones((len(years), 1), dtype=np.float32)
    reach = WINDOW / 2 * extend
    years = years.clip(knots[0] - reach, knots[-1] + reach)
    left = (np.searchsorted(knots, years) - 1).clip(0, len(knots) - 2)
    share = ((years - knots[left]) / np.diff(knots)[left])[:, None]
    return (np.eye(len(knots))[left] * (1 - share) + np.eye(len(knots))[left + 1] * share).astype(np.float32)


def knots_for_means(windows: list[Years]) -> NDArray:
    """[knot, window]: from a curve's mean in each window to its values at the windows' middles."""
    knots = np.mean(windows, axis=1)
    return np.linalg.inv([hats(knots, np.arange(first, last + 1)).mean(axis=0) for first, last in windows])


@dataclass(frozen=True)
class Curve:
    knots: Annotated[Array, Dims("knot", units="year")]
    values: Annotated[Array, Dims("knot", "term", "place")]  # a term is a calendar month, unless its owner says

    @classmethod
    def with_means(cls, windows: list[Years], means: NDArray) -> "Curve":
        """The one that has these [window, term, place] means."""
        return cls(np.mean(windows, axis=1), np.tensordot(knots_for_means(windows), means, 1).astype(np.float32))

    @classmethod
    def of_change(cls, values: NDArray, months: NDArray, reference: Years) -> "Curve":
        """By calendar month, the means of [month, place] values in each window, less those in the reference."""
        windows = windows_of(months, reference)
        means = np.array([monthly_mean(values[within(months, w)], months[within(months, w)]) for w in windows])
        return cls.with_means(windows, np.nan_to_num(means - means[windows.index(reference)]))

    def in_years(self, years: NDArray) -> NDArray:
        """[year, term, place]."""
        return np.tensordot(hats(self.knots, years), self.values, 1)

    def in_months(self, months: NDArray) -> NDArray:
        """[month, place]."""
        years, row = np.unique(year_of(months), return_inverse=True)
        return self.in_years(years)[row, calendar_month(months)]
