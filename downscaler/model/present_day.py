"""The observed present-day climate, and the margins that give it to simulated weather."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, calendar_month, months_of, within
from downscaler.core.randomness import stream
from downscaler.core.tasks import Tasks
from downscaler.inputs.target import Record
from downscaler.model.emulator import Emulator
from downscaler.model.margins import Margin, calendar_masks, dry_share_of
from downscaler.model.pilots import Pilots, factor_for
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.predictors.features import Features
from downscaler.stats.groups import monthly_mean

_CENTURIES = 3  # that are simulated, each with its mirror image
_ENOUGH_YEARS = 10  # of a gauge in the reference period, or half of a shorter one


@dataclass(frozen=True)
class PresentDay:
    mean: Annotated[Array, Dims("calendar_month", "site", units="mm/day")]  # zero for months that the record lacks
    variance: Annotated[Array, Dims("calendar_month", "site", units="mm2/day2")]
    dry_share: Annotated[Array, Dims("calendar_month", "site")]  # NaN where a model of format 1 did not record it
    margin: Margin  # under simulated weather


def simulated_features(
    feature_set: FeatureSet, calendar: tuple[int, ...], reference: Years, years: int, key: tuple, sign: int = 1
) -> Features:
    """Present-day weather that never happened, so that tails are not those of a few observed years."""
    months = months_of((reference[0], reference[0] + years - 1))
    features = feature_set.simulate(months, stream("present day", *key), sign)
    return features.during(np.isin(calendar_month(months), calendar))


def fit_present_day(
    emulator: Delayed, feature_set: FeatureSet, record: Record, reference: Years, tasks: Tasks
) -> Delayed:
    calendar = tuple(np.unique(calendar_month(record.months)))
    climate, shared = tasks.shared(_observed_climate(record, reference)), tasks.shared(feature_set)
    centuries = [tasks(_simulated, emulator, shared, climate, calendar, reference, n) for n in range(_CENTURIES)]
    return tasks(_present_day, climate, centuries)


def _observed_climate(record: Record, reference: Years) -> NDArray:
    """[3, 12, site]: mean, variance and dry share. A gauge that the reference period hardly holds has all its years."""
    climate = np.zeros((3, 12, len(record.sites)))
    for month, rows in calendar_masks(record.months).items():
        values, months = record.values[rows], record.months[rows]
        present = within(months, reference)
        enough = np.isfinite(values[present]).sum(axis=0) >= min(_ENOUGH_YEARS, present.sum() / 2)
        values = np.where(present[:, None] | ~enough, values, np.nan)
        mean = monthly_mean(values, months)[month]
        variance = monthly_mean((values - mean) ** 2, months)[month]
        climate[:, month] = mean, variance, dry_share_of(values, months)[month]
    return np.nan_to_num(climate)


def _simulated(
    emulator: Emulator,
    feature_set: FeatureSet,
    climate: NDArray,
    calendar: tuple[int, ...],
    reference: Years,
    century: int,
) -> NDArray:
    """[2, 12, site]: the threshold that gives a century the observed dry share, and its mean under that."""
    weathers = [simulated_features(feature_set, calendar, reference, 100, ("margin", century), s) for s in (1, -1)]
    pilots, dry_share = Pilots(emulator, weathers, key=(century,)), climate[2]
    threshold, expected = found = np.zeros((2, *dry_share.shape), dtype=np.float32)
    for month, rows in calendar_masks(weathers[0].months).items():
        latent = pilots.latent(rows)
        threshold[month] = pilots.threshold(latent, dry_share[month])
        expected[month] = pilots.expected(latent, rows, threshold).mean(axis=0)
    return found


def _present_day(climate: NDArray, centuries: list[NDArray]) -> PresentDay:
    mean, variance, dry_share = climate
    threshold, expected = np.mean(centuries, axis=0)
    return PresentDay(mean, variance, dry_share, Margin(threshold, factor_for(mean, expected)))
