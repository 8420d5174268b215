"""Skill scores, overall, by season and by site, with intervals from resampling years."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import SEASONS, season_of, year_of
from downscaler.core.randomness import stream
from downscaler.core.sites import Sites
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.skill.forecasts import COVERAGES
from downscaler.products.skill.structure import structure
from downscaler.products.skill.sums import Sums, rank_counts

_RESAMPLES = 999
_ALL_SEASONS = (0, 1, 2, 3)
# The terms whose means are scores as they stand.
_MAPPED = ("mll", "crps", "coverage_90")
_POOLED = (
    "mae",
    "mll",
    "crps",
    "crps_ecdf",
    *(f"coverage_{level}" for level in COVERAGES),
    *(f"{kind}_{event.name}" for event in PERCENTILE_EVENTS for kind in ("frequency", "brier")),
)


@np.errstate(all="ignore")
def _errors(means: dict[str, NDArray]) -> dict[str, NDArray]:
    """From the means of the terms, with y the observation and x the ensemble's mean: R² = 1 - E[(x - y)²] / var y."""
    observed_variance = means["yy"] - means["y"] ** 2
    return {
        "r2": 1 - means["squared_error"] / observed_variance,
        "rmse": np.sqrt(means["squared_error"]),
        "r2_median": 1 - means["squared_error_of_median"] / observed_variance,
        "rmse_median": np.sqrt(means["squared_error_of_median"]),
        "relative_bias": means["x"] / means["y"] - 1,
    }


@np.errstate(all="ignore")
def _agreement(means: dict[str, NDArray]) -> dict[str, NDArray]:
    """The R² of anomalies divides by E[(y - normal)²], so that the seasonal cycle earns nothing."""
    y, x = means["y"], means["x"]
    observed_variance, variance = means["yy"] - y**2, means["xx"] - x**2
    return {
        "r2_anomalies": 1 - means["squared_error"] / means["squared_anomaly"],
        "correlation": (means["xy"] - x * y) / np.sqrt(variance * observed_variance),
        "spread_ratio": np.sqrt(variance / observed_variance),
    }


@np.errstate(all="ignore")
def resampled_scores(sums: Sums, seasons: tuple[int, ...] = _ALL_SEASONS) -> dict[str, NDArray]:
    """[1 + resample]: each score over all observed values, then over bootstrap resamples of whole years.

    Methods share the resamples, so that their differences can be resampled too. `basin_nse` is the
    Nash-Sutcliffe efficiency, 1 - E[(x - y)²] / var y, of the median of the members' basin means.
    """
    rows = np.isin(season_of(sums.months), seasons) & (sums.by_month["count"] > 0)
    years, row = np.unique(year_of(sums.months[rows]), return_inverse=True)
    times_drawn = stream("years").multinomial(len(years), np.full(len(years), 1 / len(years)), _RESAMPLES)
    times_drawn = times_drawn[: _RESAMPLES * (len(years) > 1)]  # one year can only be drawn again, and has no interval
    weights = np.vstack([np.ones(len(years)), times_drawn])[:, row]  # [1 + resample, month]
    count = weights @ sums.by_month["count"][rows]
    means = {name: weights @ total[rows] / count for name, total in sums.by_month.items()}
    result = _errors(means) | _agreement(means) | {name: means[name] for name in _POOLED}

    weights /= weights.sum(axis=1, keepdims=True)
    observed, median, covered = (sums.basin[name][rows] for name in ("observed", "median", "coverage_90"))
    variance = weights @ observed**2 - (weights @ observed) ** 2
    result["basin_nse"] = 1 - weights @ (median - observed) ** 2 / variance
    result["basin_coverage_90"] = weights @ covered
    return result


def interval(resampled: NDArray) -> list[float]:
    """The 90% percentile interval of one of `resampled_scores`, over the resamples in which it is defined."""
    finite = resampled[1:][np.isfinite(resampled[1:])]
    return np.quantile(finite, [0.05, 0.95]).tolist() if len(finite) else [np.nan, np.nan]


def site_scores(sums: Sums, seasons: tuple[int, ...] = _ALL_SEASONS) -> dict[str, NDArray]:
    """[site]: each score over the months that the site has, and NaN if it has none."""
    totals = {name: total[list(seasons)].sum(axis=0) for name, total in sums.by_season.items()}
    count = np.where(totals["count"] > 0, totals["count"], np.nan)
    means = {name: total / count for name, total in totals.items()}
    return _errors(means) | {name: means[name] for name in _MAPPED}


def summarise(sums: Sums, sites: Sites) -> dict[str, Any]:
    """The scores as skill.json holds them."""
    seasons = np.unique(season_of(sums.months[sums.by_month["count"] > 0])).tolist()
    basin_ranks = rank_counts(sums.basin["rank"])
    return _with_intervals(sums, _ALL_SEASONS) | {
        "seasons": {SEASONS[season]: _with_intervals(sums, (season,)) for season in seasons},
        "rank_histogram": (sums.ranks / sums.ranks.sum()).tolist(),
        "basin_rank_histogram": (basin_ranks / basin_ranks.sum()).tolist(),
        "reliability": {name: _reliability(totals) for name, totals in sums.reliability.items()},
        "structure": structure(sums.kept["members"], sums.months, sites),
    }


def _with_intervals(sums: Sums, seasons: tuple[int, ...]) -> dict[str, Any]:
    """`nse` is the median over the sites of their own R²."""
    resampled = resampled_scores(sums, seasons)
    efficiencies = site_scores(sums, seasons)["r2"]
    efficiencies = efficiencies[np.isfinite(efficiencies)]
    return {name: float(values[0]) for name, values in resampled.items()} | {
        "nse": float(np.median(efficiencies)) if len(efficiencies) else np.nan,
        "intervals": {name: interval(values) for name, values in resampled.items()},
    }


def _reliability(totals: NDArray) -> dict[str, list]:
    """The mean forecast probability and the observed frequency, in each bin of the first that has any."""
    count, chance, happened = totals[:, totals[0] > 0]
    return {
        "forecast": (chance / count).tolist(),
        "observed": (happened / count).tolist(),
        "count": count.astype(int).tolist(),
    }
