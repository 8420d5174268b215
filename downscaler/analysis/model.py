"""A trained model: features, emulator and the present-day climate that they make."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.analysis.present_day import PresentDay, fit_present_day, simulated_features
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.sites import Sites
from downscaler.inputs.target import Record
from downscaler.methods.base import Map
from downscaler.methods.emulator import Emulator
from downscaler.metrics.warp import Warp
from downscaler.months import Years, months_of
from downscaler.predictors.feature_set import FeatureSet, ObservedPredictor
from downscaler.predictors.features import Features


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
        present = fit_present_day(emulator, feature_set, record, features, reference, map_)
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
        return simulated_features(
            self.setting.features, self.setting.calendar_months, self.setting.reference, years, key
        )
