"""What each variable of extremes.zarr is. Its name is only a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from downscaler import job
from downscaler.core.calendars import SEASONS
from downscaler.products.extremes.years import SPI_MONTHS
from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.spi import DROUGHT

Axis = Literal["month", "season", "percentile_event", "spi_months", "return_period", "todays_return_period"]
SEASON_NAMES = ("Year", *SEASONS)


@dataclass(frozen=True)
class Quantity:
    name: str
    long_name: str
    units: str
    dim: Axis | None = None  # its own
    # For its interval:
    months: int = 12  # how many months' weather decide it
    in_a_row: int = 1  # years
    averages: tuple[int, ...] = ()  # along its axis, where it is a year's average over running totals: their months
    is_absolute: bool = True  # it is in millimetres or rests on them, and not on today's percentiles

    @property
    def attrs(self) -> dict[str, str]:
        return {"long_name": self.long_name, "units": self.units}

    def variant(self, suffix: str, words: str) -> "Quantity":
        """A companion in the same units, such as its error or its value in each model."""
        return replace(self, name=f"{self.name}_{suffix}", long_name=f"{self.long_name}, {words}")

    @property
    def bounds(self) -> tuple["Quantity", "Quantity"]:
        return self.variant("lower", "lower end of the 90% interval"), self.variant(
            "upper", "upper end of the 90% interval"
        )


@dataclass(frozen=True)
class YearlyExtreme:
    """A series with one value a year, to which a distribution is fitted."""

    level: Quantity
    future_period: Quantity
    distribution: type[Gev | GeneralisedNormal]
    sign: Literal[1, -1]  # -1 for a lower tail, which is fitted as the upper tail of the negated values


MEAN_PRECIPITATION = Quantity("pr_mean", "mean precipitation", "mm day-1", "month", months=1)
SEASON_TOTAL = Quantity("pr_season", "total precipitation", "mm", "season")  # counted only to give its change
MONTHLY_CHANGE = Quantity("pr_change", "change in mean precipitation from the reference period", "percent", "month")
SEASONAL_CHANGE = replace(MONTHLY_CHANGE, name="pr_season_change", dim="season")
SHARE_OF_MONTHS = Quantity(
    "share_of_months",
    "share of all months that pass today's percentile",
    "1",
    "percentile_event",
    averages=(1,),
    is_absolute=False,
)
DROUGHT_PROBABILITY = Quantity(
    "drought_probability",
    f"share of months with SPI below {DROUGHT:g}",
    "1",
    "spi_months",
    averages=SPI_MONTHS,
    is_absolute=False,
)
DROUGHT_DURATION = Quantity("drought_duration", "mean length of a drought, in months", "1", "spi_months")
DROUGHT_SEVERITY = Quantity("drought_severity", "mean sum of -SPI over a drought", "1", "spi_months")
# These two are counted only to give the duration and the severity.
DROUGHT_ONSETS = Quantity("drought_onsets", "share of months in which a drought begins", "1", "spi_months")
DROUGHT_DEFICIT = Quantity("drought_deficit", "mean of -SPI, taken as zero outside droughts", "1", "spi_months")

WETTEST_MONTH = YearlyExtreme(
    Quantity("return_level", "return level of the wettest month of the year", "mm day-1", "return_period", months=1),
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
        words, is_absolute = f"yearly probability: {_in_words(event)}", event.level.percentile is None
        return Quantity(
            f"p_{event.name}", words, "1", months=len(event.months), in_a_row=event.years, is_absolute=is_absolute
        )
    side = "above" if event.above else "below"
    words = f"probability of a month {side} today's percentile {100 * event.level:g}"
    return Quantity(f"p_{event.name}", words, "1", "month", months=1, is_absolute=False)


def at_least_one(event: job.Event, since: int) -> Quantity:
    words = f"chance of at least one from {since} to that year: {_in_words(event)}"
    return replace(probability_of(event), name=f"cumulative_p_{event.name}", long_name=words)


def temperature_threshold_of(event: job.Event) -> Quantity:
    return Quantity(f"tas_threshold_{event.name}", f"threshold of the mean temperature in {event.name}", "K")


def threshold_of(event: job.PercentileEvent | job.Event) -> Quantity:
    if isinstance(event, job.Event):
        return Quantity(f"threshold_{event.name}", f"threshold of {event.name}", "mm")
    return Quantity(f"threshold_{event.name}", f"today's percentile {100 * event.level:g}", "mm day-1", "month")


def event_probabilities(events: Sequence[job.Event]) -> list[Quantity]:
    """Of the built-in events, then of the job's own."""
    return [probability_of(event) for event in job.PERCENTILE_EVENTS] + [probability_of(event) for event in events]


def _in_words(event: job.Event) -> str:
    words = f"total of months {event.months[0]}-{event.months[-1]} {'above' if event.above else 'below'} {event.level}"
    if warmth := event.temperature:
        words += f", and their mean temperature {'above' if warmth.above else 'below'} {warmth.level}"
    if event.years > 1:
        words += f" in {event.years} years in a row"
    if event.area:
        words += f", in regions over at least {event.area:.0%} of the area"
    return words
