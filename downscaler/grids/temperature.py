"""Monthly temperature at the sites, from gauges or from a grid."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.bands import stretches_of
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.grids.terrain import at_sites
from downscaler.inputs.target import LEAST_YEARS, Record
from downscaler.stats.groups import area_mean, monthly_anomalies, monthly_mean
from downscaler.stats.kriging import nearest_cells
from downscaler.stats.linear import fill_gaps

LAPSE_RATE = 0.0065  # K per metre, as in the standard atmosphere
FURTHEST = 500.0  # km from a site to the record that stands for it
_NEIGHBOURS = 6
_PRIOR_HEIGHT = 500.0  # m; the prior lapse rate counts as one gauge that stands so far above its neighbours
_SAME_PLACE = 1.0  # km


def from_gauges(record: Record, sites: Sites, lapse_rate: float) -> NDArray:
    """[month, gauge] with gaps to [month, site] without.

    A gauge's gaps get the anomalies that the others imply. Any other site has Σ w (x - Γ[m] (its height - theirs))
    over its neighbours, with w as the inverse square of the distance. Γ is fitted by calendar month to how each
    gauge differs from its own neighbours, about the prior `lapse_rate`.
    """
    values, months, gauges, calendar = record.values, record.months, record.sites, calendar_month(record.months)
    years = np.min([np.isfinite(values[calendar == month]).sum(axis=0) for month in np.unique(calendar)], axis=0)
    if not (years >= LEAST_YEARS).any():
        raise InputError(
            f"{next(iter(record.credits))}: no gauge has temperature for {LEAST_YEARS} years in each calendar month. "
            "Supply more."
        )
    values, gauges = values[:, years >= LEAST_YEARS], gauges.subset(years >= LEAST_YEARS)
    # A gauge that saw only warm years must not seem a warm place.
    shared = area_mean(monthly_anomalies(values, months), gauges.area)[:, None]
    normal = monthly_mean(values - shared, months)
    filled = normal[calendar] + shared + fill_gaps(values - normal[calendar] - shared)

    rate = np.full(12, lapse_rate)
    if len(gauges) > 1:
        near, weights = _neighbours(gauges, gauges, skip=1)
        above = np.nan_to_num(gauges.elevation - np.sum(gauges.elevation[near] * weights, axis=1))
        colder = np.nan_to_num(np.sum(normal[:, near] * weights, axis=2) - normal)
        rate = (colder @ above + lapse_rate * _PRIOR_HEIGHT**2) / (above @ above + _PRIOR_HEIGHT**2)
    near, weights = _neighbours(gauges, sites)
    climb = np.sum(np.nan_to_num(sites.elevation[:, None] - gauges.elevation[near]) * weights, axis=1)
    moved = sum(filled[:, column] * weight for column, weight in zip(near.T, weights.T, strict=True))
    moved = moved - np.outer(rate[calendar], climb)
    own = same_gauges(gauges, sites)
    moved[:, own >= 0] = filled[:, own[own >= 0]]
    return moved.astype(np.float32)


def from_grid(record: Record, sites: Sites, lapse_rate: float, orography: xr.DataArray | None) -> NDArray:
    """[month, cell] to [month, site], bilinearly, and moved from the height of the `orography` to the sites' own.

    A grid that is finer than the orography has a surface of its own, and is not moved. A curvilinear one is read at
    the nearest cell. Gaps get the anomalies that the other sites imply.
    """
    grid, months = record.sites, record.months
    if grid.is_rectilinear and len(grid) > 1:
        axes = [("time", months), ("lat", grid.frame_lat), ("lon", grid.frame_lon)]
        field = xr.DataArray(grid.to_frame(record.values), axes, attrs={"credits": record.credits})
        values = np.vstack(
            [at_sites(field[rows], sites).astype(np.float32) for rows in stretches_of(months, len(sites))]
        )
    else:
        held = np.isfinite(record.values).any(axis=0)
        require_near(grid.subset(held), sites, "cell with temperature")
        values = record.values[:, held][:, nearest_cells(grid.points[held], sites.points, 1)[:, 0]].astype(np.float32)
    if (
        orography is not None
        and grid.is_rectilinear
        and _spacing(grid.frame_lat) > 0.9 * _spacing(orography["lat"].values)
    ):
        values -= lapse_rate * np.nan_to_num(sites.elevation - at_sites(orography, sites))
    if np.isnan(values).any():
        normal = monthly_mean(values, months)[calendar_month(months)]
        values = normal + fill_gaps(values - normal)
    return values


def _spacing(axis: NDArray) -> float:
    return float(np.ptp(axis)) / max(len(axis) - 1, 1)


def same_gauges(record: Sites, sites: Sites) -> NDArray:
    """[site]: the record's gauge that has its name and its place, or -1."""
    by_name = {name: number for number, name in enumerate(record.names)}
    found = np.array([by_name.get(name, -1) for name in sites.names] or [-1] * len(sites))
    return np.where(np.linalg.norm(record.points[found] - sites.points, axis=1) < _SAME_PLACE, found, -1)


def require_near(record: Sites, sites: Sites, what: str) -> None:
    nearest = nearest_cells(record.points, sites.points, 1)[:, 0]
    distance = np.linalg.norm(record.points[nearest] - sites.points, axis=1)
    if distance.max() > FURTHEST:
        raise InputError(
            f"{sites.name(int(distance.argmax()))} is {distance.max():.0f} km from the nearest {what}, and the limit "
            f"is {FURTHEST:.0f}. Supply a record that covers it, or set a smaller `region:`."
        )


def _neighbours(gauges: Sites, sites: Sites, skip: int = 0) -> tuple[NDArray, NDArray]:
    require_near(gauges, sites, "gauge with enough temperature")
    near = nearest_cells(gauges.points, sites.points, _NEIGHBOURS + skip)[:, skip:]
    weights = 1 / (np.sum((gauges.points[near] - sites.points[:, None]) ** 2, axis=2) + _SAME_PLACE**2)
    return near, weights / weights.sum(axis=1, keepdims=True)
