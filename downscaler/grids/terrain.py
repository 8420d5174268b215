"""Fields read off at the sites, and the terrain there."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.geometry import EARTH_RADIUS, Extent, wrap
from downscaler.core.sites import Sites
from downscaler.grids.bilinear import bilinear_weights
from downscaler.grids.weights import source_edges
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import list_paths, read_field
from downscaler.inputs.gridded.request import Request


def at_sites(field: xr.DataArray, sites: Sites) -> NDArray:
    """[..., lat, lon] to [..., site], bilinearly among the cells that have values.

    With w the bilinear weights, a site has Σ w f / Σ w over the cells where f is known, and NaN if there is none.
    """
    where = list_paths(list(field.attrs["credits"]))
    if field["lat"].ndim != 1:
        raise InputError(f"{where}: a curvilinear grid cannot be read off at the sites. Remap it first.")
    lon = wrap(sites.lon, float(field["lon"].mean()))
    outside = np.zeros(len(sites), dtype=bool)
    for position, edges in zip((sites.lat, lon), source_edges(field), strict=True):
        outside |= (position < edges[0] - 1e-3) | (position > edges[-1] + 1e-3)
    weights = bilinear_weights(field["lat"].values, field["lon"].values, sites.lat, lon)
    # A few gauges touch little of a fine grid, so only those cells are copied.
    cells = np.unique(weights.indices)
    rows, columns = np.unravel_index(cells, field.shape[-2:])
    values = field.values[..., rows, columns].reshape(-1, len(cells))
    to_sites, known = weights[:, cells].T, np.isfinite(values)
    total = known @ to_sites
    outside |= (total == 0).all(axis=0)
    if outside.any():
        raise InputError(f"{where}: leaves {outside.sum()} of {len(sites)} sites uncovered. Supply a larger area.")
    means = np.where(known, values, 0) @ to_sites / np.where(total > 0, total, np.nan)
    return np.ascontiguousarray(means).reshape(*field.shape[:-2], len(sites))


def terrain_at(orography: xr.DataArray, sites: Sites) -> dict[str, NDArray]:
    """Elevation (m), slope (m/m) and angle (radians from east to the line of steepest slope).

    With the height h on the sphere, ∇h = (∂h/∂λ / (R cos φ), ∂h/∂φ / R) by central differences.
    The slope is |∇h|, and the angle its direction within ±π/2, alike uphill and downhill.
    Each is [site]. A grid of one row or column gives only the elevation.
    """
    height = _at_target_scale(orography.isel(time=0), sites)
    elevation = at_sites(height, sites)
    if min(height.shape) < 2:
        return {"elevation": elevation}
    metres_per_degree = np.radians(1000 * EARTH_RADIUS)
    northward = height.differentiate("lat") / metres_per_degree
    eastward = height.differentiate("lon") / metres_per_degree / np.cos(np.radians(height["lat"]))
    north, east = (at_sites(height.copy(data=part.fillna(0).values), sites) for part in (northward, eastward))
    angle = (np.arctan2(north, east) + np.pi / 2) % np.pi - np.pi / 2
    return {"elevation": elevation, "slope": np.hypot(north, east), "angle": angle}


def _at_target_scale(height: xr.DataArray, sites: Sites) -> xr.DataArray:
    """A grid much finer than the target, as its moving mean over about one target cell. NaN does not count."""
    if not (sites.is_rectilinear and height["lat"].ndim == 1 and min(height.shape) > 1):
        return height
    window = []
    for axis, edges in zip(("lat", "lon"), sites.edges, strict=True):
        cells_across = int(np.diff(edges).mean() / np.diff(height[axis]).mean() + 0.01)
        window.append(cells_across if cells_across % 2 else cells_across + 1)  # odd, so that it is centred
    if max(window) == 1:
        return height
    from scipy.ndimage import uniform_filter

    mean = uniform_filter(height.fillna(0).values * 1.0, window)
    share_known = uniform_filter(height.notnull().values * 1.0, window)
    return height.copy(data=mean / np.where(share_known > 1e-6, share_known, np.nan))


def read_orography(path: str, box: Extent) -> xr.DataArray:
    return read_field(expand([path]), Request("orog", box=box))
