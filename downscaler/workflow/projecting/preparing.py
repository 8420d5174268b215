"""Preparing each run: its features, its tie to the present day and its temperature."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years
from downscaler.core.errors import RunError
from downscaler.core.randomness import Key
from downscaler.model.change import Adjustment, fit_adjustment
from downscaler.model.members import RunMembers, Sampler
from downscaler.model.predictors.unresolved import FinePrecipitation
from downscaler.model.trained import Model
from downscaler.model.weather import RunWeather
from downscaler.stores.folder import Folder
from downscaler.stores.scenario import Layout
from downscaler.workflow.reading.gcm_runs import RunReader, spanning
from downscaler.workflow.stages.base import NUMERICS, Cached, ensure
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class Prepared:
    weather: RunWeather
    adjustment: Adjustment
    own_pr: Array  # [month, cell], the run's own
    extrapolated: Array  # [month]
    new_adjustment: Adjustment | None  # under new weather


@dataclass(frozen=True)
class Preparation(Cached[Prepared]):
    version, kind, libraries = 4, Prepared, NUMERICS

    model: Input[Model]
    run: Input[RunReader]  # keyed on the values that it reads
    observed: Input[FinePrecipitation | None]
    random_key: Key
    new_weather: bool
    scenario: str = field(compare=False)  # whose cache holds it

    @property
    def slot(self) -> str:
        return f"cache/{self.scenario}/{self.key}/prepared"

    def build(self, workplace: Workplace) -> Prepared:
        model, fields = self.model.value, self.run.value.read(workplace)
        if digest(fields) != self.run.digest:
            raise RunError(f"The files of {self.run.value.name} changed while the job was running. Run it again.")
        weather = RunWeather.fit(model, fields.predictors, fields.own_pr, fields.reference, self.observed.value)
        adjustment = fit_adjustment(model, weather, fields.own_pr, fields.reference)
        extrapolated = weather.expected(model.features).beyond(model.features.limits)
        new = fit_adjustment(model, weather, fields.own_pr, fields.reference, new=True) if self.new_weather else None
        return Prepared(weather, adjustment, fields.pr.values[:, model.cells.numbers], extrapolated, new)


@dataclass(frozen=True)
class RunSeries:
    months: NDArray  # all those that are drawn
    own_pr: NDArray  # over the basin
    extrapolated: NDArray


@dataclass(frozen=True)
class Ensemble:
    """What a scenario's members are drawn from, and where they go."""

    preparations: tuple[Preparation, ...]  # by run
    layout: Layout
    horizons: tuple[Years, ...]
    since: int  # the first year in the chance of at least one event
    temperature_digests: tuple[str | None, ...]  # by run
    folder: Folder
    workplace: Workplace

    @property
    def model(self) -> Model:
        return self.preparations[0].model.value

    @property
    def scenario(self) -> str:
        return self.preparations[0].scenario

    @property
    def seed(self) -> int:
        return int(self.preparations[0].random_key[0])

    def periods(self, run: int) -> list[Years]:
        return [self.layout.runs[run].reference, *self.horizons]

    def counted_periods(self, run: int) -> list[Years]:
        """Those, and its window at each warming level. The reference holds the place of a level that it lacks."""
        driving = self.layout.runs[run]
        return [*self.periods(run), *(window or driving.reference for window in driving.windows)]

    def years(self, run: int) -> Years:
        """Those that are drawn: the ensemble's, and any more that the extremes need."""
        return spanning(self.layout.years, *self.counted_periods(run))

    def months(self, run: int) -> NDArray:
        """Those that are drawn."""
        months = self.model.months_of(self.years(run))
        return months[self.layout.runs[run].has(months)]

    def key_of(self, run: int, draw: int) -> Key:
        return *self.preparations[run].random_key, draw

    def factors(self, run: int, draw: int) -> NDArray | None:
        """[12, site]: the member's own error of the target's correction. Stores hold it, and samplers do not."""
        return self.model.correction.draw(self.preparations[run].random_key, draw) if self.model.correction else None

    def create_arrays(self) -> None:
        for array in self.layout.arrays:
            array.create(self.folder)

    def prepare(self, run: int, _arrays: None) -> RunSeries:
        prepared, layout = ensure(self.preparations[run], self.workplace), self.layout
        months = prepared.weather.months
        over_basin = prepared.own_pr @ np.bincount(self.model.cells.of_site, layout.regions.basin)
        drawn = np.isin(months, self.months(run))
        return RunSeries(months[drawn], over_basin[drawn], prepared.extrapolated[drawn])

    def has_new_weather(self, draw: int) -> bool:
        """Draw 0 always keeps the run's own months."""
        return self.preparations[0].new_weather and draw > 0

    def samplers(self, run: int, months: NDArray) -> Callable[[int], Sampler]:
        """By draw."""
        preparation = self.preparations[run]
        prepared = ensure(preparation, self.workplace)
        own = RunMembers(self.model, prepared.weather, prepared.adjustment, months)
        process = cache(partial(prepared.weather.process, self.layout.runs[run].reference))

        @lru_cache(1)
        def of_draw(draw: int) -> Sampler:
            if not (self.has_new_weather(draw) and prepared.new_adjustment):
                return own
            scores = process().draw(preparation.random_key, draw, prepared.weather.months)
            return RunMembers(self.model, prepared.weather.with_scores(scores), prepared.new_adjustment, months)

        return of_draw
