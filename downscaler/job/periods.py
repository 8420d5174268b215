"""The `periods` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from downscaler.job.section import Section, Years


class Periods(Section):
    train: Years
    """The years that `evaluate` fits on."""
    test: Years | None = None
    """The years that `evaluate` scores. `train` fits on these too."""
    reference: Years | None = None
    """The present day, within the fitted years. By default all of them."""
    horizons: tuple[Years, ...] | None = None
    """Future periods. By default those of 2041-2070 and 2071-2100 that the ensemble covers."""
    warming_levels: tuple[Annotated[float, Field(ge=0.5, le=10)], ...] = Field(default=(), max_length=10)
    """Kelvins above 1850-1900, ascending. Each run has [its own 20 years](outputs.md#warming-levels) at each."""

    @property
    def fitted(self) -> list[int]:
        spans = [self.train, *([self.test] if self.test else [])]
        return sorted(year for first, last in spans for year in range(first, last + 1))

    @property
    def present(self) -> tuple[int, int]:
        return self.reference or (self.fitted[0], self.fitted[-1])

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        fitted = self.fitted
        if len(set(fitted)) < len(fitted):
            raise ValueError("train and test overlap, so the scores would flatter. Separate them.")
        if not fitted[0] <= self.present[0] <= self.present[1] <= fitted[-1]:
            raise ValueError(f"reference must lie within the fitted years, {fitted[0]}-{fitted[-1]}.")
        spans = [
            ("train", self.train),
            ("reference", self.present),
            *(("each horizon", h) for h in self.horizons or ()),
        ]
        for name, (first, last) in spans:
            if last - first < 4:
                raise ValueError(f"{name} needs at least five years.")
        starts = [self.present[0], *(horizon[0] for horizon in self.horizons or ())]
        if len(set(starts)) < len(starts):
            raise ValueError("the reference and each horizon must start in different years.")
        if list(self.warming_levels) != sorted(set(self.warming_levels)):
            raise ValueError("list the warming levels in ascending order, each once.")
        return self
