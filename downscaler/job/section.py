"""What all sections of a job share: their types, and hints for misspelled keys."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from downscaler.core.words import suggest


def _ordered(years: tuple[int, int]) -> tuple[int, int]:
    if years[0] > years[1]:
        raise ValueError(f"{years[0]} is after {years[1]}. Write [first year, last year].")
    return years


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Year = Annotated[int, Field(ge=1750, le=2300)]
Years = Annotated[tuple[Year, Year], AfterValidator(_ordered)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1, strict=True)]
Scenario = Annotated[str, Field(pattern=r"^(ssp|rcp)[0-9][A-Za-z0-9-]*$")]
Scenarios = Annotated[tuple[Scenario, ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = [str(key) for key in given if key not in cls.model_fields]
            if unknown:
                hints = (f"unknown key '{k}'. {suggest(k, cls.model_fields)}" for k in unknown)
                raise ValueError(" ".join(hints))
        return given

    def _require_either(self, one: str, other: str) -> Self:
        if (getattr(self, one) is None) == (getattr(self, other) is None):
            raise ValueError(f"give either `{one}` or `{other}`.")
        return self
