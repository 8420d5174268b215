"""What every stage of a scenario's projection works from, and the keys under which their work is kept."""

import uuid
from dataclasses import dataclass
from functools import partial

from numpy.typing import NDArray

from downscaler.core.calendars import Years
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.inputs.catalog.runs import Run
from downscaler.model.temperature import SiteTemperature
from downscaler.model.trained import Model
from downscaler.products.extremes.counting import MOST_DRAWS
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.stores.cache import cached
from downscaler.stores.folder import Folder
from downscaler.stores.scenario import DrivingRun, Layout
from downscaler.workflow.fingerprints import fingerprint
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.reading.gcm_runs import RunReader, drawn_years
from downscaler.workflow.reading.plan import Plan
from downscaler.workflow.session import Session

Chunks = dict[str, int]  # checksums by name


@dataclass(frozen=True)
class Projection:
    model: Model
    layout: Layout
    reader: RunReader
    runs: tuple[Run, ...]
    run_keys: tuple[str, ...]
    thresholds: Thresholds
    thresholds_key: str
    normal_temperature: NDArray | None  # [12, site]
    folder: Folder
    work: Folder  # this scenario's cache

    def periods(self, run: int) -> list[Years]:
        return [self.layout.runs[run].reference, *self.reader.job.horizons]

    def years(self, run: int) -> Years:
        return drawn_years(self.reader.job, self.layout.runs[run].reference)

    def member_key(self, run: int, draw: int) -> str:
        return fingerprint(self.run_keys[run], draw, self.years(run), self.layout.years)

    def tally_key(self, run: int, draws: range) -> str:
        extremes = self.reader.job.extremes
        return fingerprint(self.member_key(run, 0), draws, self.periods(run), extremes, self.thresholds_key)

    def draw_ranges(self) -> list[range]:
        return [
            range(first, min(first + MOST_DRAWS, self.layout.draws))
            for first in range(0, self.layout.draws, MOST_DRAWS)
        ]

    def random_key(self, run: int) -> tuple[int, str, str]:
        return self.reader.job.ensemble.seed, self.runs[run].source_id, self.runs[run].variant_label


def set_up(
    session: Session, plan: Plan, regions: Regions, temperature: SiteTemperature | None, model: Model, model_key: str
) -> Projection:
    job, scenario = session.job, gcms_of(session.job).scenario
    work = session.results.cache / scenario
    regions_key = fingerprint(regions.names, fingerprint(regions.area.toarray().tobytes()))
    key = fingerprint(model_key, regions_key, job.extremes.events)
    with session.progress.stage("Simulating the present day"):
        task = Thresholds.fit(model, regions, job.extremes.events, Tasks("thresholds", uuid.uuid4().hex))
        fit = partial(session.workers.compute, task)
        thresholds = cached(session.cache, f"thresholds/{key}", Thresholds, fit)
    runs = tuple(item.run for item in plan.runs)
    run_keys = tuple(
        fingerprint(model_key, str(i.run), i.reference, job.ensemble.seed, plan.reader.key_of(i.run)) for i in plan.runs
    )
    driving = tuple(DrivingRun(i.run.source_id, i.run.variant_label, i.reference) for i in plan.runs)
    layout = Layout(model.sites, regions, driving, job.ensemble.draws, job.years, {})
    normal = None if temperature is None else temperature.normal(job.periods.present)
    folder = session.results.begin(scenario)
    folder.write_json("plan.json", {"members": layout.count})
    return Projection(model, layout, plan.reader, runs, run_keys, thresholds, key, normal, folder, work)
