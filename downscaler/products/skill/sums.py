"""All that scoring needs of some months' forecasts, in a form that adds up and is never sites × months."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, season_of
from downscaler.core.randomness import stream
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.skill.forecasts import Forecast, Truth, pointwise
from downscaler.products.skill.structure import KEPT_MEMBERS, kept_sites
from downscaler.stats import scores
from downscaler.stats.groups import area_mean

RANK_BINS = 10
_RELIABILITY_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])
_BY_SEASON = ("count", "y", "yy", "x", "squared_error", "squared_error_of_median", "mll", "crps", "coverage_90")
_BY_CALENDAR_MONTH = ("count", "y", "x", "dry_y", "dry_x")


@dataclass(frozen=True)
class Sums:
    """Sums are of the terms of `pointwise`, over the values that were observed."""

    months: NDArray
    by_month: dict[str, NDArray]  # [month], over the sites
    basin: dict[str, NDArray]  # [month]: see `_basin`
    kept: dict[str, NDArray]  # at the `kept_sites`: `observed` [month, 1, site] and `members` [month, member, site]
    by_season: dict[str, NDArray]  # [4, site]
    by_calendar_month: dict[str, NDArray]  # [12, site]
    ranks: NDArray  # [bin] counts
    reliability: dict[str, NDArray]  # by event, [3, bin of the chance]: the count, Σ chance and Σ happened

    @classmethod
    def of(cls, months: NDArray, pairs: Iterable[tuple[Forecast, Truth]], area: NDArray) -> "Sums":
        """`pairs` has one for each month. Only one month's terms are held at a time."""
        by_season = {name: np.zeros((4, len(area))) for name in _BY_SEASON}
        by_calendar_month: dict = {name: np.zeros((12, len(area)), np.float32) for name in _BY_CALENDAR_MONTH}
        reliability = {event.name: np.zeros((3, len(_RELIABILITY_EDGES) + 1)) for event in PERCENTILE_EVENTS}
        ranks, by_month, basin, kept = np.zeros(RANK_BINS, int), [], [], []
        ties, sample = stream("ties", int(months[0])), kept_sites(len(area))
        for month, (forecast, truth) in zip(months.tolist(), pairs, strict=True):
            known = np.isfinite(truth.observed)
            where = slice(None) if known.all() else known
            ordered = np.ascontiguousarray(scores.in_order(forecast.members))
            terms = {name: term[where] for name, term in pointwise(ordered, forecast.log_loss, truth).items()}
            by_month.append({name: term.sum(dtype=float) for name, term in terms.items()})
            for name, total in by_season.items():
                total[season_of(month), where] += terms[name]
            for name, total in by_calendar_month.items():
                total[calendar_month(month), where] += terms[name]
            for name, total in reliability.items():
                total += _reliability(terms[f"chance_{name}"], terms[f"frequency_{name}"])
            ranks += rank_counts(scores.rank_share(ordered, truth.observed.astype(np.float32), ties))
            basin.append(_basin(forecast.members[:, where], truth.observed[where], area[where], month))
            kept.append(_kept(forecast.members[:, sample], truth.observed[sample]))
        series = _stacked(by_month), _stacked(basin), _stacked(kept)
        return cls(months, *series, by_season, by_calendar_month, ranks, reliability)

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(
            np.concatenate([self.months, later.months]),
            _joined(self.by_month, later.by_month),
            _joined(self.basin, later.basin),
            _joined(self.kept, later.kept),
            _added(self.by_season, later.by_season),
            _added(self.by_calendar_month, later.by_calendar_month),
            self.ranks + later.ranks,
            _added(self.reliability, later.reliability),
        )


def rank_counts(shares: NDArray) -> NDArray:
    """[bin] counts of ranks from 0 to 1. Missing ones do not count."""
    bins = (RANK_BINS * shares[np.isfinite(shares)]).astype(int)
    return np.bincount(np.minimum(bins, RANK_BINS - 1), minlength=RANK_BINS)


def _reliability(chance: NDArray, happened: NDArray) -> NDArray:
    bins = scores.count(chance >= _RELIABILITY_EDGES[:, None]).astype(np.intp)
    return np.array([np.bincount(bins, weights, len(_RELIABILITY_EDGES) + 1) for weights in (None, chance, happened)])


def _basin(members: NDArray, observed: NDArray, area: NDArray, month: int) -> dict[str, NDArray | float]:
    """Of the area means over the sites that were observed. All are NaN if none was."""
    if not len(area):
        return dict.fromkeys(("observed", "median", "coverage_90", "rank"), np.nan)
    ordered, mean = np.sort(area_mean(members, area)), area_mean(observed.astype(np.float32), area)
    return {
        "observed": mean,
        "median": scores.quantile(ordered, 0.5),
        "coverage_90": scores.covered(ordered, mean),
        "rank": scores.rank_share(ordered, mean, stream("basin ties", month)),
    }


def _kept(members: NDArray, observed: NDArray) -> dict[str, NDArray]:
    some = members[np.arange(KEPT_MEMBERS) % len(members)]
    return {"observed": observed[None], "members": np.where(np.isfinite(observed), some, np.nan)}


def _stacked(rows: list[dict]) -> dict[str, NDArray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _joined(earlier: dict[str, NDArray], later: dict[str, NDArray]) -> dict[str, NDArray]:
    return {name: np.concatenate([values, later[name]]) for name, values in earlier.items()}


def _added(one: dict[str, NDArray], other: dict[str, NDArray]) -> dict[str, NDArray]:
    return {name: values + other[name] for name, values in one.items()}
