"""Reading and checking all that training sees: the target, the reanalysis and the terrain."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe
from downscaler.core.errors import InputError, Problems
from downscaler.core.variables import height_of_level
from downscaler.grids.coarse import CoarseGrid, coarse_grid_over
from downscaler.grids.correction import corrected
from downscaler.grids.regrid import CoarseField, coarsen, coarsen_target, require_like_target
from downscaler.grids.terrain import read_orography, terrain_at
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.derived import read_variable
from downscaler.inputs.gridded.fields import AbsentError, Contents
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.indices import is_index_file, read_index
from downscaler.inputs.target import Record, read_target
from downscaler.job import Job, Predictor
from downscaler.model.observations import Observations
from downscaler.model.predictors.feature_set import ObservedPredictor
from downscaler.model.predictors.sources import Source, gather
from downscaler.stores.cache import Cache

_CLEARANCE = 300  # m; a coarse cell's mean height hides peaks, and pressure levels move


def read_observations(
    job: Job, sites: Callable[[], tuple[Record, dict[str, NDArray]]], regridder: str, cache: Cache
) -> Observations:
    """Raises with every problem that can be found."""
    problems, record = Problems(), None
    with problems.collect():
        record, static = sites()
    if record is None:
        # Predictors with a box of their own can still be checked.
        for predictor in job.predictors:
            if box := predictor.extent or job.region.extent:
                with problems.collect():
                    _Reader(job, None, CoarseGrid(box, job.reanalysis.resolution), regridder, cache).read(predictor)
        raise InputError("\n".join(dict.fromkeys(problems.messages)))
    reader = _Reader(job, record, coarse_grid_over(record.sites, job), regridder, cache)
    predictors = []
    for predictor in job.predictors:
        with problems.collect():
            predictors += reader.read(predictor)
    with problems.collect():
        reader.check_amounts()
    problems.raise_any()
    return Observations(record, tuple(predictors), static, reader.coarse_grid)


def read_sites(job: Job) -> tuple[Record, dict[str, NDArray]]:
    """The target with its elevations, and the static predictors."""
    record = read_target(job.target, job.region, job.periods)
    if job.target.correction:
        record = corrected(record, job.target.correction, job.periods.train)
    sites, path = record.sites, job.target.elevation or job.reanalysis.orography
    terrain = terrain_at(read_orography(path, sites.extent.widened(0.3)), sites) if path else {}
    terrain["elevation"] = np.where(np.isnan(sites.elevation), terrain.get("elevation", np.nan), sites.elevation)
    wanted = [predictor.static for predictor in job.predictors if predictor.static]
    for name in wanted:
        if not np.isfinite(terrain.get(name, np.nan)).all():
            raise InputError(f"The predictor `static: {name}` needs an elevation grid. Set `reanalysis.orography`.")
    record = replace(record, sites=replace(sites, elevation=terrain["elevation"]))
    return record, {name: terrain[name] for name in wanted}


class _Reader:
    def __init__(self, job: Job, record: Record | None, coarse_grid: CoarseGrid, regridder: str, cache: Cache) -> None:
        self.job, self.record, self.coarse_grid, self.regridder, self.cache = job, record, coarse_grid, regridder, cache
        self.years = job.periods.fitted[0] - 2, job.periods.fitted[-1]  # lags reach two years back
        self.contents: Contents = {}
        self.fields: dict[tuple, CoarseField] = {}

    def read(self, predictor: Predictor) -> list[ObservedPredictor]:
        if predictor.static:
            return []
        if predictor.index and predictor.path and is_index_file(predictor.path):
            months, values = read_index(predictor.path)
            field = CoarseField(months, values[:, None], {predictor.path: {}})
        else:
            field = gather(predictor, self.coarse_grid, lambda source: self._field(predictor, source))
        if self.record is not None:
            missing = np.setdiff1d(self.record.months, field.months)
            if len(missing):
                raise InputError(
                    f"{field.where}: {predictor.label} is missing for {describe(missing)}. "
                    "Add the files for those months, or shorten `periods`."
                )
        return [ObservedPredictor(predictor, field, self._above_ground(predictor))]

    def check_amounts(self) -> None:
        """Hold the target against the reanalysis's precipitation, where there is one to compare."""
        own = next((p for p in self.job.predictors if p.variable == "pr"), Predictor(variable="pr"))
        field = None
        with suppress(InputError):
            field = self._field(own, Source("pr", None, self.coarse_grid))
        if field is not None and self.record is not None:
            require_like_target(field, self.record, self.coarse_grid, self.job.periods.present)

    def _field(self, predictor: Predictor, source: Source) -> CoarseField:
        key = (source, predictor.path, predictor.units, predictor.name)
        if key not in self.fields:
            self.fields[key] = self._read(predictor, source)
        return self.fields[key]

    def _read(self, predictor: Predictor, source: Source) -> CoarseField:
        paths = expand([predictor.path] if predictor.path else self.job.reanalysis.paths)
        request = Request(
            source.variable, source.level, source.grid.whole_cells, self.years, predictor.units, predictor.name
        )
        try:
            field = read_variable(lambda _: paths, request, self.contents)
        except AbsentError:
            if source.variable != "pr" or predictor.path or self.record is None:
                raise
            return coarsen_target(self.record, source.grid, self.regridder, train=self.job.periods.train)
        return coarsen(field, source.grid, self.regridder, quantity=str(request))

    def _above_ground(self, predictor: Predictor) -> NDArray | bool:
        """ERA5 extrapolates below the ground and many GCMs do not, so such cells are never used."""
        path = self.job.reanalysis.orography
        if predictor.level is None or path is None:
            return True
        grid = self.coarse_grid.over(predictor.extent)
        height = coarsen(read_orography(path, grid.whole_cells), grid, self.regridder, quantity="orography")
        level = height_of_level(predictor.level)
        return ~(height.values[0] > level - min(_CLEARANCE, level / 2))
