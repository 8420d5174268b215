"""A run's temperature at the sites, and each member's own."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.bands import stretches_of
from downscaler.core.calendars import Years, calendar_month, on_time_axis, within
from downscaler.core.randomness import Key
from downscaler.grids.regrid import CoarseField
from downscaler.model.curves import Curve, windows_of
from downscaler.model.members import Sampler
from downscaler.model.new_weather import WeatherProcess
from downscaler.model.temperature.coupling import Wetness, coupled, fit_slopes
from downscaler.model.temperature.fitted import Field
from downscaler.model.trained import Model
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import monthly_mean


def run_temperature(model: Model, normal: NDArray, tas: CoarseField, reference: Years, months: NDArray) -> NDArray:
    """[month, site], where temperature is no target: the observed normal plus the run's departure from its own."""
    values, present = tas.values[:, model.cells.numbers], within(tas.months, reference)
    own = monthly_mean(values[present], tas.months[present])
    departure = on_time_axis(values, tas.months, months) - own[calendar_month(months)]
    return (normal[calendar_month(months)] + departure @ model.cells.interpolation.T).astype(np.float32)


def change_at_sites(model: Model, field: CoarseField, reference: Years) -> Curve:
    """A run's slow change by calendar month, as a difference."""
    curve = Curve.of_change(field.values[:, model.cells.numbers], field.months, reference)
    return Curve(curve.knots, np.array([model.cells.to_sites(at_knot) for at_knot in curve.values]))


@dataclass(frozen=True)
class RunField:
    change: Curve  # at the sites: of the mean in K, or of the logarithm of the range
    weather: Array  # [month, cell], for `Field.anomalies`


@dataclass(frozen=True)
class RunTemperature:
    months: Array
    wetter: Curve  # the members' mean wetness. It is climate, and must not cool them as a wet month does.
    mean: RunField
    root_range: RunField | None  # None where the run has no tasmax and tasmin

    @classmethod
    def fit(
        cls, model: Model, pr: CoarseField, tas: CoarseField, extent: CoarseField | None, reference: Years, of: Sampler
    ) -> "RunTemperature":
        """The run's weather loses what its own precipitation explains, and gets the observed spread.

        Each member then adds what its own precipitation explains in the record. So members are as cold when wet as
        the sites are, whatever the run does. `of` draws the run's precipitation, in months that all fields have.
        """
        fitted, cells, months = model.temperature, model.cells.numbers, of.months
        assert fitted is not None
        present = within(months, reference)

        def anomalies(values: NDArray) -> NDArray:
            values = values - Curve.of_change(values, months, reference).in_months(months)
            return values - monthly_mean(values[present], months[present])[calendar_month(months)]

        def run_field(field: CoarseField, observed: Field, drivers: list[NDArray]) -> tuple[RunField, NDArray]:
            field = field.at(months)
            own = anomalies(field.values[:, cells])
            left = own - coupled(fit_slopes(own, drivers, months), drivers, months)
            gain = observed.weather.spread / spread_cycle(left[present], months[present])
            change = change_at_sites(model, field, reference)
            if reference == model.reference:  # the normals may be those of a part of it
                change.values[:] -= change.in_years(np.arange(fitted.years[0], fitted.years[1] + 1)).mean(axis=(0, 1))
            return RunField(change, (left * gain[calendar_month(months)]).astype(np.float32)), own

        own_pr = pr.at(months).values[:, cells]
        wetness = anomalies(Wetness.fit(own_pr[present], months[present]).of(own_pr, months))
        mean, warmth = run_field(tas, fitted.mean, [wetness])
        root_range = None
        if extent and fitted.root_range:
            logarithm = CoarseField(extent.months, np.log(extent.values), extent.credits)
            root_range, _ = run_field(logarithm, fitted.root_range, [wetness, warmth])
        return cls(months, _mean_wetness(fitted.wetness, of, reference), mean, root_range)

    def with_new_weather(self, reference: Years, run: Key, draw: int) -> "RunTemperature":
        def renewed(field: RunField) -> RunField:
            process = WeatherProcess.fit(field.weather, self.months, reference)
            return replace(field, weather=process.draw(run, draw, self.months))

        return replace(self, mean=renewed(self.mean), root_range=renewed(self.root_range) if self.root_range else None)


def _mean_wetness(wetness: Wetness, sampler: Sampler, reference: Years) -> Curve:
    """From one pilot member."""
    months, sites = sampler.months, wetness.normal.shape[1]
    windows = windows_of(months, reference)
    of_month = np.array([within(months, w) & (calendar_month(months) == np.arange(12)[:, None]) for w in windows])
    weights = (of_month / np.maximum(of_month.sum(axis=2, keepdims=True), 1)).astype(np.float32)
    means = np.zeros((len(windows), 12, sites), dtype=np.float32)
    for rows in stretches_of(months, sites):
        means += weights[..., rows] @ wetness.of(sampler.draw(("wetness",), rows), months[rows])
    return Curve.with_means(windows, means)


class TemperatureSampler:
    """Of a run's members, or of the present day's, given their precipitation."""

    def __init__(self, model: Model, months: NDArray, run: RunTemperature | None = None) -> None:
        """`months` are all that will be asked for, and the run's if there is one."""
        assert model.temperature is not None
        self.fitted, self.cells, self.months, self.run = model.temperature, model.cells, months, run
        self._fields = [(self.fitted.mean, run.mean if run else None)]
        if self.fitted.root_range:
            self._fields.append((self.fitted.root_range, run.root_range if run else None))
        self._simulated = lru_cache(2)(lambda number, key: self._fields[number][0].weather.simulate(months, key))

    def draw(self, key: Key, months: NDArray, pr: NDArray) -> tuple[NDArray, NDArray | None]:
        """The mean and the range in K, as `pr` is: [month, site]. A month does not depend on the others."""
        local = self.fitted.wetness.of(pr, months)
        if self.run:
            local -= self.run.wetter.in_months(months)
        drivers, drawn = [local, self.cells.to_sites(self.cells.means(local))], []
        for number, (field, of_run) in enumerate(self._fields):
            own_key = (*key, "temperature", number)
            coarse = of_run.weather if of_run else self._simulated(number, own_key)
            drivers.append(field.anomalies(drivers, coarse[np.searchsorted(self.months, months)], months, own_key))
            values = drivers[-1] + field.normal[calendar_month(months)]
            change = of_run.change.in_months(months) if of_run else np.float32(0)
            drawn.append(values + change if field is self.fitted.mean else values**2 * np.exp(change))
        return drawn[0], drawn[1] if len(drawn) > 1 else None
