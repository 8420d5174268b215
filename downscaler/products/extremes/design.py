"""The design of an ensemble: which runs make up each model, their periods, and their weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years


@dataclass(frozen=True)
class EnsembleDesign:
    source_ids: tuple[str, ...]  # by run
    references: tuple[Years, ...]  # by run, the years that stand for its present
    model_weights: dict[str, float]  # by source_id, summing to one
    present: Years  # labels the reference period where the runs' references differ
    horizons: tuple[Years, ...]
    years: Years  # those that are written
    extremes: job.Extremes

    @property
    def weights(self) -> NDArray:
        """[model]."""
        return np.array(list(self.model_weights.values()))

    @property
    def periods(self) -> list[Years]:
        """The reference period, then the horizons."""
        shared = len(set(self.references)) == 1
        return [self.references[0] if shared else self.present, *self.horizons]

    def periods_of(self, run: int) -> list[Years]:
        return [self.references[run], *self.horizons]

    def runs_of(self, model: str) -> list[int]:
        return [run for run, source_id in enumerate(self.source_ids) if source_id == model]

    def weight_of(self, run: int) -> float:
        """A model's weight is shared equally by its runs."""
        model = self.source_ids[run]
        return self.model_weights[model] / len(self.runs_of(model))

    @property
    def independent_years(self) -> NDArray:
        """[model, period]: years times runs. The draws of a run share its weather, and add none."""
        runs = range(len(self.source_ids))
        lengths = np.array([[last - first + 1 for first, last in self.periods_of(run)] for run in runs])
        return np.array([lengths[self.runs_of(model)].sum(axis=0) for model in self.model_weights])

    @property
    def effective_years(self) -> NDArray:
        """[period]: Kish's effective sample size of the weighted mean over models, 1 / Σ (w² / n)."""
        return 1 / (self.weights**2 @ (1 / self.independent_years))
