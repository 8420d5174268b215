"""Which fields each predictor needs, on which grids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.job import Box
from downscaler.metrics.groups import area_mean

INDEX_SOURCES = {
    "nino34": ("ts", (Box(lat=(-5, 5), lon=(190, 240)),)),
    "nino4": ("ts", (Box(lat=(-5, 5), lon=(160, 210)),)),
    # The Azores, then Iceland.
    "nao": ("psl", (Box(lat=(36, 40), lon=(-28, -20)), Box(lat=(62, 70), lon=(-26, -16)))),
}


@dataclass(frozen=True)
class Source:
    variable: str
    level: float | None
    grid: CoarseGrid


def sources_of(predictor: job.Predictor, home: CoarseGrid) -> list[Source]:
    """`home` is the coarse grid over the target."""
    if predictor.index:
        variable, boxes = INDEX_SOURCES[predictor.index]
        # Cells of one degree, since the boxes that define an index are not ours to round.
        return [Source(variable, None, CoarseGrid(box, 1.0)) for box in boxes]
    if predictor.variable is None:
        return []
    return [Source(predictor.variable, predictor.level, CoarseGrid(predictor.box or home.box, home.resolution))]


def gather(predictor: job.Predictor, home: CoarseGrid, read: Callable[[Source], CoarseField]) -> CoarseField:
    """The predictor's field. That of an index has one column for each of its boxes."""
    sources = sources_of(predictor, home)
    fields = [read(source) for source in sources]
    if not predictor.index:
        return fields[0]
    months = common_months(fields)
    means = [area_mean(f.at(months).values, s.grid.area) for f, s in zip(fields, sources, strict=True)]
    return CoarseField(months, np.column_stack(means), fields[0].credits)


def common_months(fields: Sequence[CoarseField]) -> NDArray:
    return reduce(np.intersect1d, (field.months for field in fields))
