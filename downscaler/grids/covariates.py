"""What a place is like: its position in kilometres, its terrain and its distance to the coast."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from downscaler.core.errors import InputError
from downscaler.core.geometry import EARTH_RADIUS, on_sphere, wrap
from downscaler.core.sites import Sites
from downscaler.grids.terrain import read_orography, terrain_at
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.outlines import read_shapes

_COAST_STEP = 0.02  # degrees between the points that stand for a coastline


def covariates(gauges: Sites, grid: Sites, elevation: str | None, coast: str | None) -> list[dict[str, NDArray]]:
    """For the gauges, then for the grid. Each covariate is [site].

    Positions are in km on a sinusoidal projection about the gauges' mean longitude λ₀:
    east = R (λ - λ₀) cos φ, north = R φ. A gauge's own elevation wins over the grid's.
    """
    shore = KDTree(on_sphere(*_coast_points(coast))) if coast else None
    tables = []
    for sites in (gauges, grid):
        east = (wrap(sites.lon, gauges.lon.mean()) - gauges.lon.mean()) * np.cos(np.radians(sites.lat))
        table = {"east": EARTH_RADIUS * np.radians(east), "north": EARTH_RADIUS * np.radians(sites.lat)}
        if elevation:
            terrain = terrain_at(read_orography(elevation, sites.extent.widened(0.3)), sites)
            table["elevation"] = np.where(np.isnan(sites.elevation), terrain["elevation"], sites.elevation)
            table["slope"] = terrain.get("slope", np.zeros(len(sites)))
        if shore:
            table["distance to coast"] = shore.query(sites.points)[0]
        tables.append(table)
    return tables


def _coast_points(path: str) -> tuple[NDArray, NDArray]:
    """Along lines or the edges of polygons; or, from a land mask, the centres of the sea's cells."""
    if path.endswith((".nc", ".nc4", ".zarr")):
        mask = read_field(expand([path]), Request("sftlf", units="1")).isel(time=0)
        cells = Sites.of_grid(mask["lat"].values, mask["lon"].values)
        sea = ~(cells.from_frame(mask.values) >= np.nanmax(mask.values) / 2)
        if not sea.any():
            raise InputError(f"{path}: the land mask has no sea. Supply a larger area.")
        return cells.lat[sea], cells.lon[sea]
    merged = shapely.union_all(shapely.make_valid(read_shapes(path).geometry.values))
    lon, lat = shapely.get_coordinates(shapely.segmentize(merged, _COAST_STEP)).T
    return lat, lon
