"""`interpolate`: map a gauge statistic onto a grid, with its uncertainty."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.words import suggest
from downscaler.grids.covariates import covariates
from downscaler.grids.gauge_pairs import GaugePairs
from downscaler.inputs.conventions import NoUnitsError
from downscaler.inputs.files import expand, is_table
from downscaler.inputs.gauges.gauge_values import read_column, read_yearly
from downscaler.inputs.regions import read_regions
from downscaler.inputs.sources import read_grid
from downscaler.inputs.target import Record, read_record
from downscaler.model import surfaces
from downscaler.model.correction.fitting import LENGTHSCALES, GaugeCorrection
from downscaler.products.gauge_factors import factor_maps
from downscaler.products.gauge_maps import level_maps, mean_map
from downscaler.products.gauge_statistics import usable_gauges, yearly_values
from downscaler.stores import cf
from downscaler.stores.folder import whole_file

_MAPS = {"mean": mean_map, "gev": level_maps}  # by statistic
MOST_POINTS = 2 * 10**6


@dataclass(frozen=True)
class Interpolated:
    path: Path
    fits: dict[str, dict[str, Any]]
    log_scores: dict[str, float]
    basin_total: dict[str, float] | None = None  # mm, before and after the factors


def interpolate(
    stations: str | os.PathLike,
    *,
    to: str | os.PathLike,
    values: str | os.PathLike | None = None,
    column: str | None = None,
    statistic: str = "mean",
    units: str | None = None,
    grid: str | os.PathLike | None = None,
    grid_units: str | None = None,
    step: float | None = None,
    crs: str | None = None,
    elevation: str | os.PathLike | None = None,
    coast: str | os.PathLike | None = None,
    metric: str = "auto",
    outline: str | os.PathLike | None = None,
    basin_total: tuple[float, float] | None = None,
) -> Interpolated:
    """Write a CF NetCDF map; docs/gauges.md describes the arguments."""
    for given, known in ((statistic, (*_MAPS, "factors")), (metric, ("auto", *surfaces.METRICS))):
        if given not in known:
            raise InputError(f"'{given}' is not known. {suggest(given, known)}")
    if (values is None) == (column is None) or (column and statistic != "mean"):
        raise InputError("Give either --values, or --column with the statistic `mean`.")
    if statistic == "factors" and grid is None:
        raise InputError("Factors compare the gauges with a precipitation grid. Name it with --grid.")
    if statistic != "factors" and (outline or basin_total):
        raise InputError("--outline and --basin-total go only with the statistic `factors`.")
    if Path(to).exists() and b"written by downscaler" not in Path(to).read_bytes():
        raise InputError(f"{to}: exists and was not written by downscaler. Name another file.")
    try:
        positions, field = os.fspath(stations), read_grid(expand([os.fspath(grid)]), grid_units) if grid else None
    except NoUnitsError:
        raise InputError(f"{grid}: the file gives no units. Add them, for instance `--grid-units mm/day`.") from None
    heights, shore, basin = (os.fspath(path) if path else None for path in (elevation, coast, outline))
    table = None
    if column or is_table(str(values)):
        table = read_column(positions, column, crs) if column else read_yearly(str(values), positions, crs)
    if table is None:
        paths, listed = expand([str(values)]), positions if is_table(positions) else None
        record = read_record(paths, job.Target(paths=tuple(paths), stations=listed, units=units, crs=crs), None, None)
        if field is not None and statistic == "factors":
            gridded = _record_of(field)
            known_at = covariates(gridded.sites, gridded.sites, heights, shore)[1]
            return _factors(record, gridded, known_at, metric, job.Region(outline=basin), basin_total, Path(to))
        table, units = (record.sites, yearly_values(record, statistic)), "mm day-1"
    elif statistic == "factors":
        raise InputError(f"{values}: factors need monthly values.")
    gauges, data = table
    cells = Sites.of_grid(field["lat"].values, field["lon"].values) if field is not None else _grid_around(gauges, step)
    keep = usable_gauges(data, statistic, os.fspath(values or stations))
    at_both = covariates(gauges.subset(keep), cells, heights, shore)
    dataset, fitted, scores = _MAPS[statistic](data[:, keep], at_both, cells, metric, units or "1")
    fits = {name: surface.facts for name, surface in fitted.items()}
    _write(dataset, cells, statistic, fits, Path(to))
    return Interpolated(Path(to), fits, scores)


def _factors(
    gauges: Record,
    grid: Record,
    known_at: dict[str, NDArray],  # the cells' covariates
    metric: str,
    region: job.Region,
    basin_total: tuple[float, float] | None,
    to: Path,
) -> Interpolated:
    cells = replace(grid.sites, elevation=known_at.get("elevation", grid.sites.elevation))
    grid, every_month = replace(grid, sites=cells), np.ones(len(grid.months), dtype=bool)
    used = {name: known_at[name] for name in LENGTHSCALES if name in known_at and metric != "coordinates"}
    regions = read_regions(region, cells)
    correction = GaugeCorrection(GaugePairs.of(gauges, grid), used, regions.basin, basin_total).fit(grid, every_month)
    fits = {"factors": correction.fit or {}}
    _write(factor_maps(correction, cells), cells, "factors", fits, to)
    return Interpolated(to, fits, {}, correction.basin_totals(grid, every_month, regions))


def _record_of(field: xr.DataArray) -> Record:
    """At the cells that have values."""
    cells = Sites.of_grid(field["lat"].values, field["lon"].values)
    cells = cells.subset(cells.from_frame(np.isfinite(field.values).any(axis=0)))
    return Record(field["time"].values, cells.from_frame(field.values), cells, field.attrs["credits"])


def _write(dataset: xr.Dataset, cells: Sites, statistic: str, fits: dict[str, dict[str, Any]], to: Path) -> None:
    attrs = {
        "Conventions": "CF-1.11",
        "title": f"Gauge {statistic}, interpolated",
        "history": "written by downscaler",
        "fits": json.dumps(fits),
    }
    with whole_file(to) as partial:
        cf.prepared(dataset.merge(cf.site_axes(cells)).assign_attrs(attrs)).to_netcdf(partial)


def _grid_around(gauges: Sites, step: float | None) -> Sites:
    box = gauges.extent
    step = step or float(f"{max(np.ptp(box.lat), np.ptp(box.lon), 0.1) / 60:.1g}")
    lat, lon = (
        step * np.arange(np.floor(low / step) - 1, np.ceil(high / step) + 2) for low, high in (box.lat, box.lon)
    )
    if len(lat) * len(lon) > MOST_POINTS:
        raise InputError(f"--step {step:g}: the grid would have more than {MOST_POINTS:,} cells. Take a larger step.")
    return Sites.of_grid(lat.round(5), lon.round(5))
