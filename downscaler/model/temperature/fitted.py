"""Temperature as a target: what precipitation explains, and the rest downscaled by the job's method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, on_time_axis, within, year_of
from downscaler.core.randomness import Key, stream
from downscaler.core.tasks import Tasks
from downscaler.grids.cells import Cells
from downscaler.inputs.target import Record
from downscaler.model.cell_means import support_of
from downscaler.model.methods.base import HeldOut, Regression, Training
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.climate import FeatureClimate
from downscaler.model.predictors.features import COARSE_TARGET, Features, Group
from downscaler.model.residuals import CorrelatedNoise
from downscaler.model.temperature.coupling import Wetness, coupled, fit_slopes
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import area_mean, monthly_anomalies, monthly_mean
from downscaler.stats.linear import leading_patterns
from downscaler.stats.slow import slow_part
from downscaler.stats.warp import Warp

# The methods take positive amounts. About a level that is far above the weather, their ratios are differences.
_LEVEL, _UNWARPED = 100.0, Warp(power=1.0, offset=1.0)
_MOST_SCORES = 100
_LEAST_YEARS = 5  # of the reference period, for the normal to be taken in it


@dataclass(frozen=True)
class CoarseWeather:
    """What precipitation leaves of a field's anomalies, w, as means over the cells and in units of `size`."""

    size: float
    spread: Annotated[Array, Dims("calendar_month", "cell")]
    patterns: Annotated[Array, Dims("score", "cell")]  # its EOFs, scaled so that the scores' variances sum to one
    to_sites: Annotated[Array, Dims("score", "site")]
    climate: FeatureClimate  # of the scores

    @classmethod
    def fit(cls, coarse: NDArray, months: NDArray, size: float, cells: Cells) -> "CoarseWeather":
        patterns, spread = leading_patterns(coarse.astype(float), _MOST_SCORES)
        scale = np.linalg.norm(spread)
        climate = FeatureClimate.fit(coarse @ patterns.T / scale, months)
        return cls(size, spread_cycle(coarse, months), scale * patterns, cells.to_sites(scale * patterns), climate)

    def simulate(self, months: NDArray, key: Key) -> NDArray:
        """[month, cell]."""
        return self.climate.simulate(months, stream(*key, "weather")) @ self.patterns

    def features(self, coarse: NDArray, months: NDArray) -> Features:
        count, level = len(self.patterns), np.full((12, self.to_sites.shape[1]), _LEVEL, dtype=np.float32)
        group = Group(COARSE_TARGET, 0, count, np.zeros((12, count)), self.to_sites, level)
        scores = coarse @ self.patterns.T / (self.patterns**2).sum(axis=1)
        return Features(months, scores, (group,), coarse=_LEVEL + coarse.astype(float))


@dataclass(frozen=True)
class Field:
    """x = normal[m] + Σ β[m] d + size (method(w̄) + noise), where d are the drivers and w̄ is the coarse weather."""

    normal: Annotated[Array, Dims("calendar_month", "site")]
    slopes: Annotated[Array, Dims("driver", "calendar_month", "site")]  # β
    weather: CoarseWeather
    method: Regression
    noise: CorrelatedNoise

    def anomalies(self, drivers: Sequence[NDArray], coarse: NDArray, months: NDArray, key: Key) -> NDArray:
        """[month, site] float32: x less the normal."""
        values = self.noise.draw(months, key)
        values += self.method.predict(self.weather.features(coarse, months)) - np.float32(_LEVEL)
        values *= np.float32(self.weather.size)
        values += coupled(self.slopes, drivers, months)
        return values


@dataclass(frozen=True)
class TemperatureModel:
    """The mean's drivers are the wetness of the site and of its region. The range also follows the mean's anomaly."""

    years: tuple[int, int]  # of the normals: the reference period, as far as the record covers it
    wetness: Wetness
    mean: Field  # K
    root_range: Field | None  # in logarithms, a few months of hardly any range would make others absurdly wide

    @classmethod
    def fit(
        cls,
        observed: SiteTemperature,
        record: Record,
        cells: Cells,
        *,
        static: dict[str, NDArray],
        reference: Years,
        options: job.Method,
        tasks: Tasks,
    ) -> Delayed:
        months, wetness = observed.months, Wetness.fit(record.values, record.months)
        present = within(months, reference)
        if len(np.unique(year_of(months[present]))) < _LEAST_YEARS:
            present[:] = True
        local = wetness.of(on_time_axis(record.values, record.months, months), months)
        drivers = [local, cells.to_sites(cells.means(local))]
        fields: list[Delayed | None] = [None, None]
        series = [observed.values] if observed.range is None else [observed.values, np.sqrt(observed.range)]
        for number, values in enumerate(series):
            # The record's own warming is no weather.
            trend = slow_part(area_mean(values, cells.sites.area)[:, None], months)
            anomalies = monthly_anomalies(values - trend, months).astype(np.float32)
            slopes = fit_slopes(anomalies, drivers, months)
            left = monthly_anomalies(anomalies - coupled(slopes, drivers, months), months)
            size = float(left.std()) + 1e-6
            left /= size
            weather = CoarseWeather.fit(cells.means(left), months, size, cells)
            support = support_of(cells.grid, cells.numbers, None, cells.sites)
            features = weather.features(cells.means(left), months)
            data = Training(_LEVEL + left, features, cells.sites, static, _UNWARPED, support)
            fitted = method_named(options.name).fit(data, options, tasks)
            normal = np.nan_to_num(monthly_mean(values[present], months[present])).astype(np.float32)
            fields[number] = tasks(_field, tasks.shared([normal, slopes, weather]), fitted, tasks.shared(data))
            drivers = [*drivers, anomalies]
        years = int(year_of(months[present][0])), int(year_of(months[present][-1]))
        return tasks(cls, years, tasks.shared(wetness), *fields)


def _field(known: tuple[NDArray, NDArray, CoarseWeather], fitted: tuple[Regression, HeldOut], data: Training) -> Field:
    """The noise covers all of the held-out errors, so the method's posterior is not drawn from."""
    method, unseen = fitted
    errors = np.subtract(data.latent, unseen.mean, dtype=np.float32)
    return Field(*known, method, CorrelatedNoise.fit(errors, data.months, data.sites, 0.0))
