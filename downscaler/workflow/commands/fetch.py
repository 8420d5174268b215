"""`fetch era5`: download what a job needs from the Copernicus Climate Data Store."""

import glob
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from downscaler.core.errors import InputError, RunError
from downscaler.core.geometry import Extent, wrap
from downscaler.core.variables import DERIVED_FROM, PRECIPITATION, TEMPERATURE, VARIABLES
from downscaler.grids.coarse import CoarseGrid
from downscaler.inputs import era5_days, outlines
from downscaler.inputs.files import is_remote, is_table, literal_folders, open_datasets
from downscaler.inputs.target import read_target
from downscaler.job import Job
from downscaler.model.predictors.sources import sources_of
from downscaler.stores.folder import Folder, whole_file
from downscaler.workflow.commands.opening import JobLike, Options, opened

_RECORD = ".fetched.json"  # beside the files: the request that each answers
_YEARS_PER_FILE = 10
_ERA5_STEP = 0.25  # degrees


@dataclass(frozen=True)
class Download:
    path: Path
    dataset: str
    request: dict[str, Any]
    statistic: era5_days.Statistic | None = None  # of days


def fetch_era5(job: JobLike, *, dry_run: bool = False, **options: Unpack[Options]) -> list[Download]:
    """Returns the downloads that were made, or would be. Finished ones are not made again."""
    with opened(job, None, **options) as (job, workplace):
        wanted = [download for download in downloads_for(job) if not _is_done(download)]
        if wanted and not dry_run:
            retrieve = _connect()
            with workplace.progress.stage("Fetching ERA5", len(wanted)) as advance:
                for download in wanted:
                    workplace.progress.say(f"Requesting {download.path.name}")
                    _fetch(retrieve, download)
                    advance(1)
        return wanted


def downloads_for(job: Job) -> Iterator[Download]:
    """One area per variable and level, so that its files join into one record."""
    pattern = next(filter(_is_local_pattern, job.reanalysis.paths), None)
    if pattern is None:
        raise InputError("To fetch ERA5, `reanalysis.paths` needs a local pattern such as era5/*.nc.")
    # The target is ERA5 too if it is a pattern in the same folder.
    beside = (path for path in job.target.paths if Path(path).parent == Path(pattern).parent)
    target = next((path for path in beside if "*" in path and not is_table(path)), None)
    coarse_grid = CoarseGrid(_extent(job, fetched=target is not None), job.reanalysis.resolution)
    boxes = _boxes_by_field(job, coarse_grid, with_target=target is not None)
    years_of_lag = math.ceil(max(predictor.lag for predictor in job.predictors) / 12)
    years = np.unique([year - back for year in job.periods.fitted for back in range(years_of_lag + 1)])
    decades = years - years % _YEARS_PER_FILE
    predicts_from_box = any(p.variable == PRECIPITATION and p.box for p in job.predictors)
    for (variable, level), areas in boxes.items():
        field = f"{variable}{level:g}" if level else variable
        is_precipitation = variable == PRECIPITATION
        for decade in np.unique(decades):
            path = _named(target if is_precipitation and target else pattern, f"{field}_{decade}s")
            if is_precipitation and predicts_from_box and not fnmatch(str(path), pattern):
                raise InputError(f"{path}: `reanalysis.paths` must match the target's files too.")
            own_years = years[decades == decade].tolist()
            yield _download(path, VARIABLES[variable].cds_name, level, own_years, range(1, 13), areas)
    orography = job.reanalysis.orography
    if orography and _is_ours_to_write(orography):
        on_levels = [area for (_, level), areas in boxes.items() if level for area in areas]
        areas = [coarse_grid.whole_cells.widened(0.5), *on_levels]
        yield _download(Path(orography), VARIABLES["orog"].cds_name, None, [int(years[-1])], range(1, 2), areas)
    yield from _days(job, _area_around([coarse_grid.whole_cells]))


def _days(job: Job, area: list[float]) -> Iterator[Download]:
    """None where the pattern matches the user's own files, which ERA5's must not be mixed with."""
    paths = job.daily.paths if job.daily else ()
    pattern = next((path for path in paths if _is_local_pattern(path) and not is_table(path)), None)
    if pattern is None or not all(map(_is_ours_to_write, glob.glob(literal_folders(pattern)))):  # noqa: PTH207
        return
    for year in sorted(job.periods.fitted, reverse=True):
        for statistic in era5_days.STATISTICS:
            path = _named(pattern, f"{statistic.name}_{year}")
            if any(path.match(monthly) for monthly in (*job.reanalysis.paths, *job.target.paths)):
                raise InputError(f"{path}: the monthly paths match it too. Give `daily.paths` a folder of its own.")
            yield Download(path, era5_days.DATASET, statistic.request(year, area), statistic)


def _is_local_pattern(path: str) -> bool:
    return "*" in Path(path).name and not is_remote(path)


def _boxes_by_field(
    job: Job, coarse_grid: CoarseGrid, *, with_target: bool
) -> dict[tuple[str, float | None], list[Extent]]:
    """The boxes that the job reads of each variable and level."""
    boxes: dict[tuple[str, float | None], list[Extent]] = {}
    if with_target:
        boxes[PRECIPITATION, None] = [coarse_grid.whole_cells]
    if job.gcms and job.ensemble.temperature:
        boxes[TEMPERATURE, None] = [coarse_grid.whole_cells]
    for predictor in job.predictors:
        if predictor.path:
            continue
        for source in sources_of(predictor, coarse_grid):
            for variable in _held_by_era5(source.variable):
                level = source.level if VARIABLES[variable].kind == "level" else None
                boxes.setdefault((variable, level), []).append(source.grid.whole_cells)
    return boxes


def _is_ours_to_write(path: str) -> bool:
    """A local file that is not there yet, or was fetched here."""
    file = Path(path)
    return not is_remote(path) and (not file.exists() or file.name in _record(file))


def _held_by_era5(variable: str) -> tuple[str, ...]:
    """The variable itself, or else the parts from which it is derived."""
    names = (variable,) if VARIABLES[variable].cds_name else DERIVED_FROM.get(variable, (variable,))
    if all(VARIABLES[name].cds_name for name in names):
        return names
    related = [name for name, parts in DERIVED_FROM.items() if variable in parts and VARIABLES[name].cds_name]
    instead = " or ".join(related) or "another variable"
    raise InputError(f"ERA5 has no {variable}. Use {instead}, or give the predictor a `path:`.")


def _extent(job: Job, *, fetched: bool) -> Extent:
    if not fetched:
        return read_target(job.target, job.region, job.periods).sites.extent
    if job.region.extent:
        return job.region.extent
    if job.region.outline:  # cells that the outline cuts have their centres just outside it
        return outlines.bounding_box(outlines.read_outline(job.region.outline)).widened(_ERA5_STEP / 2)
    raise InputError("To fetch ERA5 the job must say where: add `region:` with a `box:` or an `outline:`.")


def _named(pattern: str, name: str) -> Path:
    path = Path(pattern)
    file = path.name.replace("*", name, 1).replace("*", "")
    if glob.has_magic(file) or glob.has_magic(str(path.parent)):
        raise InputError(f"{pattern}: to fetch ERA5, use a simple pattern such as era5/*.nc.")
    return path.with_name(file)


def _download(
    path: Path, name: str, level: float | None, years: list[int], months: range, boxes: list[Extent]
) -> Download:
    request = {
        "product_type": ["monthly_averaged_reanalysis"],
        "variable": [name],
        "year": [str(year) for year in years],
        "month": [f"{month:02d}" for month in months],
        "time": ["00:00"],
        "area": _area_around(boxes),
        "data_format": "netcdf",
        "download_format": "unarchived",
    } | ({"pressure_level": [f"{level:g}"]} if level else {})
    return Download(path, f"reanalysis-era5-{'pressure' if level else 'single'}-levels-monthly-means", request)


def _area_around(boxes: list[Extent]) -> list[float]:
    """North, west, south and east, rounded outwards to ERA5's grid: the store interpolates if an area starts off it."""
    centres = np.array([sum(box.lon) / 2 for box in boxes])
    shifts = wrap(centres, float(wrap(centres[:1], 0)[0])) - centres  # all into the first box's convention
    lon = np.array([box.lon for box in boxes]) + shifts[:, None]
    lat = np.array([box.lat for box in boxes])
    north, east = np.ceil(np.array([lat.max(), lon.max()]) / _ERA5_STEP - 1e-6) * _ERA5_STEP
    south, west = np.floor(np.array([lat.min(), lon.min()]) / _ERA5_STEP + 1e-6) * _ERA5_STEP
    return [float(edge) for edge in (north, west, south, east)]


def _record(path: Path) -> dict[str, Any]:
    return Folder(str(path.parent)).read_json(_RECORD) or {}


def _is_done(download: Download) -> bool:
    record, name = _record(download.path), download.path.name
    if download.path.exists() and name not in record:
        raise InputError(f"{download.path}: exists and was not fetched here, so it will not be replaced. Move it.")
    return download.path.exists() and record[name] == download.request


def _connect() -> Callable[..., Any]:
    import cdsapi

    try:
        client = cdsapi.Client(quiet=True, progress=False, retry_max=5, sleep_max=30)
    except Exception:  # cdsapi raises the bare kind, and its text may quote the key
        raise InputError(
            f"{os.environ.get('CDSAPI_RC', '~/.cdsapirc')}: no usable Copernicus login. The file needs the lines "
            "`url: https://cds.climate.copernicus.eu/api` and `key: <your personal token>`."
        ) from None

    def retrieve(download: Download, path: Path) -> None:
        try:
            client.retrieve(download.dataset, download.request, str(path))
        except Exception as error:
            cause = " ".join(str(error).replace(client.key, "[key]").split())
            raise RunError(
                f"{download.path.name} was not fetched: {cause}. Check your key and that you have "
                f"accepted the terms of {download.dataset}, then run this again to resume."
            ) from None

    return retrieve


def _fetch(retrieve: Callable[..., Any], download: Download) -> None:
    folder, name = Folder(str(download.path.parent)), download.path.name
    folder.write_json(_RECORD, _record(download.path) | {name: None})  # ours, but not yet whole
    with whole_file(download.path) as partial:
        retrieve(download, partial)
        if download.statistic:
            download.statistic.relabel(partial)
        with open_datasets(str(partial)):
            pass
    folder.write_json(_RECORD, _record(download.path) | {name: download.request})
