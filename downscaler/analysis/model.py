"""A trained model: features, emulator and the present-day climate that they make."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.sites import Sites
from downscaler.inputs.target import Record
from downscaler.methods.base import Map
from downscaler.methods.emulator import Emulator, Latent
from downscaler.metrics.groups import group_mean, monthly_mean
from downscaler.metrics.warp import Warp
from downscaler.months import SEASON_OF_MONTH, Years, months_of, within
from downscaler.predictors.feature_set import FeatureSet, ObservedPredictor
from downscaler.predictors.features import Features
from downscaler.randomness import stream
from downscaler.storage import Array

_SIMULATED_CENTURIES = 20
LARGEST_FACTOR = 5.0  # by which the mean of a season is ever corrected


@dataclass(frozen=True)
class Observations:
    """All that training sees."""

    target: Record
    predictors: tuple[ObservedPredictor, ...]
    static: dict[str, NDArray]  # [site] each
    home: CoarseGrid  # the coarse grid over the target

    @property
    def credits(self) -> Credits:
        return self.target.credits | merged(item.field.credits for item in self.predictors)


@dataclass(frozen=True)
class PresentDay:
    mean: Array  # [12, site], mm/day; zero for calendar months that the record lacks
    variance: Array  # [12, site]
    factor: Array  # [12, site], which brings the mean under simulated features to the observed
    hindcast_factor: Array  # the same under the reanalysis's own features


@dataclass(frozen=True)
class Setting:
    """Where and when a model was fitted."""

    sites: Sites
    home: CoarseGrid
    reference: tuple[int, int]
    calendar_months: tuple[int, ...]  # those that the record has
    method: job.Method
    change: str
    features: FeatureSet
    present: PresentDay
    credits: Credits


@dataclass(frozen=True)
class Model:
    setting: Setting
    emulator: Emulator

    @classmethod
    def fit(
        cls, observations: Observations, years: NDArray, *, reference: Years, method: job.Method, change: str, map_: Map
    ) -> "Model":
        """Fit and standardise on these years alone."""
        record = observations.target.during(np.isin(observations.target.months // 12, years))
        warp = Warp.fit(record.values, record.months, pooled=method.form == "paper")
        feature_set, features = FeatureSet.fit(
            observations.predictors, record.sites, observations.home, warp,
            months=record.months, reference=reference, change=change,
        )  # fmt: skip
        emulator = Emulator.fit(record, warp, features, observations.static, method, map_)
        calendar = tuple(np.unique(record.months % 12).tolist())
        present = _present_day(emulator, feature_set, record, features, reference)
        if method.form == "paper":  # whose hindcasts are scored as published, uncorrected
            present = replace(present, hindcast_factor=np.ones_like(present.factor))
        setting = Setting(
            record.sites, observations.home, reference, calendar, method, change, feature_set, present,
            observations.credits,
        )  # fmt: skip
        return cls(setting, emulator)

    @property
    def sites(self) -> Sites:
        return self.setting.sites

    @cached_property
    def cells(self) -> tuple[NDArray, NDArray]:
        """The coarse cells that hold sites, and for each site its place among them."""
        return np.unique(self.setting.home.cell_of(self.sites.lat, self.sites.lon), return_inverse=True)

    def months_of(self, years: Years) -> NDArray:
        months = months_of(years)
        return months[np.isin(months % 12, self.setting.calendar_months)]

    def simulated_features(self, years: int, *key: int | str) -> Features:
        return _simulated(self.setting.features, self.setting.calendar_months, self.setting.reference, years, key)


def _simulated(
    feature_set: FeatureSet, calendar: tuple[int, ...], reference: Years, years: int, key: tuple
) -> Features:
    """Present-day weather that never happened, so that tails are not those of a few observed years."""
    months = months_of((reference[0], reference[0] + years - 1))
    features = feature_set.simulate(months, stream("present day", *key))
    return features.during(np.isin(months % 12, calendar))


def by_season(monthly: NDArray) -> NDArray:
    """[12, ...] to [4, ...]."""
    return group_mean(monthly, SEASON_OF_MONTH, 4)


def _present_day(
    emulator: Emulator, feature_set: FeatureSet, record: Record, features: Features, reference: Years
) -> PresentDay:
    """Unwarping a mean gives a median, so a factor by site and season restores the observed mean."""
    warp, calendar = emulator.scatter.warp, tuple(np.unique(record.months % 12))

    def moments(latent: Latent) -> NDArray:
        return np.nan_to_num([monthly_mean(m, latent.months) for m in warp.moments(latent.mean, latent.spread)])

    centuries = (_simulated(feature_set, calendar, reference, 100, ("moments", n)) for n in range(_SIMULATED_CENTURIES))
    first, second = np.mean([moments(emulator.given(century)) for century in centuries], axis=0)
    # A gauge's gaps are filled with what the emulator expects of them, scaled as its other months are.
    latent = emulator.given(features)
    expected = warp.moments(latent.mean, latent.spread)[0].astype(float)
    valid = np.isfinite(record.values)
    observed, matching = (
        np.nan_to_num(monthly_mean(np.where(valid, v, np.nan), record.months)) for v in (record.values, expected)
    )
    scaling = _ratio(by_season(observed), by_season(matching))[SEASON_OF_MONTH]
    complete = np.where(valid, record.values, expected * scaling[record.months % 12])
    present = within(record.months, reference)
    wanted = np.nan_to_num(monthly_mean(complete[present], record.months[present]))
    factor = _ratio(by_season(wanted), by_season(first))[SEASON_OF_MONTH]
    return PresentDay(first * factor, np.maximum(second - first**2, 0) * factor**2, factor, scaling)


def _ratio(wanted: NDArray, found: NDArray) -> NDArray:
    return np.minimum(wanted / np.maximum(found, 1e-9), LARGEST_FACTOR)
