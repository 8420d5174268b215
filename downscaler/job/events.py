"""The `extremes` section: the built-in events and the job's own."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from downscaler.core.calendars import calendar_month
from downscaler.job.section import Count, Section, Year


@dataclass(frozen=True)
class PercentileEvent:
    """A month above or below a quantile of its calendar month in the present day."""

    name: str
    level: float  # of the quantile, from 0 to 1
    above: bool


PERCENTILE_EVENTS = (
    PercentileEvent("wet90", 0.9, above=True),
    PercentileEvent("wet95", 0.95, above=True),
    PercentileEvent("wet99", 0.99, above=True),
    PercentileEvent("dry10", 0.1, above=False),
    PercentileEvent("dry05", 0.05, above=False),
)
_SUFFIXES = ("_error", "_min", "_max", "_by_model", "_lower", "_upper")


def _usable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError("an event's name holds only letters, digits and underscores.")
    if any(name == event.name for event in PERCENTILE_EVENTS) or name.endswith(_SUFFIXES):
        raise ValueError(f"the name '{name}' would clash with a built-in one. Change it.")
    return name


EventName = Annotated[str, AfterValidator(_usable)]


def require_distinct(events: tuple[Any, ...]) -> tuple[Any, ...]:
    if len({event.name.lower() for event in events}) < len(events):
        raise ValueError("two events share a name. Rename one.")
    return events


class Level(Section):
    mm: float | None = Field(default=None, ge=0)
    """An amount: the total over the event's months."""
    percentile: float | None = Field(default=None, ge=0.5, le=99.5)
    """A percentile of that total in the present day, at each place."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        return self._require_either("mm", "percentile")


class EventLevel(Level):
    mm_by_region: dict[Annotated[str, BeforeValidator(str)], Annotated[float, Field(ge=0)]] | None = Field(
        default=None, min_length=1
    )
    """An amount for each of some regions, by name. The others, and the sites, get no probability."""
    like: Year | None = None
    """The total that was observed in this fitted year, at each place."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        return _require_one(self)

    @property
    def is_amount(self) -> bool:
        """Whether it is stated in millimetres, and not taken from the record."""
        return self.percentile is None and self.like is None

    def __str__(self) -> str:
        return "each region's amount" if self.mm_by_region else _in_words(self, "mm", self.mm)


class TemperatureLevel(Section):
    celsius: float | None = Field(default=None, ge=-90, le=60)
    """The mean over the event's months, in °C."""
    percentile: float | None = Field(default=None, ge=0.5, le=99.5)
    """A percentile of that mean in the observed reference period, at each place."""
    like: Year | None = None
    """The mean that was observed in this fitted year, at each place."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        return _require_one(self)

    def __str__(self) -> str:
        return _in_words(self, "°C", self.celsius)


def _require_one(level: Any) -> Any:
    if sum(value is not None for _, value in level) != 1:
        raise ValueError(f"give one of {', '.join(f'`{name}`' for name, _ in level)}.")
    return level


def _in_words(level: EventLevel | TemperatureLevel, units: str, amount: float | None) -> str:
    if level.like is not None:
        return f"that of {level.like}"
    return f"{amount:g} {units}" if level.percentile is None else f"percentile {level.percentile:g}"


class Warmth(Section):
    above: TemperatureLevel | None = None
    """The mean temperature is above this."""
    below: TemperatureLevel | None = None
    """The mean temperature is below this."""

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        return self._require_either("above", "below")

    @property
    def level(self) -> TemperatureLevel:
        return self.above or self.below or TemperatureLevel()


class Event(Section):
    name: EventName
    """Letters, digits and underscores. Its probability is stored as `p_<name>`."""
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(min_length=1, max_length=12)
    """Consecutive calendar months, such as `[12, 1, 2]`. The event counts in the year it ends."""
    above: EventLevel | None = None
    """The total is above this."""
    below: EventLevel | None = None
    """The total is below this."""
    temperature: Warmth | None = None
    """The same months are also this warm or cold. It makes temperature a target."""
    years: Count = Field(default=1, le=5)
    """It happens in this many years in a row."""
    area: float | None = Field(default=None, gt=0, le=1)
    """For regions: it happens over this share of the area at once, not in the area's mean."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._require_either("above", "below")
        if any(calendar_month(later - earlier) != 1 for earlier, later in pairwise(self.months)):
            raise ValueError("list every month in order, such as [6, 7, 8, 9].")
        if self.area and self.level.mm_by_region:
            raise ValueError("`area` counts sites, which `mm_by_region` gives no threshold. Remove one of them.")
        return self

    @property
    def level(self) -> EventLevel:
        return self.above or self.below or EventLevel()


class Extremes(Section):
    events: tuple[Event, ...] = Field(default=(), max_length=50)
    """Events besides the built-in percentile ones."""
    water_year_start: int = Field(default=10, ge=1, le=12)
    """The first month of the water year."""

    _distinct = field_validator("events")(require_distinct)

    @property
    def needs_temperature(self) -> bool:
        return any(event.temperature for event in self.events)
