"""`comparison/`: several methods on the same held-out years."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from downscaler.core.calendars import year_of
from downscaler.model.observations import Observed
from downscaler.products.skill import scores as skill
from downscaler.stores.folder import Folder, without_nan
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.base import Built, Published
from downscaler.workflow.stages.evaluation import Evaluation
from downscaler.workflow.stages.holding_out import HoldingOut
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.stages.training import Fit
from downscaler.workflow.workplace import Workplace

COMPARISON = "comparison"
_DIFFERENCES = ("r2", "crps")


@dataclass(frozen=True)
class Comparison(Published):
    version, name = Evaluation.version, COMPARISON  # it scores as that does

    observations: Input[Observed]
    generated: bool
    fits: dict[str, Fit]  # by the name that each is shown under
    holding_out: HoldingOut
    add_report: Callable[[Folder], object] = field(default=lambda folder: None, compare=False)  # before publishing

    @property
    def libraries(self) -> tuple[str, ...]:
        return tuple(name for fit in self.fits.values() for name in fit.libraries)

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        observed, tasks = self.observations.value, self.tasks(workplace, "score")
        resampled, facts = {}, {}
        for name, fit in self.fits.items():  # one after another, so that each is timed alone
            started = time.perf_counter()
            hindcasts = self.holding_out.hindcasts(observed, fit, tasks)
            preparing = time.perf_counter() - started
            scored = [tasks(skill.resampled_scores, part) for part in (hindcasts.forecast, hindcasts.climatology)]
            fitting = Phase(f"Fitting {name}", hindcasts.models)
            results = workplace.workers.run(tasks, fitting, Phase(f"Evaluating {name}", [*scored, hindcasts.chosen]))
            resampled[name], resampled["climatology"], chosen = results[1]
            seconds = preparing + workplace.progress.seconds[f"Fitting {name}"]
            facts[name] = {"fit_seconds": seconds / len(hindcasts.models), "chosen": chosen}
        comparison = {
            "years": year_of(self.holding_out.layout(observed)[1][[0, -1]]).tolist(),
            "folds": self.holding_out.folds or 1,
            "measures": self.holding_out.measures,
            "generated": self.generated,
            "methods": _rows(resampled, facts),
        }
        folder.write_json("comparison.json", without_nan(comparison))
        self.add_report(folder)
        return Built()


def _rows(resampled: dict[str, dict], facts: dict[str, dict]) -> dict[str, dict[str, Any]]:
    """Best CRPS first, each with its differences from the best."""
    order = sorted(resampled, key=lambda name: resampled[name]["crps"][0])
    best, rows = resampled[order[0]], {}
    for name in order:
        scores = resampled[name] | {f"{key}_difference": resampled[name][key] - best[key] for key in _DIFFERENCES}
        rows[name] = {key: float(values[0]) for key, values in scores.items()} | facts.get(name, {"fit_seconds": None})
        rows[name]["intervals"] = {key: skill.interval(values) for key, values in scores.items()}
    return rows
