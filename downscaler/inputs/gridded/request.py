"""What is wanted of a set of files."""

from dataclasses import dataclass

from downscaler import job
from downscaler.core.calendars import Years
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.variables import VARIABLES, Variable, names_of
from downscaler.inputs.periods import DAY, MONTH, NotDailyError, Period

_LONGEST_HOURS = 3.01 / 24  # days; longer steps pass by the day's extremes


class AbsentError(InputError):
    """None of the files holds the variable."""


@dataclass(frozen=True)
class Request:
    variable: str
    level: float | None = None  # hPa
    box: Extent | None = None
    years: Years | None = None
    units: str | None = None  # overrides the file's
    name: str | None = None  # the variable's name in the file, if it is not a usual one
    step_days: float | None = None  # found by `read_field` for files of one day or hour each
    period: Period = MONTH
    hours_of: str | None = None  # the variable whose hours give this one's daily extreme

    @classmethod
    def of(
        cls, source: job.Source, variable: str, box: Extent | None, years: Years | None, period: Period
    ) -> "Request":
        return cls(variable, box=box, years=years, units=source.units, name=source.name, period=period)

    def name_among(self, held: dict[str, str]) -> str | None:
        """`held` has the variables' standard names. Of `tp` and a mean rate, which are the same, the first serves."""
        wanted = {self.name.lower()} if self.name else names_of(self.hours_of or self.variable)
        matches = [name for name in held if name.lower() in wanted]
        if not self.name:
            matches += [name for name in held if held[name] == (self.definition.standard_name or None)]
        return next(iter(matches), None)

    def require_steps(self, step_days: float, where: str) -> None:
        if self.hours_of and step_days > _LONGEST_HOURS:
            raise AbsentError(f"{where}: steps of over three hours do not give {self}.")
        if self.period == DAY and step_days > 1.01:
            raise NotDailyError(f"{where}: its steps are {step_days:.0f} days long. Supply daily or finer values.")

    def needs_days(self, step_days: float) -> bool:
        """Whether the months are means of daily extremes that have yet to be found."""
        return self.period == MONTH and self.definition.of_day != "mean" and step_days < 0.99

    @property
    def definition(self) -> Variable:
        return VARIABLES[self.variable]

    @property
    def is_static(self) -> bool:
        return self.definition.kind == "static"

    def __str__(self) -> str:
        return self.variable + (f" at {self.level:g} hPa" if self.level else "")
