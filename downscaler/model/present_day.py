"""The present-day climate that an emulator makes, and the factors that bring its mean to the observed."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import SEASON_OF_MONTH, Years, calendar_month, months_of, within
from downscaler.core.randomness import stream
from downscaler.core.tasks import Tasks
from downscaler.inputs.target import Record
from downscaler.model.emulator import Emulator
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.predictors.features import Features
from downscaler.stats.groups import by_season, monthly_mean

_SIMULATED_CENTURIES, _BATCHES = 20, 4
LARGEST_FACTOR = 5.0  # by which the mean of a season is ever corrected


@dataclass(frozen=True)
class PresentDay:
    mean: Annotated[Array, Dims("calendar_month", "site", units="mm/day")]  # zero for months that the record lacks
    variance: Annotated[Array, Dims("calendar_month", "site", units="mm2/day2")]
    factor: Annotated[Array, Dims("calendar_month", "site")]  # brings the simulated mean to the observed
    hindcast_factor: Annotated[Array, Dims("calendar_month", "site")]  # the same for the reanalysis's features


def simulated_features(
    feature_set: FeatureSet, calendar: tuple[int, ...], reference: Years, years: int, key: tuple
) -> Features:
    """Present-day weather that never happened, so that tails are not those of a few observed years."""
    months = months_of((reference[0], reference[0] + years - 1))
    features = feature_set.simulate(months, stream("present day", *key))
    return features.during(np.isin(calendar_month(months), calendar))


def fit_present_day(
    emulator: Delayed, feature_set: FeatureSet, record: Record, features: Features, reference: Years, tasks: Tasks
) -> Delayed:
    calendar, shared = tuple(np.unique(calendar_month(record.months))), tasks.shared(feature_set)
    moments = [
        tasks(_simulated_moments, emulator, shared, calendar, reference, centuries)
        for centuries in np.split(np.arange(_SIMULATED_CENTURIES), _BATCHES)
    ]
    return tasks(_present_day, emulator, tasks.shared(record), features, reference, moments)


def _present_day(
    emulator: Emulator, record: Record, features: Features, reference: Years, moments: list[NDArray]
) -> PresentDay:
    """Unwarping a mean gives a median, so a factor by site and season restores the observed mean."""
    warp, (first, second) = emulator.residuals.warp, np.mean(moments, axis=0)
    # A gauge's gaps are filled with what the emulator expects of them, scaled as its other months are.
    latent = emulator.given(features)
    expected = warp.moments(latent.mean, latent.spread)[0].astype(float)
    valid = np.isfinite(record.values)
    observed, matching = (
        np.nan_to_num(monthly_mean(np.where(valid, v, np.nan), record.months)) for v in (record.values, expected)
    )
    scaling = _ratio(by_season(observed), by_season(matching))[SEASON_OF_MONTH]
    complete = np.where(valid, record.values, expected * scaling[calendar_month(record.months)])
    present = within(record.months, reference)
    wanted = np.nan_to_num(monthly_mean(complete[present], record.months[present]))
    factor = _ratio(by_season(wanted), by_season(first))[SEASON_OF_MONTH]
    return PresentDay(
        first * factor,
        np.maximum(second - first**2, 0) * factor**2,
        factor,
        scaling if emulator.method.corrects_means else np.ones_like(scaling),
    )


def _simulated_moments(
    emulator: Emulator, feature_set: FeatureSet, calendar: tuple[int, ...], reference: Years, centuries: NDArray
) -> NDArray:
    """E[y] and E[y²], [2, 12, site]."""
    found = []
    for century in centuries.tolist():
        latent = emulator.given(simulated_features(feature_set, calendar, reference, 100, ("moments", century)))
        found.append(
            [monthly_mean(m, latent.months) for m in emulator.residuals.warp.moments(latent.mean, latent.spread)]
        )
    return np.nan_to_num(found).mean(axis=0, dtype=float)


def _ratio(wanted: NDArray, found: NDArray) -> NDArray:
    return np.minimum(wanted / np.maximum(found, 1e-9), LARGEST_FACTOR)
