"""What each variable of extremes.zarr is. Its name is only a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from downscaler import job
from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.spi import DROUGHT


@dataclass(frozen=True)
class Quantity:
    name: str
    long_name: str
    units: str
    dim: Literal["month", "spi_months", "return_period", "todays_return_period"] | None = None  # its own axis

    @property
    def attrs(self) -> dict[str, str]:
        return {"long_name": self.long_name, "units": self.units}

    def variant(self, suffix: str, words: str) -> "Quantity":
        """A companion in the same units, such as its error or its value in each model."""
        return replace(self, name=f"{self.name}_{suffix}", long_name=f"{self.long_name}, {words}")


@dataclass(frozen=True)
class YearlyExtreme:
    """A series with one value a year, to which a distribution is fitted."""

    level: Quantity
    future_period: Quantity
    distribution: type[Gev | GeneralisedNormal]
    sign: Literal[1, -1]  # -1 for a lower tail, which is fitted as the upper tail of the negated values


MEAN_PRECIPITATION = Quantity("pr_mean", "mean precipitation", "mm day-1", "month")

DROUGHT_PROBABILITY = Quantity("drought_probability", f"share of months with SPI below {DROUGHT:g}", "1", "spi_months")
DROUGHT_DURATION = Quantity("drought_duration", "mean length of a drought, in months", "1", "spi_months")
DROUGHT_SEVERITY = Quantity("drought_severity", "mean sum of -SPI over a drought", "1", "spi_months")
# These two are counted only to give the duration and the severity.
DROUGHT_ONSETS = Quantity("drought_onsets", "share of months in which a drought begins", "1", "spi_months")
DROUGHT_DEFICIT = Quantity("drought_deficit", "mean of -SPI, taken as zero outside droughts", "1", "spi_months")

WETTEST_MONTH = YearlyExtreme(
    Quantity("return_level", "return level of the wettest month of the year", "mm day-1", "return_period"),
    Quantity(
        "future_return_period", "return period of today's wettest-month level", "common_year", "todays_return_period"
    ),
    Gev,
    sign=1,
)
DRY_WATER_YEAR = YearlyExtreme(
    Quantity("dry_return_level", "return level of the lowest water-year total", "mm", "return_period"),
    Quantity(
        "dry_future_return_period",
        "return period of today's dry water-year level",
        "common_year",
        "todays_return_period",
    ),
    GeneralisedNormal,
    sign=-1,
)
YEARLY_EXTREMES = (WETTEST_MONTH, DRY_WATER_YEAR)


def probability_of(event: job.PercentileEvent | job.Event) -> Quantity:
    if isinstance(event, job.Event):
        return Quantity(f"p_{event.name}", f"yearly probability: {_in_words(event)}", "1")
    side = "above" if event.above else "below"
    words = f"probability of a month {side} today's percentile {100 * event.level:g}"
    return Quantity(f"p_{event.name}", words, "1", "month")


def threshold_of(event: job.PercentileEvent | job.Event) -> Quantity:
    if isinstance(event, job.Event):
        return Quantity(f"threshold_{event.name}", f"threshold of {event.name}", "mm")
    return Quantity(f"threshold_{event.name}", f"today's percentile {100 * event.level:g}", "mm day-1", "month")


def event_probabilities(events: Sequence[job.Event]) -> list[Quantity]:
    """Of the built-in events, then of the job's own."""
    return [probability_of(event) for event in job.PERCENTILE_EVENTS] + [probability_of(event) for event in events]


def _in_words(event: job.Event) -> str:
    side = "above" if event.above else "below"
    level = f"{event.level.mm:g} mm" if event.level.percentile is None else f"percentile {event.level.percentile:g}"
    words = f"total of months {event.months[0]}-{event.months[-1]} {side} {level}"
    if event.years > 1:
        words += f" in {event.years} years in a row"
    if event.area:
        words += f", in regions over at least {event.area:.0%} of the area"
    return words
