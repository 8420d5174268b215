"""Drawing members of precipitation, a stretch of months at a time."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import in_cycles
from downscaler.core.randomness import Key
from downscaler.model.change import Adjustment
from downscaler.model.emulator import Emulator
from downscaler.model.latent import Latent
from downscaler.model.margins import Margin
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model
from downscaler.model.weather import RunWeather


class Sampler(ABC):
    months: NDArray

    @staticmethod
    def hindcast(model: Model, features: Features) -> "GivenWeather":
        emulator = model.from_others or model.emulator
        margin = emulator.residuals.margin
        return GivenWeather(emulator, features, Margin(margin.threshold, np.ones_like(margin.factor)))

    @staticmethod
    def present_day(model: Model, years: int, *key: int | str) -> "GivenWeather":
        return GivenWeather(model.emulator, model.simulated_features(years, *key), model.present.margin)

    @abstractmethod
    def draw(self, key: Key, rows: slice = slice(None)) -> NDArray:
        """[month, site] float32 in mm/day, of these rows of `months`. A month does not depend on the others."""


class GivenWeather(Sampler):
    """All draws share their features."""

    def __init__(self, emulator: Emulator, features: Features, margin: Margin) -> None:
        self.emulator, self.features, self.margin, self.months = emulator, features, margin, features.months
        self._given = lru_cache(1)(lambda start, stop: emulator.given(features.during(slice(start, stop))))

    @property
    def latent(self) -> Latent:
        return self._given(None, None)

    def draw(self, key: Key, rows: slice = slice(None)) -> NDArray:
        latent = self._given(rows.start, rows.stop).draw(key)
        values = self.emulator.precipitation(latent, self.features.during(rows), self.margin.threshold)
        table, calendar = in_cycles(values, self.months[rows])
        table *= self.margin.factor[calendar].astype(np.float32, copy=False)
        return values


class RunMembers(Sampler):
    """Draws share a GCM run's weather, and differ in what its grid cannot resolve."""

    def __init__(self, model: Model, weather: RunWeather, adjustment: Adjustment, months: NDArray) -> None:
        self.emulator, self.adjustment, self.months = model.emulator, adjustment, months
        wanted = np.isin(weather.months, months)
        self._features = lru_cache(1)(lambda key: weather.draw(model.features, key).during(wanted))
        self._factors = lru_cache(1)(lambda start, stop: adjustment.factors(months[start:stop]))

    def draw(self, key: Key, rows: slice = slice(None)) -> NDArray:
        features = self._features(key).during(rows)
        latent = self.emulator.given(features).draw(key)
        self.adjustment.widen(latent, features.months)
        values = self.emulator.precipitation(latent, features, self.adjustment.threshold)
        values *= self._factors(rows.start, rows.stop)
        return values
