"""Where the target's values are: cells of a grid, or gauges."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.geometry import DECIMALS, EARTH_RADIUS, Extent, contiguous, edges_of, on_sphere

_LEAST_FILL = 0.1  # of a lattice; gauges with rounded positions fill far less of theirs


@dataclass(frozen=True)
class Sites:
    """A frame of positions, `dims`, and the flat `index` of the sites within it."""

    dims: tuple[str, ...]  # (lat, lon), (y, x) or (station,)
    frame_lat: Annotated[Array, Dims(of=lambda sites: _axes_of("lat", sites.dims), units="degrees_north")]
    frame_lon: Annotated[Array, Dims(of=lambda sites: _axes_of("lon", sites.dims), units="degrees_east")]
    index: Annotated[Array, Dims("site")]
    elevation: Annotated[Array, Dims("site", units="m")]  # NaN where unknown
    names: tuple[str, ...] = ()  # of gauges

    @classmethod
    def of_grid(cls, lat: NDArray, lon: NDArray) -> "Sites":
        dims, size = (("lat", "lon"), lat.size * lon.size) if lat.ndim == 1 else (("y", "x"), lat.size)
        return cls(dims, lat, lon, np.arange(size), np.full(size, np.nan))

    @classmethod
    def of_positions(cls, positions: pd.DataFrame) -> "Sites":
        """Unnamed positions that fill a lattice are a grid; all others are gauges."""
        lat, lon = positions["lat"].to_numpy(), contiguous(positions["lon"].to_numpy())
        elevation = positions["elevation"].to_numpy()
        rows, columns = _lattice(lat), _lattice(lon)
        if "unnamed" in positions and rows and columns:
            height, width = len(rows[0]), len(columns[0])
            if len(lat) >= _LEAST_FILL * height * width:
                return cls(("lat", "lon"), rows[0], columns[0], rows[1] * width + columns[1], elevation)
        return cls(("station",), lat, lon, np.arange(len(lat)), elevation, tuple(positions.index))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def are_gauges(self) -> bool:
        return self.dims == ("station",)

    @property
    def is_rectilinear(self) -> bool:
        return self.dims == ("lat", "lon")

    @property
    def shape(self) -> tuple[int, ...]:
        if self.is_rectilinear:
            return len(self.frame_lat), len(self.frame_lon)
        return self.frame_lat.shape

    @cached_property
    def lat(self) -> NDArray:
        return self._at_sites(self.frame_lat[:, None] if self.is_rectilinear else self.frame_lat)

    @cached_property
    def lon(self) -> NDArray:
        return self._at_sites(self.frame_lon)

    @property
    def extent(self) -> Extent:
        return Extent(
            lat=(float(self.lat.min()), float(self.lat.max())), lon=(float(self.lon.min()), float(self.lon.max()))
        )

    @cached_property
    def edges(self) -> tuple[NDArray, NDArray]:
        """Of a rectilinear frame. A single row or column is as wide as the other axis's cells."""
        steps = np.concatenate([np.diff(self.frame_lat), np.diff(self.frame_lon), [0.25]])
        return edges_of(self.frame_lat, steps[0]).clip(-90, 90), edges_of(self.frame_lon, steps[0])

    @cached_property
    def area(self) -> NDArray:
        """[site], in km². Gauges count equally, as 1 each.

        A rectilinear cell has R² Δ(sin φ) Δλ. A curvilinear one has R² cos φ |∂(φ, λ)/∂(row, column)|.
        """
        if self.is_rectilinear:
            lat_edges, lon_edges = map(np.radians, self.edges)
            solid_angle = np.outer(np.diff(np.sin(lat_edges)), np.diff(lon_edges))
        elif self.are_gauges or min(self.shape) < 2:
            return np.ones(len(self))
        else:
            lat, lon = np.radians(self.frame_lat), np.radians(self.frame_lon)
            (lat_y, lat_x), (lon_y, lon_x) = np.gradient(lat), np.gradient(lon)
            solid_angle = np.abs(lat_y * lon_x - lat_x * lon_y) * np.cos(lat)
        return self._at_sites(EARTH_RADIUS**2 * solid_angle)

    @cached_property
    def points(self) -> NDArray:
        return on_sphere(self.lat, self.lon)

    def name(self, site: int) -> str:
        return self.names[site] if self.names else f"{self.lat[site]:g}N {self.lon[site]:g}E"

    def subset(self, keep: NDArray) -> "Sites":
        """A grid keeps its frame, so that its maps still line up with the user's own."""
        elevation = self.elevation[keep]
        if not self.are_gauges:
            return replace(self, index=self.index[keep], elevation=elevation)
        names = tuple(np.array(self.names, dtype=object)[keep])
        return Sites(self.dims, self.lat[keep], self.lon[keep], np.arange(len(names)), elevation, names)

    def to_frame(self, values: NDArray) -> NDArray:
        """[..., site] to [..., *shape], with NaN where there is no site."""
        size = int(np.prod(self.shape))
        if len(self) < size or len(self._stretches) > 1:
            maps = np.full((*values.shape[:-1], size), np.nan, dtype=np.result_type(values, np.float32))
            for sites, cells in self._stretches:
                maps[..., cells] = values[..., sites]
            values = maps
        return values.reshape(*values.shape[:-1], *self.shape)

    @cached_property
    def _stretches(self) -> list[tuple[slice, slice]]:
        """Sites that lie side by side, and their cells. Copying these is far quicker than indexing."""
        ends = [0, *(np.flatnonzero(np.diff(self.index) != 1) + 1), len(self)]
        return [(slice(start, end), slice(self.index[start], self.index[end - 1] + 1)) for start, end in pairwise(ends)]

    def from_frame(self, maps: NDArray) -> NDArray:
        """[..., *shape] to [..., site]."""
        leading = maps.shape[: maps.ndim - len(self.shape)]
        return maps.reshape(*leading, -1).take(self.index, axis=-1)

    def _at_sites(self, values: NDArray) -> NDArray:
        return self.from_frame(np.broadcast_to(values, self.shape))


def _axes_of(coordinate: str, dims: tuple[str, ...]) -> tuple[str, ...]:
    return (coordinate,) if coordinate in dims else dims


def _lattice(values: NDArray) -> tuple[NDArray, NDArray] | None:
    """An evenly spaced axis through all the values and their places on it, if there is one."""
    distinct = np.unique(values)
    if len(distinct) == 1:
        return distinct, np.zeros(len(values), dtype=int)
    gaps = np.diff(distinct)
    count = int(np.round(gaps / gaps.min()).sum())
    places = (values - distinct[0]) * count / np.ptp(distinct)
    if count > 20 * len(distinct) or np.abs(places - places.round()).max() > 0.1:
        return None
    axis = np.linspace(distinct[0], distinct[-1], count + 1).round(DECIMALS)
    axis[places.round().astype(int)] = values
    return axis, places.round().astype(int)
