"""The generated world's equations. They can be evaluated on any grid.

Precipitation is mean × change × (1 + c z)⁵ / E[(1 + c z)⁵] with z standard normal, so its true
distribution is known in every month. Under warming the monsoon grows, winter dries, c grows, and
water vapour rises by 7% per kelvin, far faster than precipitation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from downscaler.core.calendars import calendar_month, year_of
from downscaler.core.randomness import stream
from downscaler.core.variables import PRECIPITATION, height_of_level
from downscaler.stats.linear import with_memory

WARMING_BY_2100 = {"ssp126": 1.0, "ssp245": 2.3, "ssp370": 3.7, "ssp585": 5.0}  # K above 2000
FIRST_SCENARIO_YEAR = 2015
RANGE_GROWTH = -0.02  # of the logarithm of the daily range of temperature, per kelvin
MODES = 10
_LOCAL_SHARE = 0.15  # of the variance of z, which only the fine grid has
_SHARE_OF_RANGE = {"tasmax": 0.55, "tasmin": -0.45}  # above the mean
_SPREAD = 0.085  # c today; a coefficient of variation of about 0.43


def orography(lat: NDArray, lon: NDArray) -> NDArray:
    """Metres: a plateau with ridges, falling to a plain in the south-west."""
    plateau = 4300 * np.exp(-(((lat - 34.5) / 5) ** 4) - ((lon - 82) / 10.5) ** 4)
    return 150 + plateau * (1 + 0.15 * np.sin(2.6 * lat + 1.3 * lon))


def plane_waves(lat: NDArray, lon: NDArray, longest: float, shift: float = 0.0) -> NDArray:
    """[mode, lat, lon]: sₖ cos θₖ and sₖ sin θₖ for five plane waves θₖ, the `longest` so many degrees.

    Σ sₖ² = 1, so that independent amplitudes of unit variance give a field of unit variance.
    """
    rank = np.arange(MODES // 2)[:, None, None]
    wavelength, direction = longest / (1 + 1.4 * rank), 2.4 * rank + 1  # degrees; radians from east
    phase = 2 * np.pi / wavelength * (lat * np.sin(direction) + lon * np.cos(direction)) + shift
    size = 0.7**rank / np.sqrt((0.49**rank).sum())
    return np.concatenate([size * np.cos(phase), size * np.sin(phase)])


@dataclass(frozen=True)
class Climate:
    """A run of the world: reality, or a GCM's biased account of it."""

    name: str
    months: NDArray
    scenario: str = "ssp585"
    seed: int = 0
    sensitivity: float = 1.0
    wetness: float = 1.0
    variability: float = 1.0
    warm_bias: float = 0.0
    fine: bool = False  # whether it resolves ridges and local weather

    @cached_property
    def warming(self) -> NDArray:
        """[month, 1, 1] K above 2000: 0.02 K a year until 2015, then the scenario's, as time to the power 1.3."""
        years = self.months[:, None, None] / 12
        future = (WARMING_BY_2100[self.scenario] - 0.3) * (np.maximum(years - 2015, 0) / 85) ** 1.3
        return self.sensitivity * (0.02 * (np.minimum(years, 2015) - 2000) + future)

    @property
    def global_temperature(self) -> NDArray:
        """[year] K. It is 287 until 1960, and has no weather."""
        return 287 + np.maximum(0.8 * self.sensitivity + self.warming.reshape(-1, 12).mean(axis=1), 0)

    def _season(self, peak: float) -> NDArray:
        """[month, 1, 1]: a yearly cosine that is 1 in the month `peak`, where January is 1."""
        return np.cos(2 * np.pi * (calendar_month(self.months[:, None, None]) + 1 - peak) / 12)

    def white(self, what: str, *shape: int, steps: NDArray | int = 1) -> NDArray:
        """Noise with `steps` rows for each month. History is the same in every scenario; after it each has its own."""
        past = np.repeat(year_of(self.months) < FIRST_SCENARIO_YEAR, steps)
        parts = (("historical", past.sum()), (self.scenario, (~past).sum()))
        return np.concatenate(
            [stream(self.seed, self.name, what, era).standard_normal((n, *shape)) for era, n in parts]
        )

    @cached_property
    def _modes(self) -> NDArray:
        return with_memory(self.white("weather", MODES), np.full(MODES, 0.2))

    def weather(self, lat: NDArray, lon: NDArray, shift: float = 0.0) -> NDArray:
        """[month, lat, lon] waves of unit variance. A `shift` of phase gives a related field."""
        return np.tensordot(self._modes, plane_waves(lat, lon, 70, shift), 1)

    def mean_precipitation(self, lat: NDArray, lon: NDArray) -> NDArray:
        """[month, lat, lon] mm/day: a monsoon that fades northwards and winter storms that fade eastwards."""
        monsoon = np.exp(2.2 * (self._season(7.6) - 1)) * 4.5 * np.exp(-0.17 * (lat - 32).clip(-4, None))
        winter = np.exp(1.3 * (self._season(2.5) - 1)) * 3.2 * np.exp(-0.15 * (lon - 73).clip(-3, None))
        ridges = 1 + 0.35 * np.sin(2.6 * lat + 1.3 * lon) * self.fine
        per_kelvin = 0.012 + (0.035 + 0.002 * (lon - 77).clip(-6, 6)) * self._season(7.3)
        return self.wetness * (0.35 + monsoon + winter) * ridges * np.exp(per_kelvin * self.warming)

    @property
    def _spread(self) -> NDArray:
        """c, [month, 1, 1]."""
        return _SPREAD * self.variability * (1 + 0.06 * self.warming)

    @property
    def _fifth_moment(self) -> NDArray:
        """E[(1 + c z)⁵] = 1 + 10 c² + 15 c⁴, since E[z²] = 1 and E[z⁴] = 3."""
        return 1 + 10 * self._spread**2 + 15 * self._spread**4

    def precipitation(self, lat: NDArray, lon: NDArray) -> NDArray:
        """[month, lat, lon] mm/day."""
        z = self.weather(lat, lon)
        if self.fine:
            local = gaussian_filter(self.white("local", *z.shape[1:]), (0, 1, 1), mode="wrap")
            z = np.sqrt(1 - _LOCAL_SHARE) * z + np.sqrt(_LOCAL_SHARE) * local / local.std()
        return self.mean_precipitation(lat, lon) * np.maximum(1 + self._spread * z, 0) ** 5 / self._fifth_moment

    def chance_below(self, amount: NDArray, lat: NDArray, lon: NDArray) -> NDArray:
        """The true probability of less than `amount` mm/day, [month, lat, lon].

        Φ(((amount × E[(1 + c z)⁵] / mean)^(1/5) - 1) / c), with Φ the standard normal distribution function.
        """
        relative = amount * self._fifth_moment / self.mean_precipitation(lat, lon)
        return ndtr((relative**0.2 - 1) / self._spread)

    def field(self, variable: str, lat: NDArray, lon: NDArray, level: float = 0) -> NDArray:
        """[month, lat, lon] in the product's units."""
        if variable == PRECIPITATION:
            return self.precipitation(lat, lon)
        if variable in _SHARE_OF_RANGE:
            daily_range = 11 * np.exp(RANGE_GROWTH * self.warming - 0.06 * self.weather(lat, lon))
            return self.field("tas", lat, lon) + _SHARE_OF_RANGE[variable] * daily_range
        height, wet, summer = orography(lat, lon), self.weather(lat, lon), self._season(7)
        noise = self.white(f"{variable}{level}", 1, 1)
        tas = 303 - 0.5 * np.abs(lat - 10) - 0.0065 * height + 0.3 * lat * summer + self.warming + self.warm_bias
        moisture = np.exp(0.07 * self.warming + 0.6 * summer + 0.12 * wet + 0.04 * noise - height / 2500)
        pressure = 101325 * (1 - height / 44331) ** 5.256 + 80 * noise + 0 * wet
        match variable:
            case "tas":
                return tas - 0.7 * wet + 0.6 * noise
            case "ts":
                return 299.5 + 0.7 * self.warming + 0.8 * self._modes[:, :1, None] + 0.4 * noise + 0 * wet
            case "psl":
                return 101300 + 25 * (50 - lat) * (1 + 0.5 * self._modes[:, 1:2, None] + 0.5 * noise) + 0 * wet
            case "prw":
                return 25 * moisture
            case "huss":
                return 0.008 * moisture
            case "ps":
                return pressure
        waves = self.weather(lat, lon, shift=level / 400)
        mean = height_of_level(level) * (1.03 - 0.0012 * lat + 0.01 * summer + 0.0035 * self.warming)
        return mean + (40 - level / 35) * (0.3 * noise - waves) + self.white(f"grain{level}", *wet.shape[1:]) * 3
