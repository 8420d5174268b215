"""A box of latitude and longitude."""

from typing import Any

from pydantic import field_validator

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

    def widened(self, degrees: float) -> "Box":
        lat = max(self.lat[0] - degrees, -90), min(self.lat[1] + degrees, 90)
        spare = min(degrees, (360 - self.lon[1] + self.lon[0]) / 2)
        return Box(lat=lat, lon=(self.lon[0] - spare, self.lon[1] + spare))

    def holds(self, lat: Any, lon: Any) -> Any:
        """Which points lie in the box or on its edge."""
        east_of_edge = (lon - self.lon[0] + 1e-6) % 360
        in_lon = east_of_edge <= self.lon[1] - self.lon[0] + 2e-6
        return (lat >= self.lat[0] - 1e-6) & (lat <= self.lat[1] + 1e-6) & in_lon
