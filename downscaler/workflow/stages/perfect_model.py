"""`perfect-model/`: train on a GCM's own history, and check against its own future.

Observations cannot say whether a fitted relation survives warming. A GCM, taken for reality, can.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downscaler.core.arrays import Sparse
from downscaler.core.calendars import Years, within
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.own_cells import OwnCells
from downscaler.inputs.target import Record
from downscaler.job import Predictor
from downscaler.model.change import fit_adjustment
from downscaler.model.members import RunMembers
from downscaler.model.observations import Observations
from downscaler.model.predictors.feature_set import ObservedPredictor
from downscaler.model.predictors.unresolved import FinePrecipitation
from downscaler.model.trained import Model
from downscaler.model.weather import RunWeather
from downscaler.stats import scores
from downscaler.stats.groups import seasonal_mean
from downscaler.stores.folder import Folder, without_nan
from downscaler.workflow.projecting.drawing import DRAWING_VERSION
from downscaler.workflow.projecting.preparing import Preparation
from downscaler.workflow.reading.gcm_runs import RunFields
from downscaler.workflow.stages.base import Built, Published
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import Fit
from downscaler.workflow.workplace import Workplace

NAME = "perfect-model"


@dataclass(frozen=True)
class PerfectModelTest(Published):
    version, name = 1, NAME

    run: str
    truth: Input[Record]
    fields: Input[RunFields]
    generated: bool
    predictors: tuple[Predictor, ...]
    coarse_grid: CoarseGrid
    cell_weights: Sparse  # [cell, site]
    fit: Fit
    fitted: list[int]  # years, besides the run's reference
    horizons: tuple[Years, ...]
    members: int
    seed: int
    part_versions: tuple[int, ...] = (Preparation.version, DRAWING_VERSION)

    @property
    def libraries(self) -> tuple[str, ...]:
        return self.fit.libraries

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        fields, tasks = self.fields.value, self.tasks(workplace, "train")
        pairs = zip(self.predictors, fields.predictors, strict=True)
        predictors = tuple(ObservedPredictor(*pair, cell_weights=self.cell_weights) for pair in pairs)
        observations = Observations(self.truth.value, predictors, {}, self.coarse_grid)
        years = np.union1d(np.arange(fields.reference[0], fields.reference[1] + 1), self.fitted)
        skill = tasks.named("score")(self._scored, self.fit.model(observations, years, fields.reference, tasks))
        folder.write_json("skill.json", without_nan(workplace.workers.compute(tasks, skill, "Perfect-model test")))
        return Built()

    def _scored(self, model: Model) -> dict[str, Any]:
        truth, fields, reference = self.truth.value, self.fields.value, self.fields.value.reference
        grid = self.coarse_grid  # the model sees the run only as the coarse grid does
        own_pr = OwnCells.of_coarse(fields.pr, grid)
        present = fields.pr.at(fields.pr.months[within(fields.pr.months, reference)])
        weather = RunWeather.fit(model, fields.predictors, own_pr, reference, FinePrecipitation.of(present, None, grid))
        sampler = RunMembers(model, weather, fit_adjustment(model, weather, own_pr, reference), weather.months)
        members = np.sort([sampler.draw((self.seed, NAME, n)) for n in range(self.members)], axis=0)
        mean = members.mean(axis=0)

        def change(values: np.ndarray, years: Years) -> np.ndarray:
            later, today = (
                seasonal_mean(values[within(truth.months, y)], truth.months[within(truth.months, y)])
                for y in (years, reference)
            )
            return later / np.maximum(today, 1e-3)

        def scored(years: Years) -> dict[str, float]:
            rows = within(truth.months, years)
            own = truth.values[rows]
            return {
                "r2": float(1 - np.mean((mean[rows] - own) ** 2) / own.var()),
                "crps": float(scores.crps(members[:, rows], own).mean()),
                "coverage_90": float(scores.covered(members[:, rows], own).mean()),
                "relative_bias": float(mean[rows].mean() / own.mean() - 1),
                "largest_change_error": float(np.abs(change(mean, years) - change(truth.values, years)).max()),
            }

        return {
            "run": self.run,
            "resolution": self.coarse_grid.resolution,
            "sites": len(truth.sites),
            "periods": {"{}-{}".format(*years): scored(years) for years in (reference, *self.horizons)},
            "generated": self.generated,
        }
