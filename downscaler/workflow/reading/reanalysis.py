"""The predictors as they were observed, on the coarse grid."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from downscaler import job
from downscaler.core.calendars import Years, describe, within
from downscaler.core.errors import InputError, Problems
from downscaler.core.variables import PRECIPITATION, height_of_level
from downscaler.grids import weights
from downscaler.grids.amounts import TargetAmount
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField, cell_means, coarsen, target_weights
from downscaler.grids.terrain import read_orography
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.derived import read_variable
from downscaler.inputs.gridded.fields import AbsentError, Contents
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.indices import is_index_file, read_index
from downscaler.inputs.quality.summary import Summary, distinct
from downscaler.inputs.target import Record
from downscaler.model.observations import PredictorData, PredictorsData
from downscaler.model.predictors.sources import Source, gather, sources_of
from downscaler.workflow.reading.target import Files, files_of
from downscaler.workflow.stages.base import Cached
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.workplace import Workplace

_CLEARANCE = 300  # m; a coarse cell's mean height hides peaks, and pressure levels move
_LONGEST_LAG = 2  # years
EVERYWHERE = np.ones(1, dtype=bool)


@dataclass(frozen=True)
class ReanalysisReading(Cached[PredictorsData]):
    version, kind, slot = 3, PredictorsData, "cache/reanalysis"

    predictors: tuple[job.Predictor, ...]
    reanalysis: job.Reanalysis
    regridder: str
    coarse_grid: CoarseGrid
    years: Years
    present: Years
    target: Input[Record | None]  # without it, the predictors can only be checked in part
    files: Files

    @classmethod
    def of(
        cls, job_: job.Job, predictors: tuple[job.Predictor, ...], grid: CoarseGrid, record: Record | None
    ) -> "ReanalysisReading":
        reanalysis, periods = job_.reanalysis, job_.periods
        years = periods.fitted[0] - _LONGEST_LAG, periods.fitted[-1]
        files = files_of([*reanalysis.paths, reanalysis.orography, *(predictor.path for predictor in predictors)])
        regridder = weights.regridder_for(reanalysis)
        return cls(predictors, reanalysis, regridder, grid, years, periods.present, Input.of(record), files)

    @property
    def libraries(self) -> tuple[str, ...]:
        return weights.LIBRARIES[self.regridder]

    def build(self, workplace: Workplace) -> PredictorsData:
        """Raises with every problem that can be found."""
        workplace.workers.start()
        problems, reader, each = Problems(), _Reader(self), []
        with workplace.progress.stage("Reading the reanalysis"):
            for predictor in self.predictors:
                with problems.collect():
                    each.append(reader.read(predictor))
            with problems.collect():
                reader.check_amounts()
            problems.raise_any()
        return PredictorsData(tuple(each), summaries=distinct(reader.summaries))


class _Reader:
    """Opens only the files that hold a variable, and reads each field once."""

    def __init__(self, stage: ReanalysisReading) -> None:
        self.stage, self.record, self.grid = stage, stage.target.value, stage.coarse_grid
        self.contents: Contents = {}
        self.fields: dict[tuple, CoarseField] = {}
        self.last: dict[tuple, xr.DataArray] = {}
        self.summaries: list[Summary] = []

    def read(self, predictor: job.Predictor) -> PredictorData:
        if predictor.index and predictor.path and is_index_file(predictor.path):
            months, values = read_index(predictor.path)
            field = CoarseField(months, values[:, None], {predictor.path: {}})
        else:
            try:
                field = gather(predictor, self.grid, lambda source: self._field(predictor, source))
            except AbsentError:
                if predictor.variable != PRECIPITATION or predictor.path or self.record is None:
                    raise
                (source,) = sources_of(predictor, self.grid)
                lattice = self._weights(self.grid.lattice) if predictor.label in job.COARSE_PR else None
                return PredictorData((), EVERYWHERE, self._weights(source.grid), lattice_weights=lattice)
        if self.record is not None and len(missing := np.setdiff1d(self.record.months, field.months)):
            raise InputError(
                f"{field.where}: {predictor.label} is missing for {describe(missing)}. "
                "Add the files for those months, or shorten `periods`."
            )
        if predictor.label not in job.COARSE_PR or self.record is None:
            return PredictorData((field,), self._above_ground(predictor))
        fine = cell_means(
            self._native(predictor, Source(PRECIPITATION, None, self.grid)), self.grid.lattice, self.stage.regridder
        )
        fine = fine.at(self.record.months[within(self.record.months, self.stage.present)])
        fine = replace(fine, values=fine.values.astype(np.float32))
        return PredictorData((field,), EVERYWHERE, self._weights(self.grid), on_lattice=fine)

    def _weights(self, grid: CoarseGrid) -> sparse.csr_array:
        assert self.record is not None
        return target_weights(self.record.sites, grid, self.stage.regridder)

    def check_amounts(self) -> None:
        """Hold the target against the reanalysis's precipitation, where there is one to compare."""
        listed = (predictor for predictor in self.stage.predictors if predictor.variable == PRECIPITATION)
        field = None
        with suppress(InputError):
            field = self._field(
                next(listed, job.Predictor(variable=PRECIPITATION)), Source(PRECIPITATION, None, self.grid)
            )
        if field is not None and self.record is not None:
            TargetAmount.of(self.record, self.grid).require_alike(field, self.stage.present)

    def _field(self, predictor: job.Predictor, source: Source) -> CoarseField:
        key = (source, predictor.path, predictor.units, predictor.name)
        if key not in self.fields:
            field, quantity = self._native(predictor, source), str(self._request(predictor, source))
            self.fields[key] = coarsen(field, source.grid, self.stage.regridder, quantity=quantity)
        return self.fields[key]

    def _request(self, predictor: job.Predictor, source: Source) -> Request:
        box, years = source.grid.whole_cells, self.stage.years
        return Request(source.variable, source.level, box, years, predictor.units, predictor.name)

    def _native(self, predictor: job.Predictor, source: Source) -> xr.DataArray:
        """The last is kept, since precipitation is asked for twice in a row."""
        key = predictor.path, self._request(predictor, source)
        if key not in self.last:
            paths = expand([predictor.path] if predictor.path else self.stage.reanalysis.paths)
            self.last = {key: read_variable(lambda _: paths, key[1], self.contents)}
            self.summaries.append(self.last[key].attrs["summary"])
        return self.last[key]

    def _above_ground(self, predictor: job.Predictor) -> NDArray:
        """ERA5 extrapolates below the ground and many GCMs do not, so such cells are never used."""
        path = self.stage.reanalysis.orography
        if predictor.level is None or path is None:
            return EVERYWHERE
        grid = self.grid.over(predictor.extent)
        height = coarsen(read_orography(path, grid.whole_cells), grid, self.stage.regridder, quantity="orography")
        level = height_of_level(predictor.level)
        return ~(height.values[0] > level - min(_CLEARANCE, level / 2))
