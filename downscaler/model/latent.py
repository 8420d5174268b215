"""The distribution of warped precipitation under one series of features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month
from downscaler.core.randomness import Key, stream
from downscaler.model.methods.base import FunctionUncertainty
from downscaler.model.residuals import CorrelatedNoise


@dataclass(frozen=True)
class Latent:
    months: NDArray
    mean: NDArray  # [month, site]
    posterior: FunctionUncertainty | None
    noise: CorrelatedNoise

    @cached_property
    def spread(self) -> NDArray:
        """[month, site] standard deviation, of the posterior and the noise together."""
        variance, calendar = self.noise.variance, calendar_month(self.months)
        if self.posterior is None:
            return np.sqrt(variance)[calendar]
        return np.sqrt(variance[calendar] + self.posterior.variance()).astype(np.float32)

    def draw(self, key: Key) -> NDArray:
        """One function from the posterior for the whole series, plus noise."""
        latent = self.noise.draw(self.months, key)
        latent += self.mean
        if self.posterior:
            latent += self.posterior.draw(stream(*key, "function"))
        return latent
