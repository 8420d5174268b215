"""The `daily` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from downscaler.job.events import EventName, Level, require_distinct
from downscaler.job.section import Count, Names, Section
from downscaler.job.sources import PrecipitationSource

LONGEST_EVENT = 30  # days


class DayLevel(Level):
    mm: float | None = Field(default=None, ge=0)
    """An amount: the total over the event's days."""
    percentile: float | None = Field(default=None, ge=0.5, le=99.5)
    """A percentile of the year's most extreme such total in the present day, at each place."""


class DayEvent(Section):
    name: EventName
    """Letters, digits and underscores. Its yearly probability is stored as `p_<name>`."""
    days: Count = Field(default=1, le=LONGEST_EVENT)
    """The total is over this many days in a row."""
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(default=(), max_length=12)
    """The last of those days lies in one of these calendar months. By default in any."""
    above: DayLevel | None = None
    """At least once in a calendar year, the total is above this."""
    below: DayLevel | None = None
    """At least once in a calendar year, the total is below this."""

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        return self._require_either("above", "below")

    @property
    def level(self) -> Level:
        return self.above or self.below or Level()


class Daily(PrecipitationSource):
    paths: Names = ()
    """Daily or finer precipitation, and temperature if there is any. By default the target's own files. The record
    may be shorter than the target's, or on a coarser grid."""
    units: str | None = None
    """Of the precipitation in `paths`. Needed only where the file does not say; overrides the file."""
    draws: Count = 2
    """How many of each run's members `run` writes as days, and at most `ensemble.draws`."""
    change: Literal["gcm", "warming", "none"] | None = None
    """How storms change within a month's total. `gcm`: as each run's own days do. `warming`: the wettest day grows
    by 6% per kelvin. `none`: not at all. By default `gcm` if every run has daily `pr`, and otherwise `warming`."""
    events: tuple[DayEvent, ...] = Field(default=(), max_length=20)
    """Events over days."""

    _distinct = field_validator("events")(require_distinct)
