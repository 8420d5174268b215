"""Basin outlines: GeoJSON, GeoPackage or shapefile, in any CRS."""

import os
import sys
import threading
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.core.geometry import EARTH_RADIUS, Extent, contiguous, wrap
from downscaler.core.sites import Sites
from downscaler.inputs.files import expand, reading

NAME_FIELDS = ("name", "subbasin", "basin", "hybas_id", "id")
_LOADING = threading.Lock()


def _load_gdal() -> None:
    """Outside an activated environment, conda's GDAL prints an error as it loads, unless told where PROJ's data are.

    It keeps what it is told, so the variable is set only for that moment.
    """
    database = Path(sys.prefix, "share", "proj")
    with _LOADING:
        if "pyogrio" in sys.modules or "PROJ_DATA" in os.environ or not database.is_dir():
            return
        os.environ["PROJ_DATA"] = str(database)
        try:
            import_module("pyogrio")
        finally:
            del os.environ["PROJ_DATA"]


def read_shapes(path: str) -> Any:
    """A GeoDataFrame in degrees."""
    _load_gdal()
    import geopandas

    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # GDAL's remarks on ring order and the like
        frame = geopandas.read_file(expand([path])[0])
    if "geometry" not in frame or frame.empty:
        raise InputError(f"{path}: holds no shapes. Supply GeoJSON, a GeoPackage or a shapefile.")
    if frame.crs is not None:
        frame = frame.to_crs("EPSG:4326")
    if not (np.abs(frame.total_bounds) <= [360, 90, 360, 90]).all():
        raise InputError(
            f"{path}: its coordinates are not degrees, and it does not say what they are. "
            "Save it with its coordinate system; a shapefile needs its .prj file."
        )
    return frame


def read_outlines(path: str) -> dict[str, Any]:
    """Polygons in degrees by name. Features that share a name are joined."""
    frame = read_shapes(path)
    frame = frame[frame.geom_type.isin(["Polygon", "MultiPolygon"])]
    if frame.empty:
        raise InputError(f"{path}: holds no polygon. Supply the outline as an area, not as lines or points.")
    fields = {str(column).lower(): column for column in frame}
    field = next((fields[name] for name in NAME_FIELDS if name in fields), None)
    names = frame[field].fillna("unnamed") if field else range(1, len(frame) + 1)
    parts: dict[str, list[Any]] = {}
    for name, polygon in zip(names, frame.geometry, strict=True):
        parts.setdefault(str(name), []).append(polygon)
    centre = contiguous(shapely.get_coordinates(frame.geometry)[:, 0]).mean()
    return {name: _joined(polygons, centre) for name, polygons in parts.items()}


def read_outline(path: str) -> Any:
    return shapely.union_all(list(read_outlines(path).values()))


def _joined(polygons: list[Any], centre: float) -> Any:
    moved = shapely.transform(polygons, lambda xy: np.c_[wrap(xy[:, 0], centre), xy[:, 1]])
    return shapely.union_all(shapely.make_valid(moved))


def bounding_box(outline: Any) -> Extent:
    west, south, east, north = outline.bounds
    return Extent(lat=(south, north), lon=(west, east))


def share_inside(outline: Any, sites: Sites) -> NDArray:
    """The share of each cell within the outline; 0 or 1 for gauges and curvilinear cells."""
    lon = wrap(sites.lon, outline.centroid.x)
    shapely.prepare(outline)
    if not sites.is_rectilinear:
        return shapely.intersects_xy(outline, lon, sites.lat).astype(float)
    rows, columns = np.unravel_index(sites.index, sites.shape)
    lat_edges, lon_edges = sites.edges
    shift = lon - sites.lon
    cells = shapely.box(
        lon_edges[columns] + shift, lat_edges[rows], lon_edges[columns + 1] + shift, lat_edges[rows + 1]
    )
    share = shapely.contains(outline, cells).astype(float)
    cut = shapely.intersects(outline, cells) & (share == 0)
    share[cut] = shapely.area(shapely.intersection(outline, cells[cut])) / shapely.area(cells[cut])
    return np.where(share > 1e-6, share, 0)


def area_of(outline: Any) -> float:
    """In km², on the sphere that the cells' areas use: R² times the area in the plane (λ, sin φ).

    That projection keeps areas but bends straight edges, so these are first cut into short ones.
    """
    equal_area = shapely.transform(
        shapely.segmentize(outline, 0.1), lambda xy: np.c_[np.radians(xy[:, 0]), np.sin(np.radians(xy[:, 1]))]
    )
    return float(EARTH_RADIUS**2 * equal_area.area)
