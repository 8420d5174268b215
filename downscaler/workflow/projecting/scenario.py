"""`<scenario>/`: from a trained model and checked runs to published stores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from downscaler import job
from downscaler.core.calendars import Years, year_of
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.variables import TASRANGE, TEMPERATURE
from downscaler.inputs.credits import Credits
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.target import Record
from downscaler.model.observations import Observed
from downscaler.model.predictors.unresolved import FinePrecipitation
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.events import GivenThresholds
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.stats.groups import area_mean
from downscaler.stores import cf
from downscaler.stores.chunked import Chunks
from downscaler.stores.folder import Folder
from downscaler.stores.model_files import load_model
from downscaler.stores.observed import write_observed
from downscaler.stores.scenario import PRESENT_DAY, DrivingRun, Layout
from downscaler.stores.versions import Version
from downscaler.workflow.projecting import finishing
from downscaler.workflow.projecting.attributes import scenario_attributes, scenario_credits
from downscaler.workflow.projecting.days import DailyPlan, daily_tasks
from downscaler.workflow.projecting.drawing import DRAWING_VERSION, Counting, Drawn, blocks_of, draw_block
from downscaler.workflow.projecting.preparing import Ensemble, Preparation
from downscaler.workflow.projecting.temperature import TemperaturePreparation, temperature_tasks
from downscaler.workflow.projecting.thresholds import PresentDaySimulation, given_thresholds
from downscaler.workflow.projecting.warming_levels import warming_store
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.observed import fitted_record, training_years
from downscaler.workflow.reading.plan import CheckedRun, Plan
from downscaler.workflow.reading.summaries import write_summaries
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.base import NUMERICS, Built, Published, ensure
from downscaler.workflow.stages.day_fitting import DayFitting
from downscaler.workflow.stages.keys import Input, digest, licences
from downscaler.workflow.workplace import Workplace

PLAN = "plan.json"  # in a build's folder, for `status`


@dataclass(frozen=True)
class Scenario(Published):
    version = 3

    scenario: str
    model: Input[Folder]
    runs: dict[str, Input[CheckedRun]]
    left_out: Input[dict[str, str]]
    observations: Input[Record]
    fine_pr: Input[FinePrecipitation | None]
    temperature: Input[SiteTemperature | None]
    regions: Input[Regions]
    credits: Input[Credits]
    seed: int
    draws: int
    new_weather: bool
    years: Years
    reference: Years
    horizons: tuple[Years, ...]
    warming_levels: tuple[float, ...]
    windows: tuple[tuple[Years | None, ...], ...]  # by run, then by level
    weights: str
    extremes: job.Extremes
    given: Input[tuple[GivenThresholds, GivenThresholds]]  # at the sites and in the regions
    daily: DailyPlan | None
    attrs: dict[str, Any] = field(compare=False)
    summaries: tuple[Summary, ...] = field(default=(), compare=False)
    add_report: Callable[[Folder], object] = field(default=lambda folder: None, compare=False)  # before publishing
    part_versions: tuple[int, ...] = (
        Preparation.version,
        TemperaturePreparation.version,
        DRAWING_VERSION,
        PresentDaySimulation.version,
        Counting.version,
    )

    @classmethod
    def of(cls, job_: job.Job, model: Version, observed: Observed, regions: Regions, plan: Plan) -> "Scenario":
        record, gcms = fitted_record(job_, observed.target), gcms_of(job_)
        observations, temperature, daily = Input.of(record), Input.of(plan.temperature), None
        if job_.daily and observed.days and plan.storm_change:
            fitting = DayFitting(
                Input.of(observed.days), observations, temperature if observed.temperature else Input.of(None)
            )
            daily = DailyPlan(fitting, job_.daily_draws, plan.storm_change, job_.daily.events)
        levels = job_.periods.warming_levels
        windows = tuple(tuple(None if isinstance(w, str) else w for w in of_run) for of_run in plan.windows)
        if levels and not any(map(any, windows)):
            run, why = next(iter(plan.not_at_levels(levels).items()))
            raise InputError(f"No run has any of `periods.warming_levels`: not {run}, {why}. Choose lower ones.")
        return cls(
            scenario=gcms.scenario,
            model=Input(model.summary["digest"], model.folder),
            runs={str(item.run): Input(digest(item.verdict), item) for item in plan.runs},
            left_out=Input(
                digest(list(plan.left_out)), plan.left_out | plan.not_at_levels(levels)
            ),  # the reasons name paths
            observations=observations,
            fine_pr=Input.of(observed.fine_precipitation(training_years(job_), job_.periods.present)),
            temperature=temperature,
            regions=Input.of(regions),
            credits=licences(scenario_credits(observed, plan)),
            seed=job_.ensemble.seed,
            draws=job_.ensemble.draws,
            new_weather=job_.ensemble.weather == "new",
            years=job_.years,
            reference=job_.periods.present,
            horizons=job_.horizons,
            warming_levels=levels,
            windows=windows,
            weights=gcms.weights,
            extremes=job_.extremes,
            given=Input.of(given_thresholds(job_, observed, regions, plan)),
            daily=daily,
            attrs=scenario_attributes(job_, observed, record, plan),
            summaries=(*observed.summaries, *plan.summaries),
        )

    @property
    def name(self) -> str:
        return self.scenario

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*NUMERICS, "xclim") if self.daily else NUMERICS

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        ensemble = self.ensemble(workplace, folder)
        layout = ensemble.layout
        folder.write_json(PLAN, {"members": layout.count})
        write_summaries(folder, self.summaries)
        drawn, chunks = self._write_stores(ensemble, workplace)
        self.add_report(folder)
        in_use = {*(preparation.key for preparation in ensemble.preparations), *(block.key for block in drawn)}
        cache = workplace.results.kept.folder / f"cache/{self.scenario}"
        for key in set(cache.names()) - in_use:
            (cache / key).clear()
        summary = {
            "scenario": self.scenario,
            "model": self.model.digest,
            "models": list(dict.fromkeys(run.source_id for run in layout.runs)),
            "runs": len(layout.runs),
            "members": layout.count,
            "daily_members": len(layout.runs) * self.daily.draws if self.daily else 0,
            "newly_drawn": sum(block.newly_drawn for block in drawn),
            "years": list(layout.years),
            "sites": len(layout.sites),
            "left_out": self.left_out.value,
            "generated": "generated" in self.attrs,
        }
        return Built(summary, chunks)

    def ensemble(self, workplace: Workplace, folder: Folder) -> Ensemble:
        model = Input(self.model.digest, load_model(self.model.value.url))
        preparations, driving = [], []
        for item, windows in zip((run.value for run in self.runs.values()), self.windows, strict=True):
            source_id, variant_label = item.run.source_id, item.run.variant_label
            fields, random_key = Input(item.verdict.fields, item.reader), (self.seed, source_id, variant_label)
            preparations.append(Preparation(model, fields, self.fine_pr, random_key, self.new_weather, self.scenario))
            driving.append(DrivingRun(source_id, variant_label, item.verdict.reference, item.verdict.slices, windows))
        fitted, temperatures = model.value.temperature, tuple[str, ...]()
        if self.temperature.value:
            temperatures = (TEMPERATURE, TASRANGE) if fitted and fitted.root_range else (TEMPERATURE,)
        sites, regions = model.value.sites, self.regions.value
        layout = Layout(sites, regions, tuple(driving), self.draws, self.years, {}, temperatures, fitted is None)
        digests = tuple(run.value.verdict.temperature for run in self.runs.values())
        since = max(self.reference[1] + 1, self.years[0])
        return Ensemble(tuple(preparations), layout, self.horizons, since, digests, folder, workplace)

    def _thresholds(self, ensemble: Ensemble, workplace: Workplace) -> Input[Thresholds]:
        """The regions' simulated series are published, for questions that are asked later."""
        events = tuple(event for event in self.extremes.events if event.level.percentile is not None)
        simulation = PresentDaySimulation(ensemble.preparations[0].model, self.regions, events)
        found = ensure(simulation, workplace)
        assert found.months is not None and found.simulated is not None
        dataset = ensemble.layout.present_day(found.months, found.simulated)
        cf.write_store(dataset.assign_attrs(self.attrs), ensemble.folder / PRESENT_DAY)
        return Input(digest([simulation.key, self.given]), found.with_given(*self.given.value))

    def _write_stores(self, ensemble: Ensemble, workplace: Workplace) -> tuple[list[Drawn], Chunks]:
        """A run is drawn as soon as it is prepared, and a store written as soon as its parts are there."""
        tasks, labels = self.tasks(workplace, "write", ensemble.folder), [run.value.label for run in self.runs.values()]
        shared, record, regions = tasks.shared(ensemble), self.observations.value, self.regions.value
        arrays = tasks(Ensemble.create_arrays, shared, kind="write")
        series = [
            tasks.named(f"prep {label}")(Ensemble.prepare, shared, run, arrays, kind="write")
            for run, label in enumerate(labels)
        ]
        arrays, *series = workplace.workers.begin(tasks, [arrays, *series])
        chunks = workplace.workers.here(
            write_observed, ensemble.folder, record, self.temperature.value, regions, self.attrs
        )

        thresholds = tasks.shared(self._thresholds(ensemble, workplace))
        blocks = blocks_of(ensemble, workplace.results.versions(self.scenario))
        drawn = [
            tasks.named(f"draw {labels[block.run]}")(
                draw_block, shared, thresholds, self.extremes, block, series[block.run], kind="write"
            )
            for block in blocks
        ]

        observed = record.months, area_mean(record.values, regions.basin)
        design = tasks.named("weights")(
            finishing.design_of, shared, self.weights, observed, self.reference, self.extremes, series
        )
        others = tasks(finishing.write_other_stores, shared, self.attrs, design, series, kind="write")
        stores = [finishing.extremes_store(), *([warming_store(self.warming_levels)] if self.warming_levels else [])]
        extremes = []
        for store in stores:
            extremes += finishing.counted_store_tasks(
                tasks, ensemble, store, self.attrs, design=design, thresholds=thresholds, series=series, drawn=drawn
            )
        normal = self.temperature.value.normal(self.reference) if self.temperature.value else None
        of_runs, temperatures = temperature_tasks(
            tasks,
            ensemble,
            normal,
            arrays,
            series,
            [(b.run, b.draws, task) for b, task in zip(blocks, drawn, strict=True)],
        )
        phases = [
            Phase("Preparing runs", series),
            Phase("Drawing members", drawn, [len(block.draws) for block in blocks]),
            Phase("Drawing temperature", temperatures),
        ]
        if self.daily:
            with workplace.progress.stage("Fitting the days"):
                model = ensure(self.daily.fitting, workplace)
            last = temperatures if model.temperature else drawn
            written = {
                (block.run, draw): task for block, task in zip(blocks, last, strict=True) for draw in block.draws
            }
            # Storms are known only as well as the record of days shows them.
            years = len(np.unique(year_of(self.daily.fitting.days.value.months)))
            days, of_days = daily_tasks(
                tasks,
                ensemble,
                self.daily,
                self.attrs,
                model=model,
                prepared=series,
                design=tasks(EnsembleDesign.observed_for, design, years),
                temperatures=of_runs,
                written=written,
                labels=labels,
            )
            phases.append(Phase("Making days", days))
            extremes += of_days
        phases.append(Phase("Pooling extremes and writing stores", [others, *extremes]))
        _, of_blocks, *of_others = workplace.workers.run(tasks, *(phase for phase in phases if phase.tasks))
        for part in (*(block.chunks for block in of_blocks), *chain(*of_others)):
            chunks |= part or {}
        return of_blocks, chunks
