"""The design of an ensemble: which runs make up each model, their periods, and their weights."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years
from downscaler.products.extremes.evidence import Evidence
from downscaler.products.extremes.memory import Memory


@dataclass(frozen=True)
class EnsembleDesign:
    source_ids: tuple[str, ...]  # by run
    references: tuple[Years, ...]  # by run, the years that stand for its present
    model_weights: dict[str, float]  # by source_id, summing to one
    present: Years  # labels the reference period where the runs' references differ
    horizons: tuple[Years, ...]
    years: Years  # those that are written
    extremes: job.Extremes
    observed_years: int  # behind the present-day climate
    run_years: tuple[int, ...]  # by run, all that it has
    new_weather: bool
    windows: tuple[Years, ...] = ()  # by run, where each has a period of its own in place of the horizons

    def in_windows(self, windows: dict[int, Years]) -> "EnsembleDesign":
        """Of these runs alone, which are numbered anew. Their models share all the weight."""
        source_ids = tuple(self.source_ids[run] for run in windows)
        weights = {model: weight for model, weight in self.model_weights.items() if model in source_ids}
        return replace(
            self,
            source_ids=source_ids,
            references=tuple(self.references[run] for run in windows),
            model_weights={model: weight / sum(weights.values()) for model, weight in weights.items()},
            horizons=tuple(windows.values())[:1],
            run_years=tuple(self.run_years[run] for run in windows),
            windows=tuple(windows.values()),
        )

    def observed_for(self, years: int) -> "EnsembleDesign":
        """With at most so many observed years."""
        return replace(self, observed_years=min(self.observed_years, years))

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
        return [self.references[run], *([self.windows[run]] if self.windows else self.horizons)]

    def runs_of(self, model: str) -> list[int]:
        return [run for run, source_id in enumerate(self.source_ids) if source_id == model]

    def weight_of(self, run: int) -> float:
        """A model's weight is shared equally by its runs."""
        model = self.source_ids[run]
        return self.model_weights[model] / len(self.runs_of(model))

    @property
    def independent_years(self) -> NDArray:
        """[model, period]: years times runs. Draws add none."""
        runs = range(len(self.source_ids))
        lengths = np.array([[last - first + 1 for first, last in self.periods_of(run)] for run in runs])
        return np.array([lengths[self.runs_of(model)].sum(axis=0) for model in self.model_weights])

    @property
    def effective_years(self) -> NDArray:
        """[period]: Kish's effective sample size of the weighted mean over models, 1 / Σ (w² / n)."""
        return 1 / (self.weights**2 @ (1 / self.independent_years))

    def evidence(self, model: int, draws: int, memory: Memory) -> Evidence:
        """Of the model of this number, whose runs have so many draws."""
        years = self.independent_years[model, :, None, None].astype(float)
        whole = np.array([self.run_years[run] for run in self.runs_of(list(self.model_weights)[model])])
        new_draws = draws if self.new_weather else 1
        return Evidence(years, np.array(len(whole)), years[:1], whole.sum(), self.observed_years, memory, new_draws)
