"""Model output statistics: predictors from the GCMs' own history, in place of the reanalysis."""

from dataclasses import dataclass, replace

import numpy as np

from downscaler.core.calendars import describe
from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.grids import weights
from downscaler.grids.amounts import TargetAmount
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs.catalog.runs import HISTORICAL, Run
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.observations import PredictorData, PredictorsData
from downscaler.stats.groups import area_mean
from downscaler.workflow.reading.candidates import gcms_of, search
from downscaler.workflow.reading.gcm_fields import FieldReading, Regridding
from downscaler.workflow.reading.gcm_runs import RunReader
from downscaler.workflow.reading.reanalysis import EVERYWHERE
from downscaler.workflow.stages.base import Cached
from downscaler.workflow.stages.keys import signatures
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class MosReading(Cached[PredictorsData]):
    """A GCM's months are paired with the observed ones by date, though they share only the seasons."""

    version, kind, slot = 1, PredictorsData, "cache/mos"

    readers: tuple[RunReader, ...]
    months: np.ndarray
    weighted: bool
    reading_versions: tuple[int, int] = (FieldReading.version, Regridding.version)

    @classmethod
    def of(cls, job: Job, grid: CoarseGrid, record: Record) -> "MosReading":
        runs, target = _runs(job), TargetAmount.of(record, grid)
        known = signatures(path for run in runs for path in run.paths)
        return cls(tuple(RunReader.of(job, run, grid, target, known) for run in runs), record.months, job.mos == "bma")

    @property
    def libraries(self) -> tuple[str, ...]:
        return weights.LIBRARIES[self.readers[0].regridder]

    def build(self, workplace: Workplace) -> PredictorsData:
        by_run = []
        for reader in self.readers:
            fields = reader.fields(workplace)
            for field in fields:
                if len(missing := np.setdiff1d(self.months, field.months)):
                    raise InputError(
                        f"{field.where}: `mos` needs {reader.name} for {describe(missing)}. Shorten `periods`, or "
                        "exclude the model."
                    )
            reader.target.require_alike(fields[-1], reader.present)
            by_run.append([field.at(self.months) for field in fields])
        *by_predictor, own_pr = zip(*by_run, strict=True)
        basin_pr = np.array([area_mean(pr.values, reader.target.cell_area) for pr in own_pr])
        each = tuple(PredictorData(fields, EVERYWHERE) for fields in by_predictor)
        return PredictorsData(each, basin_pr if self.weighted else None)


def _runs(job: Job) -> list[Run]:
    """Each model's first run; of its files, the history alone if that covers the fitted years."""
    first = search(job).first_runs
    if job.mos not in ("mean", "bma", *first):
        raise InputError(f"mos: '{job.mos}' is no usable model. {suggest(str(job.mos), ['mean', 'bma', *first])}")
    runs = [run for name, run in sorted(first.items()) if job.mos in ("mean", "bma", name)]
    if job.periods.fitted[-1] > (2005 if gcms_of(job).scenario.startswith("rcp") else 2014):
        return runs
    return [replace(run, files={HISTORICAL: run.files[HISTORICAL]}) if HISTORICAL in run.files else run for run in runs]
