"""The features' present-day climate, as a seasonal process that can be drawn from and mapped onto.

By calendar month, a feature is mean + spread * h(u), with u standard normal, correlated between
features and from month to month. h(u) = u + κ sqrt(1 + u²), centred and scaled, gives the skew.
It is smooth and linear in both tails, so it caps nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.stats.cycles import season_windows, spread_cycle, trusted_monthly_means
from downscaler.stats.groups import lag_correlation, monthly_mean
from downscaler.stats.linear import compact_root, matrix_power, with_memory
from downscaler.stats.slow import slow_part

# Mean, variance and third moment of sqrt(1 + u²), and 3 E[u² (sqrt(1 + u²) - mean)].
_MEAN, _VARIANCE, _THIRD, _CROSS = 1.35453, 0.16525, 0.11723, 1.69467
_LARGEST_KAPPA = 0.7
_UNRESOLVED = 0.02  # share of the observed variance added to a GCM's; bounds the gain at about 7


def _skewed(normal: NDArray, kappa: NDArray) -> NDArray:
    return (normal + kappa * (np.sqrt(1 + normal**2) - _MEAN)) / np.sqrt(1 + kappa**2 * _VARIANCE)


def _unskewed(values: NDArray, kappa: NDArray) -> NDArray:
    raw = values * np.sqrt(1 + kappa**2 * _VARIANCE) + kappa * _MEAN
    return (raw - kappa * np.sqrt(raw**2 + 1 - kappa**2)) / (1 - kappa**2)


@dataclass(frozen=True)
class Margins:
    mean: Annotated[Array, Dims("calendar_month", "feature")]
    spread: Annotated[Array, Dims("calendar_month", "feature")]
    kappa: Annotated[Array, Dims("calendar_month", "feature")]

    @classmethod
    def fit(cls, values: NDArray, months: NDArray, mean: NDArray) -> "Margins":
        anomalies = values - mean[calendar_month(months)]
        spread = spread_cycle(anomalies, months)
        # Skew is noisier than spread, so it pools more months and is shrunk towards none.
        weights = season_windows(months)[:, calendar_month(months)] ** 0.25
        total = weights.sum(axis=1, keepdims=True)
        skewness = weights @ (anomalies / spread[calendar_month(months)]) ** 3 / (total + 30)
        grid = np.linspace(-_LARGEST_KAPPA, _LARGEST_KAPPA, 57)
        skewness_of_grid = (grid * _CROSS + grid**3 * _THIRD) / (1 + grid**2 * _VARIANCE) ** 1.5
        return cls(mean, spread, np.interp(skewness, skewness_of_grid, grid))

    def to_normal(self, values: NDArray, months: NDArray) -> NDArray:
        month = calendar_month(months)
        return _unskewed((values - self.mean[month]) / self.spread[month], self.kappa[month])

    def from_normal(self, normal: NDArray, months: NDArray) -> NDArray:
        month = calendar_month(months)
        return self.mean[month] + self.spread[month] * _skewed(normal, self.kappa[month])


@dataclass(frozen=True)
class FeatureClimate:
    margins: Margins
    correlation: Annotated[Array, Dims("calendar_month", "feature", "other_feature")]
    autocorrelation: Annotated[Array, Dims("feature")]  # at a lag of one month

    @classmethod
    def fit(cls, values: NDArray, months: NDArray) -> "FeatureClimate":
        margins = Margins.fit(values, months, trusted_monthly_means(values, months))
        normal = margins.to_normal(values, months)
        covariance = _covariance(normal, months)
        size = np.sqrt(np.einsum("mii->mi", covariance)) + 1e-12
        autocorrelation = lag_correlation(normal, months).clip(0, 0.95)
        return cls(margins, covariance / size[:, :, None] / size[:, None, :], autocorrelation)

    @cached_property
    def _root(self) -> NDArray:
        return matrix_power(self.correlation, 0.5)

    def simulate(self, months: NDArray, rng: np.random.Generator, sign: int = 1) -> NDArray:
        """A `sign` of -1 gives the mirror image of the same stream's weather."""
        white = sign * rng.standard_normal((len(months), len(self.autocorrelation)))
        return self.margins.from_normal(mixed(with_memory(white, self.autocorrelation), self._root, months), months)

    def harmonise(self, scores: NDArray, months: NDArray, reference: Years, count: int) -> "Harmonised":
        """Give a GCM's weather the observed joint distribution. Only the first `count` columns are returned.

        A GCM is smoother than the reanalysis, so mapping each score alone would leave them
        correlated and the basin's spread wrong. The covariance is therefore matched first, by the
        linear map that moves the scores least. What the GCM cannot resolve is left to be drawn.
        """
        present = within(months, reference)
        slow = slow_change(scores, months, reference)
        spread = self.margins.spread
        wanted = self.correlation * spread[:, :, None] * spread[:, None, :]
        own = _covariance(scores - slow, months) + _UNRESOLVED * wanted
        root, inverse_root = matrix_power(own, 0.5), matrix_power(own, -0.5)
        transport = (inverse_root @ matrix_power(root @ wanted @ root, 0.5) @ inverse_root)[..., :count]
        weather = mixed(scores - slow, transport, months)
        unresolved = compact_root(matrix_power(_UNRESOLVED * wanted, 0.5) @ transport)

        own_margins = Margins.fit(weather[present], months[present], monthly_mean(weather[present], months[present]))
        own_margins = replace(own_margins, spread=np.hypot(own_margins.spread, np.linalg.norm(unresolved, axis=1)))
        observed = Margins(*(part[:, :count] for part in (self.margins.mean, spread, self.margins.kappa)))
        return Harmonised(weather, unresolved, own_margins, observed, slow[:, :count])


@dataclass(frozen=True)
class Harmonised:
    """A run's features: the observed margins of (weather + e unresolved[m]), plus its slow change untouched."""

    weather: Array  # [month, feature]
    unresolved: Array  # [12, feature, feature]
    own: Margins
    observed: Margins
    slow: Array  # [month, feature]

    def given(self, white: NDArray, months: NDArray) -> NDArray:
        """`white` is e, [month, feature]."""
        normal = self.own.to_normal(self.weather + mixed(white, self.unresolved, months), months)
        return self.observed.from_normal(normal, months) + self.slow


def slow_change(scores: NDArray, months: NDArray, reference: Years) -> NDArray:
    """The slow part of [month, feature] scores, from its mean in the reference period."""
    slow, present = slow_part(scores, months), within(months, reference)
    return slow - monthly_mean(slow[present], months[present])[calendar_month(months)]


def _covariance(anomalies: NDArray, months: NDArray) -> NDArray:
    weights = season_windows(months)[:, calendar_month(months)] + 1e-3
    return np.stack([(anomalies.T * row) @ anomalies / row.sum() for row in weights])


def mixed(values: NDArray, matrices: NDArray, months: NDArray) -> NDArray:
    """Each row times the matrix of its calendar month."""
    products, calendar = np.empty((len(values), matrices.shape[-1]), values.dtype), calendar_month(months)
    for month, matrix in enumerate(matrices):
        products[calendar == month] = values[calendar == month] @ matrix
    return products
