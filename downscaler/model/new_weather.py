"""New weather for a run: a Gaussian process that has its covariances, on top of its slow change.

A run's normal scores are u = m(t) + s(t) z, where m and log s are curves through its 30-year windows. A new year y
mixes all N years of z, each with its twelve months and all its series:

    z*[y] = Σ_j e_j[y] z[(y + j) mod N] / √N.

The e_j are independent standard normal series, whose correlation at a lag of k years is w(k) = exp(-k² / 2 L²). So
z* is Gaussian, and its covariance between any two months and series, k years apart, is the run's own times w(k).
That is a lag-window estimate of the spectrum. It keeps runs of wet and dry years without a model of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import Years, calendar_month, within, year_of
from downscaler.core.randomness import Key, stream
from downscaler.model.curves import Curve, windows_of
from downscaler.stats.cycles import month_windows, spread_cycle
from downscaler.stats.linear import with_memory

CHANGE_WIDTH = 1.2  # months over which the change in spread is pooled: about a season
_LAG_WINDOW = 10.0  # L, years. What is slower than that belongs to the curves.
_RESAMPLING_MEMORY = 0.5  # so that a resample keeps neighbouring years together
_LEAST_VARIANCE = 0.01  # of the whole run's, for a season in which a window has no rain


@dataclass(frozen=True)
class WeatherProcess:
    """Processes of one run's fields share their random numbers, and so keep the covariances between the fields."""

    years: NDArray
    windows: list[Years]
    today: int  # the reference period's place among the windows
    mean: NDArray  # m, [year, 12, series]
    spread: NDArray  # s
    scores: NDArray  # z

    @classmethod
    def fit(cls, values: NDArray, months: NDArray, reference: Years) -> "WeatherProcess":
        """`values` are [month, series], about normal, in years that all have the same calendar months."""
        years, windows = np.unique(year_of(months)), windows_of(months, reference)
        today, present = windows.index(reference), within(months, reference)
        table = np.zeros((len(years), 12, values.shape[1]), dtype=np.float32)
        table[:, _calendar(months)] = values.reshape(len(years), -1, values.shape[1])

        mean = Curve.with_means(windows, _window_means(table, years, windows)).in_years(years)
        left = table - mean
        variance = _by_season(_window_means(_standardised(left) ** 2, years, windows)) + _LEAST_VARIANCE
        gain = np.exp(Curve.with_means(windows, 0.5 * np.log(variance / variance[today])).in_years(years))
        spread = spread_cycle(_in_months(left, months)[present], months[present]).astype(np.float32)
        return cls(years, windows, today, mean, spread * gain, _standardised(left / gain))

    def draw(self, run: Key, number: int, months: NDArray) -> NDArray:
        """[month, series]: the weather of this draw, from 1, in the months that were fitted."""
        # Draws 1 and 2, 3 and 4, ... err in opposite directions, so that together they keep the run's change.
        pair, second = divmod(number - 1, 2)
        own = self._resampled(stream(*run, "resample", pair), -1 if second else 1)
        weights = _mixing_weights(self.years, stream(*run, number, "new weather"))
        return _in_months(own.mean + own.spread * np.tensordot(weights, self.scores, 1), months)

    def pilot(self, number: int, count: int, sign: int, months: NDArray) -> NDArray:
        """The run's own z, moved on by some years. So many evenly spaced pilots have just the process's variance."""
        own = self._resampled(stream("pilot resample", number), sign)
        scores = sign * np.roll(self.scores, number * len(self.years) // count, axis=0)
        return _in_months(own.mean + own.spread * scores, months)

    def _resampled(self, rng: np.random.Generator, sign: int) -> "WeatherProcess":
        """With curves that another run of the same climate might have given.

        A window's mean of x errs as its mean of g x does, where g is standard normal noise with some memory: the
        dependent wild bootstrap. The reference period is tied to the observations, so its error moves the others.
        """
        white = sign * rng.standard_normal((len(self.years), 1))
        noise = with_memory(white, np.array([_RESAMPLING_MEMORY]))[:, :, None]

        def error(departures: NDArray) -> NDArray:
            means = _window_means(noise * departures, self.years, self.windows)
            return Curve.with_means(self.windows, means - means[self.today]).in_years(self.years)

        squares = self.scores**2
        log_gain = 0.5 * _by_season(error(squares - squares.mean(axis=0)))
        return replace(self, mean=self.mean + error(self.spread * self.scores), spread=self.spread * np.exp(log_gain))


def _mixing_weights(years: NDArray, rng: np.random.Generator) -> NDArray:
    """[new year, year of the run]: e_j[y] / √N. White noise under a Gaussian kernel has a Gaussian correlation."""
    count, reach = len(years), 3 * _LAG_WINDOW
    kernel = np.exp(-(((years[:, None] - np.arange(years[0] - reach, years[-1] + reach)) / _LAG_WINDOW) ** 2))
    kernel /= np.linalg.norm(kernel, axis=1, keepdims=True)
    noise = kernel @ rng.standard_normal((kernel.shape[1], count))
    shift = (np.arange(count) - np.arange(count)[:, None]) % count
    return (np.take_along_axis(noise, shift, axis=1) / np.sqrt(count)).astype(np.float32)


def _window_means(table: NDArray, years: NDArray, windows: list[Years]) -> NDArray:
    return np.array([table[(years >= first) & (years <= last)].mean(axis=0) for first, last in windows])


def _by_season(table: NDArray) -> NDArray:
    weights = month_windows(CHANGE_WIDTH)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32) @ table


def _standardised(table: NDArray) -> NDArray:
    return table / (np.sqrt(np.mean(table**2, axis=0)) + np.float32(1e-12))


def _calendar(months: NDArray) -> NDArray:
    return np.unique(calendar_month(months))


def _in_months(table: NDArray, months: NDArray) -> NDArray:
    return table[:, _calendar(months)].reshape(len(months), -1)
