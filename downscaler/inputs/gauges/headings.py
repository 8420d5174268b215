"""What a table's column headings mean."""

import re
from functools import cache

DATE_KEYS = ("time", "date", "datetime", "valid_time", "timestamp", "year_month", "decimal_year")
YEAR_KEYS, MONTH_KEYS, DAY_KEYS = ("year", "yr", "yyyy"), ("month", "mon", "mo"), ("day", "dy")
TIME_KEYS = DATE_KEYS + YEAR_KEYS + MONTH_KEYS + DAY_KEYS
STATION_KEYS = (
    "station",
    "station_id",
    "code",
    "station_code",
    "id",
    "gauge",
    "gauge_id",
    "site",
    "site_id",
    "stn",
    "name",
    "station_name",
)
NORTH_KEYS = ("lat", "latitude", "y", "northing")
EAST_KEYS = ("lon", "longitude", "long", "lng", "x", "easting")
HEIGHT_KEYS = ("elevation", "elev", "altitude", "alt", "height")
_UNITS_IN_HEADING = re.compile(r"\s*[(\[](.*)[)\]]$|[_ ](mm|cm|km|m)$", re.IGNORECASE)


@cache
def key_of(heading: str) -> str:
    """A heading without its units, letter case or spacing: 'Precip (mm)' is 'precip'."""
    return re.sub(r"[\s_-]+", "_", _UNITS_IN_HEADING.sub("", heading.strip("# \xa0")).lower())


def units_of(heading: str) -> str | None:
    match = _UNITS_IN_HEADING.search(heading)
    return match and (match[1] or match[2])


def gauge_of(heading: str) -> str:
    """The id in the heading of one gauge's column: '007 (mm)' is '007'."""
    return heading.removesuffix(f" ({units_of(heading)})")
