"""What the checks did and saw while a source was read."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe
from downscaler.inputs.periods import Period

WHOLE = ""  # in place of a gauge's name: the source as a whole


@dataclass
class Notes:
    conventions: set[str] = field(default_factory=set)
    # By gauge and reason, such as "values with the code -99.9".
    missing: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    findings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)  # gauges, by reason

    def count(self, site: str, reason: str, number: int) -> None:
        if number:
            self.missing[site][reason] += int(number)

    def count_each(self, names: tuple[str, ...], reason: str, dropped: NDArray[np.bool_]) -> None:
        """`dropped` is [row, site]. Cells have no names, and are counted together."""
        numbers = dropped.sum(axis=0)
        for name, number in zip(names, numbers, strict=True) if names else [(WHOLE, numbers.sum())]:
            self.count(name, reason, number)

    def find(self, site: str, text: str, months: NDArray | None = None) -> None:
        self.findings[site].append(text if months is None else f"{text} in {describe(np.unique(months))}")

    def count_short(self, names: tuple[str, ...], short: NDArray[np.bool_], period: Period) -> None:
        if short.any():
            self.count_each(names, f"{period.name}s with values for under 90% of their time", short)

    def leave_out(self, reason: str, names: Collection[str]) -> None:
        if names:
            self.left_out[reason] = tuple(sorted(names))
