"""What is wanted of a set of files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from downscaler import job
from downscaler.core.calendars import Years
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.variables import VARIABLES, Variable, names_of
from downscaler.inputs.files import list_paths
from downscaler.inputs.periods import DAY, MONTH, NotDailyError, Period

Item = TypeVar("Item")
_LONGEST_HOURS = 3.01 / 24  # days; longer steps pass by the day's extremes
_NOTHING_DECLARED = job.Source()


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
    period: Period = MONTH
    hours_of: str | None = None  # the variable whose hours give this one's daily extreme
    source: job.Source | None = None  # of observations, which may have gaps and codes

    @classmethod
    def of(
        cls, source: job.Source | None, variable: str, box: Extent | None, years: Years | None, period: Period
    ) -> "Request":
        declared = source or _NOTHING_DECLARED
        return cls(
            variable, box=box, years=years, units=declared.units, name=declared.name, period=period, source=source
        )

    def name_among(self, held: dict[str, str]) -> str | None:
        """`held` has the variables' standard names. Of `tp` and a mean rate, which are the same, the first serves."""
        wanted = {self.name.lower()} if self.name else names_of(self.hours_of or self.variable)
        matches = [name for name in held if name.lower() in wanted]
        if not self.name:
            matches += [name for name in held if held[name] == (self.definition.standard_name or None)]
        return next(iter(matches), None)

    def absent(self, paths: Sequence[str], others: Iterable[str]) -> AbsentError:
        return AbsentError(
            f"{list_paths(paths) or 'reanalysis.paths'}: found no {self}, only "
            f"{', '.join(sorted(set(others))) or 'nothing'}. Add a file that holds it, or give its name in "
            "the file with `name:`."
        )

    @property
    def longest_step(self) -> float:
        """In days."""
        return _LONGEST_HOURS if self.hours_of else 1 if self.period == DAY else float("inf")

    def with_short_steps(self, found: Sequence[tuple[float, str, Item]]) -> list[Item]:
        """Of each file's step, path and item, the items that serve. Monthly files may lie beside the daily ones."""
        if items := [item for step, _, item in found if step <= self.longest_step]:
            return items
        where = list_paths(list(dict.fromkeys(path for _, path, _ in found)))
        if self.hours_of:
            raise AbsentError(f"{where}: steps of over three hours do not give {self}.")
        raise NotDailyError(f"{where}: its {self} has steps longer than a day. Supply daily or finer values.")

    def needs_days(self, step_days: float) -> bool:
        """Whether the months are means of daily extremes that have yet to be found."""
        return self.period == MONTH and self.definition.of_day != "mean" and step_days < 0.99

    @property
    def definition(self) -> Variable:
        return VARIABLES[self.variable]

    @property
    def is_static(self) -> bool:
        return self.definition.kind == "static"

    @property
    def is_observed(self) -> bool:
        return self.source is not None

    @property
    def declared(self) -> job.Source:
        return self.source or _NOTHING_DECLARED

    @property
    def missing_codes(self) -> list[float]:
        return [code for code in self.declared.missing or () if not isinstance(code, str)]

    @property
    def trace_codes(self) -> list[float]:
        return [code for code in self.declared.trace or () if self.definition.accumulates and not isinstance(code, str)]

    def __str__(self) -> str:
        return self.variable + (f" at {self.level:g} hPa" if self.level else "")
