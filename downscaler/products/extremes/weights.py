"""The models' weights in pooled figures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.stats.bma import bma_weights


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
    by_month = [np.sort(observed[calendar_month(months) == month]) for month in calendar]
    forecasts = []
    for name in names:
        years = np.concatenate(
            [pr.reshape(-1, len(calendar)) for s, pr in zip(sources, own_pr, strict=True) if s == name]
        )
        levels = [(np.arange(len(values)) + 0.5) / len(values) for values in by_month]
        ranked = np.concatenate([np.quantile(years[:, column], at) for column, at in enumerate(levels)])
        forecasts.append(ranked)
    weights = precipitation_weights(np.array(forecasts), np.concatenate(by_month))
    return dict(zip(names, weights.tolist(), strict=True))


def precipitation_weights(forecasts: NDArray, observed: NDArray) -> NDArray:
    """Model averaging on cube roots, which are nearly Gaussian, with each model's mean scaled out."""
    scaled = forecasts * observed.mean() / forecasts.mean(axis=1, keepdims=True)
    return bma_weights(np.cbrt(scaled), np.cbrt(observed))
