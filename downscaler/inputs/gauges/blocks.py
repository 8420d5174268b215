"""What a file of gauges holds, whatever its format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.inputs.stamps import Stamps
from downscaler.inputs.steps import MONTHLY, step_lengths, typical_step


@dataclass(frozen=True)
class Block:
    """Sites that share their dates."""

    stamps: Stamps
    sites: NDArray  # names
    values: NDArray  # [step, site], as in the file

    def by_own_step(self) -> Iterator["Block"]:
        """Apart from the rest, each site that has longer steps than the rows, and is blank between them."""
        step, valid = typical_step(self.stamps.days), self.values > -90
        if step == MONTHLY or self.stamps.bounds is not None or valid.all():
            yield self
            return
        order = np.argsort(self.stamps.months, kind="stable")
        starts = np.unique(self.stamps.months[order], return_index=True)[1]
        in_month = np.array([part.sum(axis=0) for part in np.split(valid[order], starts[1:])])
        few = (in_month > 0) & (in_month <= min(7, 10 / step))
        is_sparse = (few[:-2] & few[1:-1] & few[2:]).any(axis=0)
        apart = np.zeros(len(self.sites), dtype=bool)
        for site in np.flatnonzero(is_sparse):
            own = self.stamps.moved_to(self.stamps.days[valid[:, site]])
            if np.isin(step_lengths(own, step), [length for length in (5, 10, MONTHLY) if length > step]).any():
                apart[site] = True
                yield Block(own, self.sites[[site]], self.values[valid[:, site], site, None])
        if not apart.all():
            yield Block(self.stamps, self.sites[~apart], self.values.compress(~apart, axis=1)) if apart.any() else self


@dataclass(frozen=True)
class Gauges:
    path: str
    name: str  # of the variable or column
    attrs: Mapping  # its units, and in NetCDF its other attributes
    blocks: list[Block]
    positions: pd.DataFrame  # by name; NaN where unknown
    credit: dict[str, str] = field(default_factory=dict)
