"""The files that a job's fingerprints cover."""

from pathlib import Path

from downscaler.core.errors import Problems
from downscaler.inputs.files import expand, is_remote
from downscaler.job import Job


def observed_paths(job: Job) -> list[str]:
    """Every file that training reads."""
    target, problems = job.target, Problems()
    single = [target.stations, target.elevation, target.correction.path if target.correction else None,
              job.reanalysis.orography, job.region.outline, *(p.path for p in job.predictors)]  # fmt: skip
    paths = []
    for pattern in (*target.paths, *job.reanalysis.paths, *filter(None, single)):
        with problems.collect():
            paths += with_sidecars(pattern)
    problems.raise_any()
    return paths


def with_sidecars(pattern: str) -> list[str]:
    """A shapefile's meaning depends on the files beside it."""
    paths = expand([pattern])
    local_shapes = (Path(p) for p in paths if p.endswith(".shp") and not is_remote(p))
    sidecars = [shape.with_suffix(suffix) for shape in local_shapes for suffix in (".prj", ".dbf")]
    return paths + [str(path) for path in sidecars if path.exists()]
