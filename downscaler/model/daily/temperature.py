"""Daily temperature as its mean, its range and its skew, so that tasmin ≤ tas ≤ tasmax by construction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month, year_fraction
from downscaler.core.randomness import stream
from downscaler.core.variables import TASMAX, TASMIN, TEMPERATURE
from downscaler.model.daily.amounts import NEIGHBOURS
from downscaler.model.daily.months import DAYS, MonthlyWeather, at_sites, in_month, table_of
from downscaler.model.daily.observed import Columns, ObservedDays
from downscaler.model.daily.screening import spikes, uncorroborated
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.gaps import simulated_gaps
from downscaler.stats.groups import lag_correlation
from downscaler.stats.kriging import nearest_cells

_HARMONICS = np.arange(1, 4)
_SHORTEST_MONTH = 28


def _basis(fraction: NDArray) -> NDArray:
    angle = 2 * np.pi * fraction[..., None] * _HARMONICS
    return np.concatenate([np.ones_like(angle[..., :1]), np.cos(angle), np.sin(angle)], axis=-1).astype(np.float32)


@dataclass(frozen=True)
class Anomalies:
    """A daily variable, less its seasonal cycle of three harmonics."""

    values: Annotated[Array, Dims("day", "column")]
    cycle: Annotated[Array, Dims("term", "column")]
    memory: Annotated[Array, Dims("column")]  # ρ, the correlation from one day to the next
    of_site: Annotated[Array, Dims("site")]

    @classmethod
    def fit(cls, values: NDArray, months: NDArray, columns: Columns, name: str) -> "Anomalies":
        basis, known = _basis(year_fraction(months)).astype(float), np.isfinite(values)
        terms = basis.shape[1]
        gram = ((basis[:, :, None] * basis[:, None]).reshape(len(basis), -1).T @ known).T.reshape(-1, terms, terms)
        level = np.nansum(values, axis=0, dtype=float) / np.maximum(known.sum(axis=0), 1)
        # One day's worth of ridge, since a record of one season does not fix the harmonics.
        cycle = np.linalg.solve(gram + np.eye(terms), (np.nan_to_num(values - level).T @ basis)[..., None])[..., 0].T
        cycle[0] += level
        anomalies = values - (basis @ cycle).astype(np.float32)
        memory = lag_correlation(anomalies, np.arange(len(values))).clip(0, 0.9)
        if not known.all():
            spread = spread_cycle(anomalies, months).astype(np.float32)[calendar_month(months)]
            neighbours = nearest_cells(columns.points, columns.points, NEIGHBOURS)
            anomalies = spread * simulated_gaps(anomalies / spread, neighbours, stream("daily gaps", name))
        return cls(anomalies, cycle.astype(np.float32), memory, columns.of_site)

    @cached_property
    def _joins(self) -> NDArray:
        """[length - 28, 31, site]: ρ^(day + 1), less a bump that gives it a mean of zero and leaves its ends alone."""
        lengths = np.arange(_SHORTEST_MONTH, len(DAYS) + 1)
        inside = in_month(lengths)[..., None]
        decay = at_sites(self.memory, self.of_site) ** (DAYS[:, None] + 1) * inside
        bump = np.sin(np.pi * DAYS / (lengths[:, None] - 1))[..., None] ** 2 * inside
        return (decay - bump * decay.sum(axis=1, keepdims=True) / bump.sum(axis=1, keepdims=True)).astype(np.float32)

    def days(self, months: NDArray, lengths: NDArray, starts: NDArray, means: NDArray) -> NDArray:
        """[month, 31, site]: the cycle plus the anomalies from each start, moved to the [month, site] means.

        An analogue goes on from the day before it in the record, x₀. Here that day is x, the last of the month
        before. Adding (x - x₀) ρ^(day + 1) is what an AR(1) process does, so a step between months is like any other.
        """
        cycle = at_sites(self.cycle, self.of_site)
        basis = _basis((calendar_month(months)[:, None] + (np.arange(-1, len(DAYS)) + 0.5) / lengths[:, None]) / 12)
        table = table_of(self.values, starts, self.of_site)
        table += basis[:, 1:] @ cycle
        shift = means - mean_of_days(table, lengths)
        table += shift[:, None]
        before = at_sites(self.values[np.maximum(starts - 1, 0)], self.of_site) + (basis[:, :1] @ cycle)[:, 0] + shift
        last = table[np.arange(len(months)), lengths - 1]
        mismatch = np.nan_to_num(last[:-1] - before[1:]) * (np.diff(months) == 1)[:, None]
        for month, (length, of_month) in enumerate(zip(lengths[1:], mismatch, strict=True), 1):
            table[month] += self._joins[length - _SHORTEST_MONTH] * of_month
        return table


def mean_of_days(table: NDArray, lengths: NDArray) -> NDArray:
    """[month, 31, site] to [month, site]."""
    return ((in_month(lengths) / lengths[:, None]).astype(np.float32)[:, None] @ table)[:, 0]


@dataclass(frozen=True)
class TemperatureDays:
    mean: Anomalies
    root_range: Anomalies | None  # in logarithms, a join after a day of no range would give one of 50 K
    skew: Annotated[Array | None, Dims("day", "column")]  # None for one half

    @classmethod
    def fit(cls, observed: ObservedDays, columns: Columns) -> "TemperatureDays":
        assert observed.tas is not None
        months, used, root_range = observed.months, columns.used, None
        tas = observed.tas.values.take(used, axis=1)
        extent = None if observed.range is None else observed.range.take(used, axis=1)
        faulty = np.zeros(tas.shape, dtype=bool) if extent is None else spikes(np.sqrt(extent))
        if observed.tas.places.are_gauges:
            for reading in [tas] if extent is None else [tas + extent / 2, tas - extent / 2]:
                faulty |= uncorroborated(reading, months, nearest_cells(columns.points, columns.points, NEIGHBOURS))
        tas[faulty] = np.nan
        if extent is not None:
            root_range = Anomalies.fit(np.sqrt(np.where(faulty, np.nan, extent)), months, columns, "range")
        skew = None if observed.skew is None else np.nan_to_num(observed.skew.take(used, axis=1), nan=0.5)
        return cls(Anomalies.fit(tas, months, columns, "mean"), root_range, skew)

    def days(self, monthly: MonthlyWeather, lengths: NDArray, starts: NDArray) -> dict[str, NDArray]:
        """[month, 31, site] in K, by variable."""
        assert monthly.tas is not None
        tas = self.mean.days(monthly.months, lengths, starts, monthly.tas)
        if self.root_range is None or monthly.range is None:
            return {TEMPERATURE: tas}
        extent = self.root_range.days(monthly.months, lengths, starts, np.sqrt(monthly.range))
        np.square(extent, out=extent)
        extent *= (monthly.range / mean_of_days(extent, lengths))[:, None]
        below = extent * (np.float32(0.5) if self.skew is None else table_of(self.skew, starts, self.mean.of_site))
        extent -= below
        return {TEMPERATURE: tas, TASMAX: np.add(tas, extent, out=extent), TASMIN: np.subtract(tas, below, out=below)}
