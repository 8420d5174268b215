"""A whole job, and the checks that span its sections."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from downscaler.job.daily import Daily
from downscaler.job.events import Extremes
from downscaler.job.method import Method
from downscaler.job.periods import Periods
from downscaler.job.predictor import COARSE_PR, Predictor
from downscaler.job.section import Count, Section, Years
from downscaler.job.sources import Gcms, Reanalysis, Region, Target, Temperature

DEFAULT_HORIZONS: tuple[tuple[int, int], ...] = ((2041, 2070), (2071, 2100))


class Ensemble(Section):
    draws: Count = Field(default=30, le=100_000)
    """Members per GCM run, and in a hindcast, which has from 20 to 200."""
    seed: int = Field(default=0, ge=0, strict=True)
    """Seed of all random draws."""
    weather: Literal["run", "new"] = "run"
    """`run`: all draws follow the run's own months. `new`: all but draw 0 get [their own](methods.md#new-weather)."""
    temperature: bool = True
    """Also write each run's `tas` at the sites, where the reanalysis and all the runs have it."""
    years: Years | None = None
    """The years to write. By default from the reference to the last horizon."""


class Job(Section):
    target: Target
    temperature: Temperature | None = None
    """Makes temperature a target, which each member draws with its precipitation. `daily` implies it."""
    daily: Daily | None = None
    """`daily: {}` turns on [daily weather](daily.md)."""
    region: Region = Region()
    reanalysis: Reanalysis = Reanalysis()
    predictors: tuple[Predictor, ...] = Field(min_length=1, max_length=100)
    method: Method = Method()
    change: Literal["gcm", "predictors"] = "gcm"
    """`gcm`: the slow change is that of each run's own `pr`. `predictors`: it is what they imply."""
    mos: str | None = None
    """Model output statistics: train on the GCMs' own history, and not on the reanalysis. A model's
    name, `mean` or `bma`."""
    periods: Periods
    gcms: Gcms | None = None
    ensemble: Ensemble = Ensemble()
    extremes: Extremes = Extremes()
    output: str
    """The folder or fsspec URL for the results."""

    @field_validator("method", mode="before")
    @classmethod
    def _named(cls, method: Any) -> Any:
        return {"name": method} if isinstance(method, str) else method

    @field_validator("daily", "temperature", mode="before")
    @classmethod
    def _switched(cls, section: Any) -> Any:
        return {True: {}, False: None}[section] if isinstance(section, bool) else section

    @model_validator(mode="after")
    def _usable_predictors(self) -> Self:
        if all(predictor.static for predictor in self.predictors):
            raise ValueError("predictors: add one that changes from month to month.")
        if self.method.entry.needs_coarse_pr and not self.has_coarse_pr:
            raise ValueError(f"{self.method.name} needs the predictor `{{variable: pr}}`. Add it.")
        return self

    @model_validator(mode="after")
    def _usable_events(self) -> Self:
        for event in self.extremes.events:
            for year in (event.level.like, event.temperature and event.temperature.level.like):
                if year and year not in self.periods.fitted:
                    raise ValueError(f"{event.name}: {year} is in neither `periods.train` nor `test`. Extend them.")
        if self.extremes.needs_temperature and not (self.ensemble.temperature or self.temperature):
            raise ValueError("an event needs temperature. Remove `ensemble.temperature: false`.")
        return self

    @property
    def has_coarse_pr(self) -> bool:
        return any(predictor.label in COARSE_PR for predictor in self.predictors)

    @property
    def temperature_is_target(self) -> bool:
        """Whether each member draws its own, where there is any."""
        is_implied = self.ensemble.weather == "new" or self.extremes.needs_temperature
        return bool(self.daily or self.temperature or (is_implied and self.ensemble.temperature))

    @property
    def changing_predictors(self) -> tuple[Predictor, ...]:
        return tuple(predictor for predictor in self.predictors if not predictor.static)

    @property
    def daily_draws(self) -> int:
        return min(self.daily.draws, self.ensemble.draws) if self.daily else 0

    @property
    def horizons(self) -> tuple[tuple[int, int], ...]:
        if self.periods.horizons is not None:
            return self.periods.horizons
        first, last = self.ensemble.years or (self.periods.present[0], 2100)
        return tuple(years for years in DEFAULT_HORIZONS if first <= years[0] and years[1] <= last)

    @property
    def years(self) -> tuple[int, int]:
        """The years of the written ensemble."""
        stand_in = self.gcms.reference if self.gcms else None
        first = max(self.periods.present, stand_in or (0, 0))[0]
        return self.ensemble.years or (first, max((h[1] for h in self.horizons), default=2100))
