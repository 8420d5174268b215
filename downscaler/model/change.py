"""Tying a GCM run's members to the present day, and to the run's own slow change.

The run is cut into 30-year windows, one of them the reference period. Two smooth curves through
the windows, a factor on precipitation and a gain on its latent spread, are solved for so that

- in the reference window, each site has the present-day mean and relative spread;
- in every other window, with `change: gcm`, each coarse cell's mean and relative spread have
  changed as the run's own precipitation has.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array
from downscaler.core.calendars import SEASON_OF_MONTH, Years, by_year, calendar_month, within, year_of
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.model.members import Sampler
from downscaler.model.predictors.features import Features
from downscaler.model.trained import Model
from downscaler.stats.groups import by_season, monthly_mean

WINDOW = 30  # years
_LAST_ALIGNED_YEAR = 2100  # so that 2041-2070 and 2071-2100 are windows
_LARGEST_LOG_GAIN, _LARGEST_LOG_FACTOR = np.log(2.5), np.log(200)


@dataclass(frozen=True)
class Adjustment:
    knots: Array  # [window], the middle years, ascending
    log_factor: Array  # [window, 12, site]
    log_gain: Array  # [window, 4, site]
    centre: Array  # [12, site], the latent value that the gain leaves in place

    def sampler(self, model: Model, features: Features) -> Sampler:
        months = features.months
        years, row = np.unique(year_of(months), return_inverse=True)
        factor = _curve(self.knots, years, self.log_factor, extend=True)[row, calendar_month(months)]
        gain = _curve(self.knots, years, self.log_gain, extend=False)[row, SEASON_OF_MONTH[calendar_month(months)]]
        factor *= (model.present.factor > 0)[calendar_month(months)]
        shift = (1 - gain) * self.centre.astype(np.float32)[calendar_month(months)]
        return Sampler(model, model.emulator.given(features), factor, gain, shift)


def windows_of(run: Years, reference: Years) -> list[Years]:
    """The reference, and the whole windows that lie well apart from it, in order."""
    anchor = min(run[1], _LAST_ALIGNED_YEAR)
    ends = range(anchor - WINDOW * ((anchor - run[0]) // WINDOW), run[1] + WINDOW, WINDOW)
    windows = [(max(end - WINDOW + 1, run[0]), min(end, run[1])) for end in ends]
    apart = [w for w in windows if w[1] - w[0] >= 19 and abs(sum(w) - sum(reference)) / 2 >= 20]
    return sorted([reference, *apart], key=sum)


def fit_adjustment(model: Model, features: Features, own_pr: NDArray, reference: Years) -> Adjustment:
    """`features` and `own_pr` [month, cell] cover the whole run, in whole years."""
    months = features.months
    run = int(year_of(months[0])), int(year_of(months[-1]))
    windows = windows_of(run, reference) if model.change == "gcm" else [reference]
    keep = within(months, (min(w[0] for w in windows), max(w[1] for w in windows)))
    solver = _Solver(model, features.during(keep), windows, windows.index(reference))
    return solver.solve(own_pr[keep])


def _hats(knots: NDArray, years: NDArray, *, extend: bool) -> NDArray:
    """[year, knot] weights of linear interpolation; beyond the ends, the last slope or a constant."""
    if len(knots) == 1:
        return np.ones((len(years), 1))
    reach = WINDOW / 2 * extend
    years = years.clip(knots[0] - reach, knots[-1] + reach)
    left = (np.searchsorted(knots, years) - 1).clip(0, len(knots) - 2)
    share = ((years - knots[left]) / np.diff(knots)[left])[:, None]
    return np.eye(len(knots))[left] * (1 - share) + np.eye(len(knots))[left + 1] * share


def _curve(knots: NDArray, years: NDArray, log_values: NDArray, *, extend: bool) -> NDArray:
    hats = _hats(knots, years, extend=extend).astype(np.float32)
    return np.exp(np.tensordot(hats, log_values.astype(np.float32), 1))


def _relative_spread(mean: NDArray, variance: NDArray) -> NDArray:
    """[12, ...] moments to [4, ...] coefficients of variation."""
    return (np.sqrt(by_season(np.maximum(variance, 0))) + 1e-6) / (by_season(mean) + 1e-6)


class _Solver:
    """Arrays are [year, 12, site] or, once averaged over the windows, [12, window, site]."""

    def __init__(self, model: Model, features: Features, windows: list[Years], present: int) -> None:
        self.model, self.present = model, present
        self.months = features.months
        self.years = np.unique(year_of(self.months))
        self.knots = np.mean(windows, axis=1)
        inside = np.array([within(12 * self.years, window) for window in windows], dtype=np.float32)
        self.averages = inside / inside.sum(axis=1, keepdims=True)
        latent = model.emulator.given(features)
        in_present = within(self.months, windows[present])
        self.centre = np.nan_to_num(monthly_mean(latent.mean[in_present], self.months[in_present]))
        self.latent_anomaly = by_year(latent.mean, self.months) - self.centre
        self.latent_spread = by_year(latent.spread, self.months)
        self.fitted = np.isin(np.arange(12), model.calendar_months)[:, None]
        sites, (cells, self.cell_of_site) = model.sites, model.cells
        self.to_sites = model.coarse_grid.interpolation(sites.lat, sites.lon, cells)
        share = sites.area / np.bincount(self.cell_of_site, sites.area)[self.cell_of_site]
        self.to_cells = sparse.csr_array((share, (self.cell_of_site, np.arange(len(sites)))))

    def solve(self, own_pr: NDArray) -> Adjustment:
        present = self.model.present
        mean_change, spread_change = self._own_change(by_year(own_pr, self.months))
        present_spread = _relative_spread(present.mean, present.variance)[:, None]
        wanted_spread = present_spread * _times(spread_change, self.to_sites)
        # Where most months are dry, a gain changes how often it rains more than the spread.
        responsive = np.clip(4 - 2 * present_spread, 0, 1)
        log_factor = np.zeros((len(self.knots), *self.centre.shape))
        log_gain = np.zeros((len(self.knots), 4, self.centre.shape[1]))
        for last in (False, False, True):
            gain = _curve(self.knots, self.years, log_gain, extend=False)[:, SEASON_OF_MONTH]
            first, second = self.model.warp.moments(self.centre + gain * self.latent_anomaly, gain * self.latent_spread)
            first, second = first * self.fitted, second * self.fitted
            log_factor = self._match_means(first, mean_change)
            if not last:
                factor = _curve(self.knots, self.years, log_factor, extend=True)
                mean, square = self._windowed(first * factor), self._windowed(second * factor**2)
                shortfall = np.log(wanted_spread / _relative_spread(mean, square - mean**2))
                log_gain += self._at_knots(responsive * shortfall, extend=False)
                log_gain = log_gain.clip(-_LARGEST_LOG_GAIN, _LARGEST_LOG_GAIN)
        return Adjustment(self.knots, log_factor.astype(np.float32), log_gain.astype(np.float32), self.centre)

    def _match_means(self, expected: NDArray, mean_change: NDArray) -> NDArray:
        """Corrections are first interpolated between cells, so that no cell edges show in the maps."""
        wanted = self.model.present.mean[:, None]
        drizzle = 0.01 * wanted.mean(axis=0) + 1e-6  # keeps the ratios of dry months near one
        coarse_drizzle = _times(drizzle, self.to_cells)
        wanted_coarse = _times(wanted, self.to_cells) * mean_change + coarse_drizzle
        log_factor = np.zeros((len(self.knots), *self.centre.shape))
        for smooth in (True, True, True, False, False):
            mean = self._windowed(expected * _curve(self.knots, self.years, log_factor, extend=True))
            to_present = (wanted + drizzle) / (mean[:, [self.present]] + drizzle)
            to_change = np.log(wanted_coarse / (_times(mean * to_present, self.to_cells) + coarse_drizzle))
            to_change[:, self.present] = 0
            at_sites = _times(to_change, self.to_sites) if smooth else to_change[..., self.cell_of_site]
            log_factor += self._at_knots(np.log(to_present) + at_sites, extend=True)
        return log_factor.clip(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)

    def _own_change(self, own_pr: NDArray) -> tuple[NDArray, NDArray]:
        """The run's ratios to its present: of the mean [12, window, cell], of the spread [4, ...].

        A ratio of two nearly dry means says little about a place that is wet in reality, so the
        change is divided by no less than a sixth of the observed mean.
        """
        observed = _times(self.model.present.mean[:, None], self.to_cells)
        floor = observed / LARGEST_PRECIPITATION_RATIO + 1e-3
        mean = self._windowed(own_pr)
        base, seasonal = mean[:, [self.present]], by_season(mean)
        seasonal_base = seasonal[:, [self.present]]
        divisor = np.maximum(seasonal_base, by_season(floor))
        of_season = (1 + (seasonal - seasonal_base) / divisor)[SEASON_OF_MONTH]
        floor = np.maximum(floor, seasonal_base[SEASON_OF_MONTH] / 4)
        of_month = np.maximum(of_season + (mean - of_season * base) / np.maximum(base, floor), 0.02)
        # The run's seasonal cycle is not the observed one, so its months must be reweighted.
        weights = observed + 1e-9
        of_month *= of_season / (by_season(of_month * weights) / by_season(weights))[SEASON_OF_MONTH]
        spread = _relative_spread(mean, self._windowed(own_pr**2) - mean**2)
        return of_month, (spread / spread[:, [self.present]]).clip(0.5, 2) ** (seasonal_base / divisor)

    def _windowed(self, values: NDArray) -> NDArray:
        return np.tensordot(self.averages, values, 1).swapaxes(0, 1).astype(float)

    def _at_knots(self, window_means: NDArray, *, extend: bool) -> NDArray:
        """The knot values [window, k, site] of the curves that have these means [k, window, site]."""
        inverse = np.linalg.inv(self.averages @ _hats(self.knots, self.years, extend=extend))
        return np.tensordot(inverse, window_means.swapaxes(0, 1), 1)


def _times(values: NDArray, matrix: sparse.csr_array) -> NDArray:
    """Apply a sparse matrix along the last axis."""
    return (matrix @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], -1)
