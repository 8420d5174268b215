"""An ensemble's months reduced to what scoring needs."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import by_year, calendar_month
from downscaler.core.randomness import stream
from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.extremes.thresholds import passes
from downscaler.stats import scores
from downscaler.stats.groups import area_mean

COVERAGES = (50, 90)
_KEPT_MEMBERS = 5  # whole, for the structure in space and time


@dataclass(frozen=True)
class Truth:
    """Arrays are [month, site]."""

    months: NDArray
    observed: NDArray
    warped: NDArray
    normal: NDArray  # the training years' monthly mean
    thresholds: dict[str, NDArray]  # by built-in event
    area: NDArray  # [site]


def reduce_members(members: NDArray, latent_mean: NDArray, latent_spread: NDArray, truth: Truth) -> xr.Dataset:
    """[member, month, site] to pointwise forecasts and scores on `(time, site)`.

    Missing members do not count, and everything is NaN where the observation is. `p_<event>` is the share of
    members that have the event, and `is_<event>` whether it was observed. The `basin_` series are area means
    over the sites that were observed in each month.
    """
    observed = truth.observed.astype(np.float32)
    ordered = scores.in_order(members)
    count = np.maximum(np.isfinite(members).sum(axis=0), 1)
    fields = {
        "observed": truth.observed,
        "normal": truth.normal,
        "mean": np.nansum(members, axis=0, dtype=float) / count,
        "median": scores.quantile(ordered, 0.5),
        "crps": scores.crps(ordered, observed),
        "crps_ecdf": scores.crps(ordered, observed, fair=False),
        "log_loss": scores.log_loss(latent_mean, latent_spread, truth.warped),
        "rank": scores.rank_share(ordered, observed, stream("ties", int(truth.months[0]))),
        **{f"coverage_{level}": scores.covered(ordered, observed, level / 100) for level in COVERAGES},
    }
    for event in PERCENTILE_EVENTS:
        threshold = truth.thresholds[event.name]
        fields[f"p_{event.name}"] = passes(members, threshold, above=event.above).sum(axis=0) / count
        fields[f"is_{event.name}"] = passes(observed, threshold, above=event.above)
    known = np.isfinite(observed)
    reduced = xr.Dataset(
        {name: (("time", "site"), np.where(known, values, np.nan)) for name, values in fields.items()},
        {"time": truth.months},
    )
    basin = np.sort([area_mean(np.where(known, member, np.nan), truth.area) for member in members], axis=0)
    reduced["basin_observed"] = "time", area_mean(observed, truth.area)
    reduced["basin_coverage_90"] = "time", scores.covered(basin, reduced["basin_observed"].values)
    for name, level in (("low", 0.05), ("median", 0.5), ("high", 0.95)):
        reduced[f"basin_{name}"] = "time", scores.quantile(basin, level)
    kept = members[np.arange(_KEPT_MEMBERS) % len(members)]
    reduced["members"] = ("member", "time", "site"), np.where(known, kept, np.nan)
    return reduced


def climatology_members(values: NDArray, months: NDArray, wanted: NDArray) -> NDArray:
    """[year, month, site]: the same calendar month in each training year."""
    return by_year(values.astype(np.float32), months, np.nan)[:, calendar_month(wanted)]
