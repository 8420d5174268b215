"""Fields, and the target itself, as series on the coarse grid."""

import dataclasses
from dataclasses import dataclass, replace

import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.weights import source_edges, weights_for
from downscaler.inputs.credits import Credits
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.target import Record
from downscaler.stats.groups import monthly_mean


@dataclass(frozen=True)
class CoarseField:
    months: Array  # ascending; may have gaps
    values: Array  # [month, cell]
    credits: Credits = dataclasses.field(compare=False)  # by file

    @property
    def where(self) -> str:
        return list_paths(list(self.credits))

    def at(self, months: NDArray) -> "CoarseField":
        return replace(self, months=months, values=self.values[np.searchsorted(self.months, months)])


def coarsen(field: xr.DataArray, grid: CoarseGrid, regridder: str, *, quantity: str) -> CoarseField:
    _require_cover(field, grid, quantity)
    return cell_means(field, grid, regridder)


def cell_means(field: xr.DataArray, grid: CoarseGrid, regridder: str) -> CoarseField:
    """Each cell's mean over the part of it that the field covers.

    Source cells that are always missing, such as the sea in ERA5-Land, do not count. One that is
    missing now and then blanks its coarse cell in those months: a mean over a changing area would
    pass for weather.
    """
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


def target_weights(sites: Sites, grid: CoarseGrid, regridder: str) -> sparse.csr_array:
    """[cell, site]. Only the cells that hold a site have any."""
    near = grid.whole_cells.holds(sites.lat, sites.lon)
    cell = grid.cell_of(sites.lat, sites.lon)
    if not sites.is_rectilinear or min(sites.shape) == 1:
        return sparse.csr_array((sites.area * near, (cell, np.arange(len(sites)))), (grid.size, len(sites)))
    frame = xr.DataArray(np.empty(sites.shape), [("lat", sites.frame_lat), ("lon", sites.frame_lon)])
    holds_a_site = np.isin(np.arange(grid.size), cell[near])
    return sparse.csr_array(
        sparse.diags_array(1.0 * holds_a_site) @ weights_for(frame, grid, regridder)[:, sites.index]
    )


def coarsen_target(
    record: Record, weights: sparse.csr_array, training: NDArray, hidden: NDArray | bool = False
) -> CoarseField:
    """The target averaged over the sites that it has. `training` [month] marks the months of the normals.

    Wet and dry sites come and go in a gauge network, so a month's sites give the ratio to their own
    normals n, and that scales the normal of the whole cell: (Σ w y / Σ w n, over sites with a value) × Σ w n / Σ w.
    A site with no normal does not count, and one that is `hidden` [site] counts as having no values.
    """
    normal = monthly_mean(record.values[training], record.months[training])[calendar_month(record.months)] + 1e-3
    known = np.isfinite(normal)
    valid = known & np.isfinite(record.values) & np.logical_not(hidden)

    def total(values: NDArray | float, counted: NDArray) -> NDArray:
        return (weights @ np.where(counted, values, 0).T).T

    found, expected = total(record.values, valid), total(normal, valid)
    with np.errstate(invalid="ignore", divide="ignore"):
        overall = np.nan_to_num(found.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True), nan=1)
        means = np.where(expected > 0, found / expected, overall) * total(normal, known) / total(1.0, known)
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
