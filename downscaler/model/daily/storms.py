"""How a run's storms change within the monthly totals."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import SEASON_OF_MONTH, Years, season_of, within
from downscaler.model.curves import Curve, windows_of
from downscaler.model.daily.amounts import LEVELS, LatentDays
from downscaler.model.daily.months import at_sites
from downscaler.stats.days import WET_DAY
from downscaler.stats.kriging import nearest_cells

PER_KELVIN = 0.06  # the wettest day's assumed growth, a little under that of saturated air's vapour
# Wet days from the wettest down, in classes. Each edge is the share of them that is wetter.
_EDGES = np.array([0, 0.005, 0.015, 0.04, 0.1, 0.2, 0.4, 0.7, 1])
_CLASSES = len(_EDGES) - 1
_FEW_DAYS = 5  # wet days of 1 mm that every period is given, so that a season with next to none hardly changes
_NEIGHBOURS = 4


@dataclass(frozen=True)
class WetDayChange:
    """A run's own, on its own cells: logarithms of ratios to its reference period, by season."""

    frequency: Curve  # of days with 1 mm or more
    amounts: Curve  # by season and then class
    points: Annotated[Array, Dims("place", "axis", units="km")]

    @classmethod
    def fit(cls, pr: NDArray, months: NDArray, points: NDArray, reference: Years) -> "WetDayChange":
        """`pr` is [day, cell] in mm/day, and `months` [day]."""
        windows = windows_of(months, reference)
        today = windows.index(reference)
        days = np.zeros((len(windows), 4, pr.shape[1]))
        wet, sums = np.zeros_like(days), np.zeros((*days.shape[:2], _CLASSES, pr.shape[1]))
        for window, season in np.ndindex(days.shape[:2]):
            values = pr[within(months, windows[window]) & (season_of(months) == season)]
            days[window, season], wet[window, season] = np.isfinite(values).sum(axis=0), (values >= WET_DAY).sum(axis=0)
            sums[window, season] = _class_sums(values)
        share = (wet + _FEW_DAYS) / (days + _FEW_DAYS)
        intensity = (sums.sum(axis=2) + _FEW_DAYS * WET_DAY) / (wet + _FEW_DAYS)
        counts = wet[:, :, None] * np.diff(_EDGES)[:, None]
        own = np.log((sums + 1e-6) / (counts + 1e-6))
        seen = np.minimum(counts, counts[today])
        trust = seen**2 / (seen**2 + 1)  # a class of less than a day leans on the change of all wet days
        amounts = trust * (own - own[today]) + (1 - trust) * np.log(intensity / intensity[today])[:, :, None]
        by_term = amounts.reshape(len(windows), -1, pr.shape[1])
        return cls(Curve.with_means(windows, np.log(share / share[today])), Curve.with_means(windows, by_term), points)

    @property
    def curves(self) -> tuple[Curve, Curve]:
        return self.frequency, self.amounts

    def at(self, sites: NDArray) -> list[Curve]:
        """Both curves at [site, 3] points, by the inverse square of the distance to the nearest cells."""
        cells = nearest_cells(self.points, sites, _NEIGHBOURS)
        weights = 1 / (np.sum((self.points[cells] - sites[:, None]) ** 2, axis=2) + 1)
        weights /= weights.sum(axis=1, keepdims=True)
        return [Curve(c.knots, np.einsum("ktsn,sn->kts", c.values[..., cells], weights)) for c in self.curves]

    def offsets(self, latent: LatentDays, sites: NDArray) -> Curve:
        """What to add to z at the [site, 3] points, by `latent.level`.

        With R the ratio of the frequencies, f the observed frequency and Δ the ratio of the wet days' quantiles, the
        day that is passed with the chance p becomes z'(p) = z(p / R) sqrt(Δ(p / (f R))). This is quantile delta
        mapping (Cannon, Sobie and Murdock 2015, doi:10.1175/JCLI-D-14-00754.1) with the frequency changed too.
        """
        frequency, amounts = (curve.values for curve in self.at(sites))
        quantiles, wet_share = at_sites(latent.quantiles, latent.of_site), at_sites(latent.wet_share, latent.of_site)
        chance = (ndtr(-LEVELS)[:, None] / np.exp(frequency)[:, :, None]).clip(max=1)  # [knot, season, level, site]
        z = _interpolated(quantiles[None], np.interp(-ndtri(chance), LEVELS, np.arange(len(LEVELS))))
        # The least wet day has 1 mm in any climate, so that there the ratio is one.
        middles = np.r_[(_EDGES[1:] + _EDGES[:-1]) / 2, 1]
        ratios = np.pad(amounts.reshape(*frequency.shape[:2], _CLASSES, -1), [(0, 0), (0, 0), (0, 1), (0, 0)])
        place = np.interp(np.log(chance / (wet_share[:, None] + 1e-6)), np.log(middles), np.arange(len(middles)))
        offsets = z * np.exp(0.5 * _interpolated(ratios, place)) - quantiles
        return Curve(self.frequency.knots, offsets.reshape(len(offsets), -1, len(sites)).astype(np.float32))


def log_growth(latent: LatentDays, offsets: Curve, sites: NDArray) -> Curve:
    """By calendar month, what the offsets do to the mean precipitation of these sites."""
    quantiles, weights = latent.quantiles[..., latent.of_site[sites]], np.exp(-0.5 * LEVELS**2)
    changed = quantiles + offsets.values[..., sites].reshape(-1, *quantiles.shape)
    future, today = (weights @ np.maximum(z, 0) ** 2 + 1e-3 for z in (changed, quantiles))
    return Curve(offsets.knots, np.log(future / today)[:, SEASON_OF_MONTH].astype(np.float32))


def _class_sums(pr: NDArray) -> NDArray:
    """[day, cell] to [class, cell] sums of the wet days. A day on an edge is shared."""
    sums = np.zeros((_CLASSES, pr.shape[1]))
    for cell, values in enumerate(pr.T):
        total = np.r_[0, np.cumsum(np.sort(values[values >= WET_DAY])[::-1], dtype=float)]
        sums[:, cell] = np.diff(np.interp(_EDGES * (len(total) - 1), np.arange(len(total)), total))
    return sums


def _interpolated(table: NDArray, place: NDArray) -> NDArray:
    """Linearly along the last axis but one, at fractional indices."""
    below = np.minimum(place.astype(int), table.shape[-2] - 2)
    low, high = (np.take_along_axis(table, index, -2) for index in (below, below + 1))
    return low + (place - below) * (high - low)


@dataclass(frozen=True)
class RunChange:
    """All that a run's days need to know of its climate. The present day has none of it."""

    warming: Curve | None = None  # K, by calendar month and site
    wet_days: WetDayChange | None = None
    sharpens: bool = False  # the storms grow with the warming
    growth: Curve | None = None  # from `log_growth`, at the sampled sites
