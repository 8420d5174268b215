"""The generated world's days. They average to its months exactly.

A storm field z, standard normal and coherent in space and time, makes a day wet where it is among its highest
share f, which rises with the month's total. Warming thins the wet days by `STORM_GROWTH` per kelvin, so that in
months of equal total they are heavier by as much. Stormy days are cold, and have a small range of temperature.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter
from scipy.special import log_ndtr

from downscaler.core.variables import TASMAX, TASMIN, TEMPERATURE
from downscaler.sample.world import MODES, Climate, plane_waves
from downscaler.stats.linear import with_memory

TEMPERATURES = (TEMPERATURE, TASMAX, TASMIN)
STORM_GROWTH = 0.06  # of the logarithm of the wet days' mean, per kelvin, at an equal monthly total
_WEIBULL_SHAPE = 0.8  # of a wet day's amount; below 1 its tail is heavier than exponential
_LOCAL_SHARE = 0.12  # of the variance of z, which only the fine grid has
_STORM_WAVELENGTH, _AIR_MASS_WAVELENGTH = 35.0, 70.0  # degrees


@dataclass(frozen=True)
class Days:
    """Every field is [day, lat, lon]."""

    climate: Climate
    lengths: NDArray  # [month] in days, in the run's own calendar
    lat: NDArray  # [lat, 1]
    lon: NDArray  # [lon]

    def _monthly_mean(self, days: NDArray) -> NDArray:
        starts = np.cumsum(self.lengths) - self.lengths
        return np.add.reduceat(days, starts) / self.lengths[:, None, None]

    def _each_day(self, months: NDArray) -> NDArray:
        return np.repeat(months.astype(np.float32), self.lengths, axis=0)

    def _scaled_to(self, months: NDArray, days: NDArray) -> NDArray:
        return days * self._each_day(months / self._monthly_mean(days))

    def _waves(self, what: str, memory: float, wavelength: float) -> NDArray:
        modes = with_memory(self.climate.white(what, MODES, steps=self.lengths), np.full(MODES, memory))
        return np.tensordot(modes, plane_waves(self.lat, self.lon, wavelength), 1).astype(np.float32)

    @cached_property
    def _storms(self) -> NDArray:
        """z, without its monthly means: how wet a month is has been drawn already."""
        z = self._waves("storms", 0.55, _STORM_WAVELENGTH)
        if self.climate.fine:
            white = self.climate.white("showers", *z.shape[1:], steps=self.lengths).astype(np.float32)
            local = gaussian_filter(white, (0, 1, 1), mode="wrap")
            z = (1 - _LOCAL_SHARE) ** 0.5 * z + _LOCAL_SHARE**0.5 * local / local.std()
        return z - self._each_day(self._monthly_mean(z))

    def precipitation(self, months: NDArray) -> NDArray:
        """In mm/day, as are `months` [month, lat, lon].

        Before scaling a day has max(-ln(Φ(-z) / f), 0)^(1 / shape), which is Weibull on the wet days.
        """
        wet_share = 0.8 * (months + 0.05) / (months + 3) * np.exp(-STORM_GROWTH * self.climate.warming)
        excess = self._each_day(np.log(wet_share)) - log_ndtr(-self._storms)
        # Even the driest month needs one wet day to hold its total.
        highest = np.maximum.reduceat(excess, np.cumsum(self.lengths) - self.lengths)
        excess += self._each_day(np.maximum(0.01 - highest, 0))
        return self._scaled_to(months, np.maximum(excess, 0) ** (1 / _WEIBULL_SHAPE))

    def temperatures(self, monthly: dict[str, NDArray]) -> dict[str, NDArray]:
        """Each of `TEMPERATURES` in K, from their monthly means."""
        tas = 2.0 * self._waves("air masses", 0.8, _AIR_MASS_WAVELENGTH) - 1.3 * self._storms
        # A spline through what the months still lack brings the seasons in without a step between months.
        middles, days = np.cumsum(self.lengths) - (self.lengths + 1) / 2, np.arange(len(tas))
        for _ in range(2):
            tas += CubicSpline(middles, monthly[TEMPERATURE] - self._monthly_mean(tas), bc_type="clamped")(days)
        tas += self._each_day(monthly[TEMPERATURE] - self._monthly_mean(tas))
        fields = {TEMPERATURE: tas}
        for name in (TASMAX, TASMIN):
            reach = np.exp(0.15 * self._waves(name, 0.3, _STORM_WAVELENGTH) - 0.25 * self._storms)
            fields[name] = tas + self._scaled_to(monthly[name] - monthly[TEMPERATURE], reach)
        return fields
