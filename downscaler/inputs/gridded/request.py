"""What is wanted of a set of gridded files."""

from dataclasses import dataclass

from downscaler.core.calendars import Years
from downscaler.core.geometry import Extent
from downscaler.core.variables import VARIABLES, Variable


@dataclass(frozen=True)
class Request:
    variable: str
    level: float | None = None  # hPa
    box: Extent | None = None
    years: Years | None = None
    units: str | None = None  # overrides the file's
    name: str | None = None  # the variable's name in the file, if it is not a usual one
    step_days: float | None = None  # found by `read_field` for files of one day or hour each

    @property
    def definition(self) -> Variable:
        return VARIABLES[self.variable]

    @property
    def is_static(self) -> bool:
        return self.definition.kind == "static"

    def __str__(self) -> str:
        return self.variable + (f" at {self.level:g} hPa" if self.level else "")
