"""`evaluation/`: the method's scores on years that it has not seen."""

from dataclasses import dataclass, field, replace
from typing import Any

from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import year_of
from downscaler.core.sites import Sites
from downscaler.core.tasks import Tasks
from downscaler.grids.weights import regridder_for
from downscaler.inputs.credits import Credits
from downscaler.model.daily.members import DAYS_VERSION
from downscaler.model.observations import Observed
from downscaler.model.trained import Model
from downscaler.products.skill import climate, scores
from downscaler.products.skill.datasets import held_out_maps, hindcast_dataset, maps_dataset, present_day_maps
from downscaler.products.skill.hindcast import Fold
from downscaler.products.skill.structure import structure
from downscaler.products.skill.sums import Sums
from downscaler.stores import cf
from downscaler.stores.folder import Folder, without_nan
from downscaler.stores.member_array import MemberArray
from downscaler.workflow.stages.base import Built, Published
from downscaler.workflow.stages.daily_evaluation import daily_evaluation
from downscaler.workflow.stages.holding_out import BASELINE, UNMEASURABLE, HoldingOut, baseline_of
from downscaler.workflow.stages.keys import Input, licences
from downscaler.workflow.stages.training import Fit
from downscaler.workflow.workplace import Workplace

EVALUATION = "evaluation"


@dataclass(frozen=True)
class Evaluation(Published):
    version, name = 2, EVALUATION

    observations: Input[Observed]
    credits: Input[Credits]
    fit: Fit
    baseline: Fit | None
    holding_out: HoldingOut
    daily: tuple[int, int] | None  # the version of the days, and how many members have them
    attrs: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, job_: job.Job, observed: Input[Observed], folds: int | None) -> "Evaluation":
        credits = observed.value.credits
        attrs = cf.provenance(job_, credits, regridder_for(job_.reanalysis))
        holding_out = HoldingOut.of(job_, folds)
        holding_out.masks(observed.value.target.record.months)  # refuses too many folds before anything starts
        baseline = baseline_of(job_)
        if observed.value.is_one_gauge_alone:
            baseline, holding_out = None, replace(holding_out, measures=f"nothing: {UNMEASURABLE}")
        daily = (DAYS_VERSION, job_.daily_draws) if job_.daily else None
        return cls(observed, licences(credits), Fit.of(job_), baseline, holding_out, daily, attrs)

    @property
    def libraries(self) -> tuple[str, ...]:
        return (
            *self.fit.libraries,
            *(self.baseline.libraries if self.baseline else ()),
            *(("xclim",) if self.daily else ()),
        )

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        observed, tasks = self.observations.value, self.tasks(workplace, "score", folder)
        if observed.is_one_gauge_alone:
            workplace.progress.say(f"The method is not scored: {UNMEASURABLE}")
        found = workplace.workers.compute(tasks, self._scored(tasks, folder), f"Evaluating {self.fit.method.name}")
        skill = {
            "method": self.fit.method.name,
            "measures": self.holding_out.measures,
            "folds": self.holding_out.folds,
            "years": year_of(self.holding_out.layout(observed)[1][[0, -1]]).tolist(),
            "members": self.holding_out.members,
            "units": "mm day-1",
            **found,
            "generated": self.attrs.get("generated"),
        }
        folder.write_json("skill.json", without_nan(skill))
        return Built({"folds": self.holding_out.folds})

    def _scored(self, tasks: Tasks, folder: Folder) -> Delayed:
        """A task that writes the stores, and gives the computed part of skill.json."""
        observed = self.observations.value
        plan, sites = self.holding_out.plan(observed, tasks), tasks.shared(observed.target.record.sites)
        models = plan.models(self.fit)
        folds = plan.folds(models)
        own = None if observed.is_one_gauge_alone else plan.hindcast(models, folds, folder)
        own_scores = None if own is None else tasks(scores.summarise, own, sites)

        baselines = {}
        if self.baseline == self.fit:
            baselines[BASELINE] = own_scores
        elif self.baseline:
            sums = plan.hindcast(plan.models(self.baseline, BASELINE), folds)
            baselines[BASELINE] = tasks(scores.summarise, sums, sites)
        usual = plan.climatology(folds)
        baselines["climatology"] = tasks(scores.summarise, usual, sites)

        simulating, seed = tasks.named("present day"), self.holding_out.seed
        simulated = [simulating(climate.simulated_climate, models[-1], seed, n) for n in range(climate.BATCHES)]
        layout = plan.array, plan.axis, self.attrs, folder
        written = tasks(_write_stores, own, simulated, folds[-1], models[-1], *layout, kind="write")
        climates = tasks(_climates, own, simulated, folds[-1], sites)
        observed_structure = tasks(_observed_structure, usual, sites)
        daily = daily_evaluation(observed, plan, self.daily[1], folder, self.attrs) if self.daily else None
        return tasks(_skill, plan.chosen(models), own_scores, baselines, observed_structure, climates, daily, written)


def _skill(
    chosen: list,
    own: dict | None,
    baselines: dict,
    observed_structure: dict,
    climates: dict,
    daily: dict | None,
    _written: None,
) -> dict[str, Any]:
    return {
        "chosen": chosen,
        "scores": own or dict.fromkeys(baselines["climatology"]),
        "baselines": baselines,
        "observed_structure": observed_structure,
        "climate": climates,
    } | ({"daily": daily} if daily else {})


def _observed_structure(sums: Sums, sites: Sites) -> dict[str, Any]:
    return structure(sums.kept["observed"], sums.months, sites)


def _climates(own: Sums | None, simulated: list[climate.Climate], fold: Fold, sites: Sites) -> dict[str, Any]:
    return {
        "held_out": climate.summarise(*climate.held_out_climates(own), sites.area) if own else None,
        "present_day": climate.summarise_simulation(simulated, fold.climate, sites.area),
    }


def _write_stores(
    own: Sums | None,
    simulated: list[climate.Climate],
    fold: Fold,
    model: Model,
    array: MemberArray,
    months: NDArray,
    attrs: dict[str, Any],
    folder: Folder,
) -> None:
    maps = present_day_maps(climate.pooled(simulated), fold.climate) | model.emulator.method.maps()
    if own:
        cf.write_store(hindcast_dataset(model.sites, array, months).assign_attrs(attrs), folder / array.store)
        maps |= held_out_maps(own)
    cf.write_store(maps_dataset(model.sites, maps).assign_attrs(attrs), folder / "maps.zarr")
