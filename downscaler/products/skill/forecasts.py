"""One month's ensemble against its observations, site by site."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.job import PERCENTILE_EVENTS
from downscaler.products.extremes.events import passes
from downscaler.stats import scores

COVERAGES = (50, 90)


@dataclass(frozen=True)
class Forecast:
    """Of one month."""

    members: NDArray  # [member, site] float32 in mm/day; a missing member is NaN
    log_loss: NDArray  # [site], of the observation in warped space


@dataclass(frozen=True)
class Truth:
    """Of one month. Arrays are [site]."""

    observed: NDArray  # NaN where it is missing
    normal: NDArray  # the training years' mean
    thresholds: dict[str, NDArray]  # by built-in event


def pointwise(ordered: NDArray, log_loss: NDArray, truth: Truth) -> dict[str, NDArray]:
    """[site] terms, from whose means every score follows. They mean nothing where the observation is missing.

    `ordered` is [member, site], sorted; missing members do not count. y is the observation and x the members'
    mean, both in double precision since their variances are differences of sums. `chance_<event>` is the share
    of members that have the event, and `frequency_<event>` whether it was observed.
    """
    observed, count = truth.observed.astype(np.float32), np.maximum(scores.count(np.isfinite(ordered)), 1)
    y, x = truth.observed.astype(float), scores.total(ordered) / count
    error = x - y
    fair, plain = scores.crps_estimators(ordered, observed)
    terms = {
        "count": np.ones(len(y)),
        "y": y,
        "x": x,
        "yy": y * y,
        "xx": x * x,
        "xy": x * y,
        "squared_error": error**2,
        "squared_error_of_median": (scores.quantile(ordered, 0.5) - y) ** 2,
        "squared_anomaly": (y - truth.normal) ** 2,
        "mae": np.abs(error),
        "mll": log_loss,
        "crps": fair,
        "crps_ecdf": plain,
        **{f"coverage_{level}": scores.covered(ordered, observed, level / 100) for level in COVERAGES},
        "dry_y": observed == 0,
        "dry_x": scores.count(ordered == 0) / count,
    }
    for event in PERCENTILE_EVENTS:
        threshold = truth.thresholds[event.name]
        chance = scores.count(passes(ordered, threshold, above=event.above)) / count
        happened = passes(observed, threshold, above=event.above)
        terms[f"chance_{event.name}"], terms[f"frequency_{event.name}"] = chance, happened
        terms[f"brier_{event.name}"] = (chance - happened) ** 2
    return terms
