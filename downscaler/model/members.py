"""Drawing members of precipitation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.core.randomness import Key
from downscaler.model.latent import Latent
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model


@dataclass(frozen=True)
class Sampler:
    """y = factor * unwarp(shift + gain * z), with z drawn from `latent`."""

    model: Model
    latent: Latent
    factor: NDArray  # [month, site]
    gain: NDArray | float = 1.0
    shift: NDArray | float = 0.0

    @classmethod
    def hindcast(cls, model: Model, features: Features) -> "Sampler":
        factor = model.present.hindcast_factor.astype(np.float32)
        return cls(model, model.emulator.given(features), factor[calendar_month(features.months)])

    @classmethod
    def present_day(cls, model: Model, years: int, *key: int | str) -> "Sampler":
        features = model.simulated_features(years, *key)
        factor = model.present.factor.astype(np.float32)
        return cls(model, model.emulator.given(features), factor[calendar_month(features.months)])

    @property
    def months(self) -> NDArray:
        return self.latent.months

    def draw(self, key: Key, rows: slice = slice(None)) -> NDArray:
        """[month, site] float32 in mm/day, of these rows of `months`."""
        residuals = self.model.emulator.residuals
        values = self.latent.draw(key)
        values *= self.gain
        values += self.shift
        values = residuals.warp.back(values)
        if residuals.basin_gain != 1:
            values *= ((self._basin(values) / self._expected_basin) ** (residuals.basin_gain - 1))[:, None]
        values *= self.factor
        return values[rows]

    def _basin(self, values: NDArray) -> NDArray:
        area = self.model.sites.area
        return values @ (area / area.sum()).astype(np.float32) + self.model.warp.offset

    @cached_property
    def _expected_basin(self) -> NDArray:
        # Two quadrature points are exact for the mean of a cubic.
        mean, spread = self.shift + self.gain * self.latent.mean, self.gain * self.latent.spread
        return self._basin(self.model.warp.moments(mean, spread, points=2)[0])
