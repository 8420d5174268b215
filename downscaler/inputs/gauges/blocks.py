"""What a file of gauges holds, whatever its format."""

from dataclasses import dataclass, field

import pandas as pd
from numpy.typing import NDArray

from downscaler.inputs.stamps import Stamps


@dataclass(frozen=True)
class Block:
    """Sites that share their dates."""

    stamps: Stamps
    sites: NDArray  # names
    values: NDArray  # [step, site], as in the file


@dataclass(frozen=True)
class Gauges:
    path: str
    name: str  # of the variable or column
    units: str | None
    blocks: list[Block]
    positions: pd.DataFrame  # by name; NaN where unknown
    credit: dict[str, str] = field(default_factory=dict)
