"""Tying a GCM run's members to the present day, and to the run's own slow change.

The run is cut into 30-year windows, one of them the reference period. Each site's and calendar month's margin is
solved for under the run's weather, with a factor that is a smooth curve through the windows, so that

- in the reference window, the site has the observed mean and dry share;
- in every other window, with `change: gcm`, its mean has changed as the run's own precipitation has.

Coarse precipitation brings the run's change in spread with it. Other predictors do not, and get a gain on z.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, calendar_month, in_cycles, within, year_of
from downscaler.grids.own_cells import OwnCells
from downscaler.model.curves import WINDOW, hats, knots_for_means, windows_of
from downscaler.model.margins import calendar_masks
from downscaler.model.new_weather import WeatherProcess
from downscaler.model.own_change import OwnChange
from downscaler.model.pilots import Pilots, factor_for
from downscaler.model.trained import Model
from downscaler.model.weather import RunWeather

_LEAST_PAIRS, _MOST_PAIRS = 4, 64
_PAIRS_TIMES_SITES = 20_000
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Adjustment:
    knots: Array  # [window], the middle years, ascending
    threshold: Array  # [12, site]
    factor: Array  # [12, site]
    log_curve: Array  # [window, 12, site], by which that factor moves
    log_gain: Array | None  # [window, 12, site]
    centre: Array  # [12, site], the latent value that the gain leaves in place

    def factors(self, months: NDArray) -> NDArray:
        """[month, site]."""
        factors = self._monthly(self.log_curve, months, extend=True)
        table, calendar = in_cycles(factors, months)
        table *= self.factor[calendar]
        return factors

    def widen(self, latent: NDArray, months: NDArray) -> None:
        """z ← centre + gain (z - centre), in place."""
        if self.log_gain is not None:
            centre = self.centre[calendar_month(months)]
            latent[:] = centre + self._monthly(self.log_gain, months, extend=False) * (latent - centre)

    def _monthly(self, log_values: NDArray, months: NDArray, *, extend: bool) -> NDArray:
        years, row = np.unique(year_of(months), return_inverse=True)
        return _curve(self.knots, years, log_values, extend=extend)[row, calendar_month(months)]


def fit_adjustment(
    model: Model, weather: RunWeather, own_pr: OwnCells, reference: Years, *, new: bool = False
) -> Adjustment:
    """Under the run's own weather, or under `new` weather from the process that is fitted to it."""
    months, present = weather.months, model.present
    windows = windows_of(months, reference) if model.change == "gcm" else [reference]
    today, knots = windows.index(reference), np.mean(windows, axis=1)
    years = [np.arange(first, last + 1) for first, last in windows]
    own = OwnChange(model, own_pr, windows, today)
    mean_change = own.of_mean()
    spread_change = own.of_spread() if len(windows) > 1 and model.features.precipitation is None else None
    pilots = _pilots(model, weather, weather.process(reference) if new else None)

    threshold, factor, centre = np.zeros((3, *present.mean.shape), dtype=np.float32)
    log_curve, log_gain = np.zeros((2, *mean_change.shape), dtype=np.float32)
    for month, of_month in calendar_masks(months).items():
        if month not in model.calendar_months:
            continue
        rows = [of_month & within(months, window) for window in windows]
        latents: dict[int, NDArray] = {}  # each is large, and only a gain needs them all at once
        if spread_change is not None:
            latents = {window: pilots.latent(each) for window, each in enumerate(rows)}
            centre[month] = latents[today].mean(axis=(0, 1))
            spreads = np.array([_relative_spread(latent, model.warp.power) for latent in latents.values()])
            log_gain[:, month] = np.log(spread_change[:, month] * spreads[today] / spreads)
            for latent, of_window in zip(latents.values(), years, strict=True):
                gain = _curve(knots, of_window, log_gain[:, month], extend=False)
                latent[:] = centre[month] + gain * (latent - centre[month])
        else:
            latents[today] = pilots.latent(rows[today])
        threshold[month] = pilots.threshold(latents[today], present.dry_share[month])
        expected = [
            pilots.expected(latents.pop(window) if window in latents else pilots.latent(each), each, threshold)
            for window, each in enumerate(rows)
        ]
        wet_share = 1 - np.nan_to_num(present.dry_share[month])
        log_curve[:, month], found = _solve_curve(windows, today, expected, mean_change[:, month], wet_share)
        factor[month] = factor_for(present.mean[month], found)
    return Adjustment(knots, threshold, factor, log_curve, None if spread_change is None else log_gain, centre)


def _pilots(model: Model, weather: RunWeather, process: WeatherProcess | None) -> Pilots:
    """Under new weather, they are enough for each window to see all the run's years."""
    pairs = max(_pilot_pairs(model), math.ceil(len(process.years) / WINDOW) if process else 0)
    features = []
    for sign in (1, -1):
        for number in range(pairs):
            own = weather.with_scores(process.pilot(number, pairs, sign, weather.months)) if process else weather
            features.append(own.draw(model.features, ("pilot", number), sign))
    return Pilots(model.emulator, features)


def _pilot_pairs(model: Model) -> int:
    """Mirrored pairs cancel less where months are often dry, so such a place gets as many as are cheap."""
    often_dry = (model.present.dry_share > 0.2).any()
    return int(np.clip(often_dry * _PAIRS_TIMES_SITES // len(model.sites), _LEAST_PAIRS, _MOST_PAIRS))


def _relative_spread(latent: NDArray, power: float) -> NDArray:
    """[site]: the standard deviation of 1 + power z, which is the warp's root, over its root mean square."""
    roots = 1 + power * latent.reshape(-1, latent.shape[-1])
    return roots.std(axis=0) / np.sqrt(np.mean(roots**2, axis=0)) + 1e-3


def _solve_curve(
    windows: list[Years], today: int, expected: list[NDArray], change: NDArray, wet_share: NDArray
) -> tuple[NDArray, NDArray]:
    """The curve's logarithms φ at its knots, [window, site], and the reference window's mean under it, [site].

    Each window's mean of exp(hats φ) × `expected` [year, site] must be `change` times the reference's. Newton's
    steps are damped by one wet month's part of a mean, so that a window with hardly any is not blown up.
    """
    knots, inverse = np.mean(windows, axis=1), knots_for_means(windows)
    damping = 1 / np.maximum(WINDOW * wet_share, 1)

    def means(log_curve: NDArray) -> NDArray:
        curves = (_curve(knots, np.arange(first, last + 1), log_curve, extend=True) for first, last in windows)
        return np.array([np.mean(curve * values, axis=0) for curve, values in zip(curves, expected, strict=True)])

    log_curve = np.zeros_like(change)
    for _ in range(_NEWTON_STEPS):
        found = means(log_curve) + 1e-20
        log_curve += inverse @ np.log((change + damping) / (found / found[today] + damping))
    return log_curve, means(log_curve)[today]


def _curve(knots: NDArray, years: NDArray, log_values: NDArray, *, extend: bool) -> NDArray:
    return np.exp(np.tensordot(hats(knots, years, extend=extend), log_values, 1))
