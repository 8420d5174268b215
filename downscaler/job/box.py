"""A box of latitude and longitude."""

from pydantic import field_validator

from downscaler.core.geometry import Extent
from downscaler.job.section import Section


class Box(Section):
    lat: tuple[float, float]
    """Southern and northern edge, in degrees."""
    lon: tuple[float, float]
    """Western and eastern edge, in either convention; `[350, 10]` crosses the meridian."""

    @field_validator("lat")
    @classmethod
    def _south_to_north(cls, lat: tuple[float, float]) -> tuple[float, float]:
        if max(map(abs, lat)) > 90:
            raise ValueError("latitudes lie between -90 and 90. Are lat and lon swapped?")
        return min(lat), max(lat)

    @field_validator("lon")
    @classmethod
    def _west_to_east(cls, lon: tuple[float, float]) -> tuple[float, float]:
        west, east = lon
        if max(map(abs, lon)) > 720 or east - west > 360:
            raise ValueError("longitudes lie between -180 and 360.")
        if west > east and west - east <= 180:
            raise ValueError(f"write the western edge first: [{east:g}, {west:g}].")
        return west, east + 360 * (east < west)

    @property
    def extent(self) -> Extent:
        return Extent(self.lat, self.lon)
