"""`<scenario>/`: from a trained model and checked runs to published stores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from downscaler import job
from downscaler.core.calendars import Years
from downscaler.core.regions import Regions
from downscaler.core.variables import TASRANGE, TEMPERATURE
from downscaler.inputs.credits import Credits
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.target import Record
from downscaler.model.observations import Observed
from downscaler.model.predictors.unresolved import FinePrecipitation
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.groups import area_mean
from downscaler.stores.chunked import Chunks
from downscaler.stores.folder import Folder
from downscaler.stores.model_files import load_model
from downscaler.stores.observed import write_observed
from downscaler.stores.scenario import DrivingRun, Layout
from downscaler.stores.versions import Version
from downscaler.workflow.projecting import finishing
from downscaler.workflow.projecting.attributes import scenario_attributes, scenario_credits
from downscaler.workflow.projecting.days import DailyPlan, daily_tasks
from downscaler.workflow.projecting.drawing import DRAWING_VERSION, Counting, Drawn, blocks_of, draw_block
from downscaler.workflow.projecting.preparing import Ensemble, Preparation
from downscaler.workflow.projecting.temperature import TemperaturePreparation, temperature_tasks
from downscaler.workflow.projecting.thresholds import PresentDaySimulation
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
    version = 2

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
    weights: str
    extremes: job.Extremes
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
        return cls(
            scenario=gcms.scenario,
            model=Input(model.summary["digest"], model.folder),
            runs={str(item.run): Input(digest(item.verdict), item) for item in plan.runs},
            left_out=Input(digest(list(plan.left_out)), plan.left_out),  # the reasons name paths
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
            weights=gcms.weights,
            extremes=job_.extremes,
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
        for item in (run.value for run in self.runs.values()):
            source_id, variant_label = item.run.source_id, item.run.variant_label
            fields, random_key = Input(item.verdict.fields, item.reader), (self.seed, source_id, variant_label)
            preparations.append(Preparation(model, fields, self.fine_pr, random_key, self.new_weather, self.scenario))
            driving.append(DrivingRun(source_id, variant_label, item.verdict.reference, item.verdict.slices))
        fitted, temperatures = model.value.temperature, tuple[str, ...]()
        if self.temperature.value:
            temperatures = (TEMPERATURE, TASRANGE) if fitted and fitted.root_range else (TEMPERATURE,)
        sites, regions = model.value.sites, self.regions.value
        layout = Layout(sites, regions, tuple(driving), self.draws, self.years, {}, temperatures, fitted is None)
        digests = tuple(run.value.verdict.temperature for run in self.runs.values())
        return Ensemble(tuple(preparations), layout, self.horizons, digests, folder, workplace)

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

        simulation = PresentDaySimulation(ensemble.preparations[0].model, self.regions, self.extremes.events)
        thresholds = tasks.shared(Input(simulation.key, ensure(simulation, workplace)))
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
        extremes = finishing.extremes_tasks(
            tasks, ensemble, self.attrs, design=design, thresholds=thresholds, series=series, drawn=drawn
        )
        normal = self.temperature.value.normal(self.reference) if self.temperature.value else None
        of_runs, temperatures = temperature_tasks(
            tasks, ensemble, normal, arrays, series, list(zip(blocks, drawn, strict=True))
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
            days, of_days = daily_tasks(
                tasks,
                ensemble,
                self.daily,
                self.attrs,
                model=model,
                design=design,
                prepared=series,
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
