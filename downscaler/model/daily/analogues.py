"""Choosing an analogue for each month: real days in a row, with about the same totals."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, days_in, month_at, year_fraction, year_of
from downscaler.core.errors import InputError

NEAREST = 20
_REACH = 30 / 365.25  # how far from a month's first day an analogue may start, in years
_TEMPERATURE_WEIGHT = 0.5  # its spread among the analogues, over that of all the precipitation
_JOIN_WIDTH = 0.5  # in standard deviations of the basin's daily weather
_ONE_YEAR = 0.5  # years; analogues that start closer than this share their weather
_MOST_QUERIES, _BALANCING_STEPS = 900, 30
_LEAST_ANALOGUES = 3  # in each calendar month, in different years


@dataclass(frozen=True)
class Analogues:
    """All of a month's length in the record, by the calendar month that they may stand for.

    Their features are their mean precipitation at a sample of the sites, the mean of those, and
    their mean temperature anomaly.
    """

    start: Annotated[Array, Dims("analogue")]  # its first row in the record
    calendar: Annotated[Array, Dims("analogue")]
    features: Annotated[Array, Dims("analogue", "feature")]
    bonus: Annotated[Array, Dims("analogue")]  # taken from its squared distance
    per_kelvin: Annotated[Array, Dims("calendar_month")]  # the scale of the last feature
    weather: Annotated[Array, Dims("day", "kind")]  # the basin's wetness and temperature, in standard scores

    @classmethod
    def fit(
        cls, months: NDArray, recorded: NDArray, pr: NDArray, tas: NDArray, wetness: NDArray, wanted: NDArray
    ) -> "Analogues":
        """`pr` is [day, sampled site], and the others before it [day]. `wanted` are the calendar months to serve."""
        fraction, rows = year_fraction(months), np.arange(len(months))
        # How many days in a row, from each, have a record and follow each other.
        breaks = np.flatnonzero(~recorded | np.r_[np.diff(months) > 1, True])
        ends = breaks[np.searchsorted(breaks, rows)]
        room = ends - rows + recorded[ends]
        sums = np.cumsum(np.vstack([np.zeros(pr.shape[1] + 1), np.c_[pr, tas]]), axis=0)
        parts, per_kelvin = [], np.zeros(12, dtype=np.float32)
        for month in wanted:
            length = int(days_in(np.array([month_at(2000, month + 1)]))[0])
            starts = rows[(np.abs((fraction - month / 12 + 0.5) % 1 - 0.5) <= _REACH) & (room >= length)]
            times = year_of(months[starts]) + fraction[starts]
            if (np.diff(times, prepend=0) > _ONE_YEAR).sum() < _LEAST_ANALOGUES:
                raise InputError(
                    f"`daily`: the record has fewer than {_LEAST_ANALOGUES} years with {length} days in a row around "
                    f"calendar month {month + 1}, in the years that are fitted. Supply a longer or fuller one."
                )
            means = (sums[starts + length] - sums[starts]) / length
            features = _features(np.maximum(means[:, :-1], 0), means[:, -1])
            size, of_tas = np.sqrt(features[:, :-1].var(axis=0).sum()), features[:, -1].std()
            per_kelvin[month] = _TEMPERATURE_WEIGHT * (size + 1e-3) / of_tas if of_tas else 0
            features[:, -1] *= per_kelvin[month]
            parts.append((starts, np.full(len(starts), month), features, _balancing(features, times)))
        start, calendar, features, bonus = (np.concatenate(part) for part in zip(*parts, strict=True))
        weather = np.c_[wetness, tas]
        return cls(start, calendar, features, bonus, per_kelvin, weather / (weather.std(axis=0) + 1e-9))

    def nearest(self, months: NDArray, pr: NDArray, tas: NDArray) -> NDArray:
        """[month, k] starts. `pr` is [month, sampled site], where NaN does not count, and `tas` [month] anomalies."""
        wanted, calendar = _features(pr, tas), calendar_month(months)
        wanted[:, -1] *= self.per_kelvin[calendar]
        nearest = np.empty((len(months), NEAREST), dtype=int)
        for month in np.unique(calendar):
            rows, offered = calendar == month, self.calendar == month
            distance = _distances(wanted[rows], self.features[offered]) - self.bonus[offered]
            count = min(NEAREST, offered.sum())
            best = np.sort(distance.argpartition(count - 1, axis=1)[:, :count], axis=1)
            nearest[rows] = self.start[offered][best[:, np.arange(NEAREST) % count]]
        return nearest

    def joined(self, months: NDArray, lengths: NDArray, nearest: NDArray, rng: np.random.Generator) -> NDArray:
        """[month] starts: one of the nearest, the likelier the more its eve was like the last day before it.

        That carries all kinds of spells across the months' ends. The weights are exp(-½ (difference / width)²), and
        the largest of their logarithms plus Gumbel noise is a draw by them.
        """
        eves, lasts = self.weather[np.maximum(nearest - 1, 0)], self.weather[nearest + lengths[:, None] - 1]
        squares = sum((eves[1:, None, :, kind] - lasts[:-1, :, None, kind]) ** 2 for kind in range(eves.shape[2]))
        unlike = squares / _JOIN_WIDTH**2 * (np.diff(months) == 1)[:, None, None]
        noise = rng.gumbel(size=nearest.shape)
        chosen = [int(noise[0].argmax())]
        for follows in (noise[1:, None, :] - 0.5 * unlike).argmax(axis=2).tolist():
            chosen.append(follows[chosen[-1]])
        return nearest[np.arange(len(months)), chosen]


def _features(pr: NDArray, tas: NDArray) -> NDArray:
    """The mean is NaN where a site is, since one over other sites would mislead.

    Within the training years of each of four regions, plain amounts gave truer days than their roots did.
    """
    return np.c_[pr / np.sqrt(pr.shape[1]), pr.mean(axis=1), tas].astype(np.float32)


def _distances(wanted: NDArray, offered: NDArray) -> NDArray:
    """[wanted, offered]: Σ (a - b)² over the features that a has, less Σ a²."""
    return np.isfinite(wanted).astype(np.float32) @ (offered**2).T - 2 * np.nan_to_num(wanted) @ offered.T


def _balancing(features: NDArray, times: NDArray) -> NDArray:
    """[analogue]: bonuses under which the record's own weather uses each analogue equally often.

    The nearest of anything are mostly ordinary, so without these the great storms would come too seldom. They are
    the potentials b of entropic optimal transport between the record and its other years, for which all rows and
    columns of exp((b - distance) / τ), normalised by row, sum alike (Cuturi 2013, arXiv:1306.0895). τ is half the
    usual gap between the nearest analogue and the twentieth.
    """
    queries = slice(None, None, -(-len(times) // _MOST_QUERIES))
    distance = _distances(features[queries], features)
    distance[np.abs(times[queries, None] - times) < _ONE_YEAR] = np.inf
    distance -= distance.min(axis=1, keepdims=True)
    last = min(NEAREST, np.isfinite(distance).sum(axis=1).min() - 1)
    softness = 0.5 * np.median(np.partition(distance, last, axis=1)[:, last]) + np.float32(1e-6)
    kernel, scaling = np.exp(-np.minimum(distance / softness, 60).astype(float)), np.ones(len(times))
    for _ in range(_BALANCING_STEPS):
        scaling = len(kernel) / len(times) / ((1 / (kernel @ scaling)) @ kernel)
    return (softness * np.log(scaling)).astype(np.float32)
