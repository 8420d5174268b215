"""Fields, and the target itself, as series on the coarse grid."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.weights import source_edges, weights_for
from downscaler.inputs.credits import Credits
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.target import Record
from downscaler.stats.groups import area_mean, monthly_mean


@dataclass(frozen=True)
class CoarseField:
    months: Array  # ascending; may have gaps
    values: Array  # [month, cell]
    credits: Credits  # by file

    @property
    def where(self) -> str:
        return list_paths(list(self.credits))

    def at(self, months: NDArray) -> "CoarseField":
        return replace(self, months=months, values=self.values[np.searchsorted(self.months, months)])


def coarsen(field: xr.DataArray, grid: CoarseGrid, regridder: str, *, quantity: str) -> CoarseField:
    """Each cell's mean over the part of it that the field covers.

    Source cells that are always missing, such as the sea in ERA5-Land, do not count. One that is
    missing now and then blanks its coarse cell in those months: a mean over a changing area would
    pass for weather.
    """
    _require_cover(field, grid, quantity)
    values = field.values.reshape(len(field), -1)
    missing = np.isnan(values)
    never = missing.all(axis=0)
    weights = weights_for(field, grid, regridder) @ sparse.diags_array(1.0 * ~never)
    covered = weights.sum(axis=1)
    covered[covered == 0] = np.nan
    # A few months at a time, since SciPy copies them transposed.
    parts = np.array_split(np.where(missing, 0, values) if missing.any() else values, -(-len(values) // 16) or 1)
    means = np.vstack([(weights @ part.T).T for part in parts]) / covered
    at_times = np.flatnonzero(missing.any(axis=0) & ~never)
    means[0.01 * covered < (weights[:, at_times] @ missing[:, at_times].T).T] = np.nan
    return CoarseField(field["time"].values, means, field.attrs["credits"])


def coarsen_target(record: Record, grid: CoarseGrid, regridder: str, *, train: Years) -> CoarseField:
    """The target averaged over the sites that it has, in the cells that hold any.

    Wet and dry sites come and go in a gauge network, so a month's sites give the ratio to their
    own normal, and that ratio scales the normal of the whole cell.
    """
    sites = record.sites
    near = grid.whole_cells.holds(sites.lat, sites.lon)
    cell = grid.cell_of(sites.lat, sites.lon)
    if sites.is_rectilinear and min(sites.shape) > 1:
        frame = xr.DataArray(np.empty(sites.shape), [("lat", sites.frame_lat), ("lon", sites.frame_lon)])
        weights = weights_for(frame, grid, regridder)[:, sites.index]
    else:
        weights = sparse.csr_array((sites.area * near, (cell, np.arange(len(sites)))), (grid.size, len(sites)))
    training = within(record.months, train)
    normal = monthly_mean(record.values[training], record.months[training])[calendar_month(record.months)] + 1e-3
    valid = np.isfinite(record.values)
    found, expected, whole = ((weights @ part.T).T for part in (np.nan_to_num(record.values), normal * valid, normal))
    with np.errstate(invalid="ignore", divide="ignore"):
        overall = found.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True)
        means = np.where(expected > 0, found / expected, overall) * whole / weights.sum(axis=1)
    means[:, ~np.isin(np.arange(grid.size), cell[near])] = np.nan
    return CoarseField(record.months, means, record.credits)


def _require_cover(field: xr.DataArray, grid: CoarseGrid, quantity: str) -> None:
    """The field must cover the box, though not the whole of each coarse cell."""
    where = list_paths(list(field.attrs["credits"]))
    lat, lon = source_edges(field)
    if lat.ndim == 2:
        ring = [np.concatenate([c[0], c[:, -1], c[-1, ::-1], c[::-1, 0]]) for c in (lon, lat)]
        footprint = shapely.make_valid(shapely.Polygon(np.transpose(ring)))
    elif min(np.ptp(lat), np.ptp(lon)) == 0:
        raise InputError(
            f"{where}: {quantity} has a single row or column and no cell bounds, so the area that "
            "it covers is unknown. Supply at least two cells each way."
        )
    else:
        # A source on the far side of the Earth has cells both east and west of the box.
        steps = np.diff(field["lon"].values)
        holed = len(steps) > 1 and steps.max() > 5 * steps.min()
        footprint = shapely.Polygon() if holed else shapely.box(lon[0], lat[0], lon[-1], lat[-1])
    rows, columns = grid.lat_edges.clip(*grid.box.lat), grid.lon_edges.clip(*grid.box.lon)
    needed = shapely.box(columns[:-1], rows[:-1, None], columns[1:], rows[1:, None])
    uncovered = int((~shapely.covers(footprint.buffer(1e-3), needed)).sum())
    if uncovered:
        (south, north), (west, east) = grid.box.lat, grid.box.lon
        raise InputError(
            f"{where}: {quantity} leaves {uncovered} of {grid.size} coarse cells uncovered in the "
            f"box lat [{south:g}, {north:g}], lon [{west:g}, {east:g}]. "
            "Supply a larger area, or set a smaller `box:` for the predictor or `region:` for the job."
        )


def require_like_target(field: CoarseField, record: Record, coarse_grid: CoarseGrid, years: Years) -> None:
    """Refuse precipitation of another order than the target's, before standardising hides it."""
    sites, calendar = record.sites, np.unique(calendar_month(record.months))
    rows = within(field.months, years) & np.isin(calendar_month(field.months), calendar)
    if not rows.any():
        return
    own = area_mean(
        monthly_mean(field.values[rows], field.months[rows])[:, coarse_grid.cell_of(sites.lat, sites.lon)], sites.area
    )
    ratio = np.nanmean(own) / np.nanmean(area_mean(monthly_mean(record.values, record.months), sites.area))
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(
            f"{field.where}: its pr is {ratio:.3g} times that of {list_paths(list(record.credits))}. "
            "One of the two is not in the units it states: correct the file, or set `units:` under `target:`."
        )
