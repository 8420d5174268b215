"""The models' weights in pooled figures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.stats.bma import precipitation_weights


def model_weights(
    kind: str, sources: Sequence[str], own_pr: Sequence[NDArray], observed: NDArray, months: NDArray
) -> dict[str, float]:
    """`sources` and `own_pr` are by run: its model, and its basin series over whole reference years.

    A GCM's months do not match observed ones, so model averaging pairs each calendar month's
    values by rank. It rewards the shape of the seasonal cycle and of the spread; the overall mean,
    which downscaling corrects anyway, is scaled out.
    """
    names = list(dict.fromkeys(sources))
    if kind == "equal":
        return dict.fromkeys(names, 1 / len(names))
    calendar = np.unique(calendar_month(months))
    observed_by_month = [np.sort(observed[calendar_month(months) == month]) for month in calendar]
    levels = [(np.arange(len(values)) + 0.5) / len(values) for values in observed_by_month]
    quantiles = []
    for name in names:
        runs = [values for source, values in zip(sources, own_pr, strict=True) if source == name]
        by_month = np.concatenate(runs).reshape(-1, len(calendar)).T
        quantiles.append(np.concatenate([np.quantile(values, at) for values, at in zip(by_month, levels, strict=True)]))
    weights = precipitation_weights(np.array(quantiles), np.concatenate(observed_by_month))
    return dict(zip(names, weights.tolist(), strict=True))
