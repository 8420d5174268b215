"""`init`: write a commented job for the user's own files."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, unbroken, year_of
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.inputs.catalog.opening import open_catalog
from downscaler.inputs.catalog.runs import Run, search, select_runs, values_in
from downscaler.inputs.daily import read_days
from downscaler.inputs.files import expand, is_remote
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.outlines import bounding_box, read_outline
from downscaler.inputs.target import read_record

_TEMPLATE = """\
# Paths are relative to this file. `downscaler check` finds every problem before a run.
target:                           # the fine-scale precipitation to imitate
{target}
{region}
reanalysis:                       # the predictors as observed
  paths: {reanalysis}
  resolution: 2                   # degrees; about the size of the GCMs' cells
predictors:                       # CMIP6 names; every GCM must have them too
  - {{variable: pr}}                # from the reanalysis if it has it, else the target, coarsened
  # - {{variable: tas, mean: true}}
  # - {{variable: zg, level: 500, box: {{lat: [20, 45], lon: [55, 95]}}, eofs: 10}}
periods:                          # whole years, inclusive
  train: [{first}, {split}]
  test: [{test}, {last}]              # held out by `evaluate`; `train` fits on these too
  reference: [{present}, {present_end}]         # the present day that change is measured from
  horizons: {horizons}
{gcms}
{daily}
ensemble:
  draws: 30                       # members per GCM run
  weather: new                    # each has its own weather; with `run`, all follow the run's months
  seed: 0
output: results
"""
_REGION = "region:\n  outline: {}\n  # subbasins: subbasins.geojson"
_NO_REGION = "# region: {outline: basin.geojson, subbasins: subbasins.geojson}   # default: all sites with data"
_NO_GCMS = "# gcms: {catalog: cmip6, scenario: ssp585}   # a folder of model files, or an Intake-ESM catalog"
_DAILY = "daily: {}                         # the target has days, so members get days too"
_SAME_STORMS = "daily: {change: none}             # members get days too; storms change only with the runs' tas"
_NO_DAILY = "# daily: {paths: [days/*.nc]}     # observed days, to write members as days too"
_STAND_IN = "\n  reference: [{}, {}]   # stands in for the present, which the runs do not cover"


def init(
    path: str | os.PathLike = "job.yaml",
    *,
    target: Sequence[str] = (),
    reanalysis: Sequence[str] = (),
    gcms: str | None = None,
    units: str | None = None,
    stations: str | None = None,
    outline: str | None = None,
) -> Path:
    """The periods and the scenario are taken from the files given; the rest are placeholders."""
    file = Path(path)
    if file.exists():
        raise InputError(f"{file}: exists already. Name another file.")

    def relative(name: str) -> str:
        return name if is_remote(name) or Path(name).is_absolute() else os.path.relpath(name, file.resolve().parent)

    spec = target and job.Target(paths=tuple(target), units=units, stations=stations)
    box = bounding_box(read_outline(outline)) if spec and outline else None
    first, last = _years_in(spec, box) if spec else (1980, 2019)
    daily = _DAILY if spec and _has_days(spec, box, last) else _NO_DAILY
    # A quarter of the years is held out, but five train. The present is up to 30 years, to 2014 if 20 fit by then.
    split = max(last - max(1, (last - first + 1) // 4), first + 4)
    present_end = min(last, max(2014, first + 19))
    present = max(first, present_end - 29)
    section, horizons = _NO_GCMS, job.DEFAULT_HORIZONS
    if gcms:
        catalog = gcms if is_remote(gcms) else str(Path(gcms).resolve())
        scenario, runs = _scenario_in(catalog)
        years = _years_of(runs)
        start, end = int(years[0]), int(years[-1])
        if (
            daily == _DAILY
            and not any(TEMPERATURE in run.files[scenario] for run in runs)
            and not all(run.days for run in runs)
        ):
            daily = _SAME_STORMS
        section = f"gcms:\n  catalog: {json.dumps(relative(gcms))}\n  scenario: {scenario}"
        if start > present:
            section += _STAND_IN.format(start, start + 19)
        elif present_end < (slices := unbroken(years))[-1][0] and slices[0][-1] >= present + 9:
            present_end = min(present_end, int(slices[0][-1]))  # the run comes in time slices
        opens = int(unbroken(years)[-1][0])
        latest = (end - 59, end - 30), (end - 29, end)
        horizons = tuple(span for span in latest if span[0] > present_end and span[0] >= max(opens, start + 1))
        horizons = horizons or (((opens, end),) if opens > start else ())
    keys = {
        "paths": list(map(relative, target)) or ["era5/tp_*.nc"],
        "units": units,
        "stations": stations and relative(stations),
    }
    text = _TEMPLATE.format(
        target="\n".join(f"  {key}: {json.dumps(value)}" for key, value in keys.items() if value),
        region=_REGION.format(json.dumps(relative(outline))) if outline else _NO_REGION,
        reanalysis=json.dumps(list(map(relative, reanalysis)) or ([] if target else ["era5/*.nc"])),
        first=first,
        split=split,
        test=split + 1,
        last=last,
        present=present,
        present_end=present_end,
        horizons=json.dumps(horizons),
        gcms=section,
        daily=daily,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def _years_in(target: job.Target, box: Extent | None) -> Years:
    """The first and the last whole year."""
    years, counts = np.unique(year_of(read_record(expand(target.paths), target, box, None).months), return_counts=True)
    whole = years[counts == counts.max(initial=0)].tolist()
    if not whole or whole[-1] - whole[0] < 5:
        held = f"only {whole[0]}-{whole[-1]}" if whole else "no values here"
        raise InputError(f"{target.paths[0]}: has {held}. Training and testing need at least six years.")
    return whole[0], whole[-1]


def _has_days(target: job.Target, box: Extent | None, year: int) -> bool:
    with suppress(InputError):
        return len(read_days(expand(target.paths), target, box, (year, year)).months) > 0
    return False


def _scenario_in(path: str) -> tuple[str, tuple[Run, ...]]:
    """The strongest scenario with precipitation, and its runs."""
    catalog = open_catalog(path)
    names = values_in(search(catalog, variable_id=[PRECIPITATION]), "experiment_id")
    scenarios = sorted(name for name in names if name.startswith(("ssp", "rcp")))
    if not scenarios:
        raise InputError(f"{path}: holds no pr for any SSP or RCP scenario. Add those files.")
    gcms = job.Gcms(catalog=path, scenario=scenarios[-1])
    return scenarios[-1], select_runs(catalog, gcms, [PRECIPITATION], [TEMPERATURE]).runs


def _years_of(runs: Sequence[Run]) -> NDArray:
    """The whole years of the first, to 2100, if it is local."""
    if runs and not any(map(is_remote, runs[0].paths)):
        with suppress(InputError):
            point = Request(PRECIPITATION, box=Extent(lat=(0, 0), lon=(0, 0)))
            months = [read_field(files[PRECIPITATION], point)["time"] for files in runs[0].files.values()]
            years, counts = np.unique(year_of(np.unique(np.concatenate(months))), return_counts=True)
            if len(whole := years[(counts == counts.max(initial=0)) & (years <= 2100)]):
                return whole
    return np.arange(1850, 2101)
