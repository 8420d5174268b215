"""A record under review: what the checks need to know of it, and where they note what they find."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe, label
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.inputs.files import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality import stretches
from downscaler.inputs.quality.notes import Notes

OTHER_UNITS = "One of the two is not in the units it states, or is broken: correct or remove it."


@dataclass(frozen=True)
class Review:
    """The checks set values to NaN in place."""

    request: Request
    sites: Sites
    files: Mapping[str, NDArray]  # the months that each holds
    notes: Notes

    @property
    def is_rain(self) -> bool:
        return self.request.definition.accumulates

    def files_of(self, months: NDArray) -> str:
        return list_paths([path for path, held in self.files.items() if np.isin(months, held).any()])

    def other_order(self, months: NDArray, stretch: stretches.Stretch, subject: str) -> InputError:
        inside = months[stretch.rows]
        return InputError(
            f"{self.files_of(inside)}: {subject} is {stretch.ratio:.3g} times as much in {describe(inside)} as in the "
            f"rest of {label(months[0])} to {label(months[-1])}. {OTHER_UNITS}"
        )
