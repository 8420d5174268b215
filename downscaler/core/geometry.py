"""Positions and areas on the sphere."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

EARTH_RADIUS = 6371.0  # km
DECIMALS = 5  # float32 and float64 spellings of one grid agree to about this


def wrap(lon: NDArray, centre: float) -> NDArray:
    """The same meridians, within 180 degrees of `centre`."""
    return lon - 360 * np.floor((lon - centre + 180) / 360)


def contiguous(lon: NDArray) -> NDArray:
    """The same meridians with no jump at 0 or 180 degrees; unchanged if there is none."""
    spellings = [lon, wrap(lon, 0), wrap(lon, 180)]
    return min(spellings, key=lambda spelled: round(np.ptp(spelled), 3))


def edges_of(centres: NDArray, lone_width: float = 0.0) -> NDArray:
    """[n + 1] edges halfway between n ascending centres. The outer cells reach as far out as in."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5]) * lone_width
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def on_sphere(lat: NDArray, lon: NDArray) -> NDArray:
    """[..., 3] positions in km: R (cos φ cos λ, cos φ sin λ, sin φ).

    The straight distance between two is 0.1% less than that over the ground at 1,000 km.
    """
    lat, lon = np.radians(lat), np.radians(lon)
    return EARTH_RADIUS * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


@dataclass(frozen=True)
class Extent:
    """South to north and west to east, in degrees. The eastern edge may lie beyond 360."""

    lat: tuple[float, float]
    lon: tuple[float, float]

    def widened(self, degrees: float) -> "Extent":
        lat = max(self.lat[0] - degrees, -90), min(self.lat[1] + degrees, 90)
        spare = min(degrees, (360 - self.lon[1] + self.lon[0]) / 2)
        return Extent(lat=lat, lon=(self.lon[0] - spare, self.lon[1] + spare))

    def holds(self, lat: Any, lon: Any) -> Any:
        """Which points lie in the box or on its edge."""
        east_of_edge = (lon - self.lon[0] + 1e-6) % 360
        in_lon = east_of_edge <= self.lon[1] - self.lon[0] + 2e-6
        return (lat >= self.lat[0] - 1e-6) & (lat <= self.lat[1] + 1e-6) & in_lon
