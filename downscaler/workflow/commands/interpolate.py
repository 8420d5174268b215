"""`interpolate`: map a gauge statistic onto a grid, with its uncertainty."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.words import suggest
from downscaler.grids.covariates import covariates
from downscaler.inputs.conventions import NoUnitsError
from downscaler.inputs.files import expand
from downscaler.inputs.gauges.gauge_values import read_column, read_yearly
from downscaler.inputs.sources import read_grid
from downscaler.inputs.target import read_record
from downscaler.model import surfaces
from downscaler.products.gauge_maps import factor_maps, level_maps, mean_map
from downscaler.products.gauge_statistics import monthly_factors, usable_gauges, yearly_values
from downscaler.stores import cf
from downscaler.stores.folder import whole_file

_MAPS = {"mean": mean_map, "gev": level_maps, "factors": factor_maps}  # by statistic
MOST_POINTS = 2 * 10**6


@dataclass(frozen=True)
class Interpolated:
    path: Path
    fits: dict[str, dict[str, Any]]
    log_scores: dict[str, float]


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
) -> Interpolated:
    """Write a CF NetCDF map; docs/gauges.md describes the arguments."""
    for given, known in ((statistic, _MAPS), (metric, ("auto", *surfaces.METRICS))):
        if given not in known:
            raise InputError(f"'{given}' is not known. {suggest(given, known)}")
    if (values is None) == (column is None) or (column and statistic != "mean"):
        raise InputError("Give either --values, or --column with the statistic `mean`.")
    if statistic == "factors" and grid is None:
        raise InputError("Factors compare the gauges with a precipitation grid. Name it with --grid.")
    if Path(to).exists() and b"written by downscaler" not in Path(to).read_bytes():
        raise InputError(f"{to}: exists and was not written by downscaler. Name another file.")
    try:
        positions, field = os.fspath(stations), read_grid(expand([os.fspath(grid)]), grid_units) if grid else None
    except NoUnitsError:
        raise InputError(f"{grid}: the file gives no units. Add them, for instance `--grid-units mm/day`.") from None
    table = read_column(positions, column, crs) if column else read_yearly(str(values), positions, crs)
    if table is None:
        paths = expand([str(values)])
        record = read_record(
            paths, job.Target(paths=tuple(paths), stations=positions, units=units, crs=crs), None, None
        )
        gauges, units = record.sites, "mm day-1"
        data = (
            monthly_factors(record, field, str(values)) if statistic == "factors" else yearly_values(record, statistic)
        )
    elif statistic == "factors":
        raise InputError(f"{values}: factors need monthly values.")
    else:
        gauges, data = table
    cells = Sites.of_grid(field["lat"].values, field["lon"].values) if field is not None else _grid_around(gauges, step)
    keep = usable_gauges(data, statistic, os.fspath(values or stations))
    terrain = (os.fspath(path) if path else None for path in (elevation, coast))
    known_at = covariates(gauges.subset(keep), cells, *terrain)
    dataset, fitted, scores = _MAPS[statistic](data[:, keep], known_at, cells, metric, units or "1")
    fits = {name: surface.facts for name, surface in fitted.items()}
    attrs = {
        "Conventions": "CF-1.11",
        "title": f"Gauge {statistic}, interpolated",
        "history": "written by downscaler",
        "fits": json.dumps(fits),
    }
    with whole_file(Path(to)) as partial:
        cf.prepared(dataset.merge(cf.site_axes(cells)).assign_attrs(attrs)).to_netcdf(partial)
    return Interpolated(Path(to), fits, scores)


def _grid_around(gauges: Sites, step: float | None) -> Sites:
    box = gauges.extent
    step = step or float(f"{max(np.ptp(box.lat), np.ptp(box.lon), 0.1) / 60:.1g}")
    lat, lon = (
        step * np.arange(np.floor(low / step) - 1, np.ceil(high / step) + 2) for low, high in (box.lat, box.lon)
    )
    if len(lat) * len(lon) > MOST_POINTS:
        raise InputError(f"--step {step:g}: the grid would have more than {MOST_POINTS:,} cells. Take a larger step.")
    return Sites.of_grid(lat.round(5), lon.round(5))
