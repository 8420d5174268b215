"""All that training sees."""

from dataclasses import dataclass

from numpy.typing import NDArray

from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.credits import Credits, merged
from downscaler.inputs.target import Record
from downscaler.model.predictors.feature_set import ObservedPredictor


@dataclass(frozen=True)
class Observations:
    target: Record
    predictors: tuple[ObservedPredictor, ...]
    static: dict[str, NDArray]  # [site] each
    coarse_grid: CoarseGrid  # the coarse grid over the target

    @property
    def credits(self) -> Credits:
        return self.target.credits | merged(item.field.credits for item in self.predictors)
