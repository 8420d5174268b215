"""Which fields each predictor needs, on which grids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.geometry import Extent
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.stats.groups import area_mean

INDEX_SOURCES = {
    "nino34": ("ts", (Extent(lat=(-5, 5), lon=(190, 240)),)),
    "nino4": ("ts", (Extent(lat=(-5, 5), lon=(160, 210)),)),
    # The Azores, then Iceland.
    "nao": ("psl", (Extent(lat=(36, 40), lon=(-28, -20)), Extent(lat=(62, 70), lon=(-26, -16)))),
}


@dataclass(frozen=True)
class Source:
    variable: str
    level: float | None
    grid: CoarseGrid


def sources_of(predictor: job.Predictor, coarse_grid: CoarseGrid) -> list[Source]:
    """`coarse_grid` is the coarse grid over the target."""
    if predictor.index:
        variable, boxes = INDEX_SOURCES[predictor.index]
        # Cells of one degree, since the boxes that define an index are not ours to round.
        return [Source(variable, None, CoarseGrid(box, 1.0)) for box in boxes]
    if predictor.variable is None:
        return []
    return [Source(predictor.variable, predictor.level, coarse_grid.over(predictor.extent))]


def gather(predictor: job.Predictor, coarse_grid: CoarseGrid, read: Callable[[Source], CoarseField]) -> CoarseField:
    """The predictor's field. That of an index has one column for each of its boxes."""
    sources = sources_of(predictor, coarse_grid)
    fields = [read(source) for source in sources]
    if not predictor.index:
        return fields[0]
    months = common_months(fields)
    means = [area_mean(f.at(months).values, s.grid.area) for f, s in zip(fields, sources, strict=True)]
    return CoarseField(months, np.column_stack(means), fields[0].credits)


def common_months(fields: Sequence[CoarseField]) -> NDArray:
    return reduce(np.intersect1d, (field.months for field in fields))
