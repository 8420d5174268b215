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
        plan, facts = self.holding_out.plan(observed, tasks), {}
        resampled: dict[str, dict] = {}
        for number, (name, fit) in enumerate(self.fits.items(), 1):  # one after another, so that each is timed alone
            started = time.perf_counter()
            models = plan.models(fit)
            preparing = time.perf_counter() - started
            folds = plan.folds(models)
            sums = {name: plan.hindcast(models, folds)}
            if number == len(self.fits):
                sums["climatology"] = plan.climatology(folds)
            scored = [tasks(skill.resampled_scores, part) for part in sums.values()]
            phases = Phase(f"Fitting {name}", models), Phase(f"Evaluating {name}", [*scored, plan.chosen(models)])
            *scores, chosen = workplace.workers.run(tasks, *phases)[1]
            resampled |= dict(zip(sums, scores, strict=True))
            seconds = preparing + workplace.progress.seconds[f"Fitting {name}"]
            facts[name] = {"fit_seconds": seconds / len(models), "chosen": chosen}
        comparison = {
            "years": year_of(plan.axis[[0, -1]]).tolist(),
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
