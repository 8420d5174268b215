"""Raven's time series file, with a gauge for each point."""

import shutil
from pathlib import Path

from downscaler.core.variables import PET, PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.products.exports.forcing import Forcing, append_rows

_FORCING_TYPES = {  # Raven's name and units
    PRECIPITATION: ("PRECIP", "mm/d"),
    TEMPERATURE: ("TEMP_DAILY_AVE", "C"),
    TASMAX: ("TEMP_DAILY_MAX", "C"),
    TASMIN: ("TEMP_DAILY_MIN", "C"),
    PET: ("PET", "mm/d"),
}
_GAUGE = """
:Gauge {point.id}
  :Latitude {point.lat:.5f}
  :Longitude {point.lon:.5f}
  :Elevation {point.elevation:.1f}
  :MultiData
    {first} 00:00:00 1.0 {days}
    :Parameters {types}
    :Units {units}
"""


def write_raven(forcing: Forcing, folder: Path) -> None:
    """All gauges are in one file, so that a model's own can redirect to it: Raven limits nested redirections."""
    names = [name for name in _FORCING_TYPES if name in forcing.store]
    types, units = map(" ".join, zip(*(_FORCING_TYPES[name] for name in names), strict=True))
    parts = [folder / point for point in forcing.points["id"]]
    for point, part in zip(forcing.points.itertuples(), parts, strict=True):
        part.write_text(
            _GAUGE.format(point=point, first=forcing.dates[0], days=len(forcing.dates), types=types, units=units)
        )
    for _, fields in forcing.blocks(names):
        append_rows(parts, {}, list(fields.values()), " ")
    with (folder / "forcing.rvt").open("wb") as whole:
        whole.write(f"# {forcing.title}\n".encode())
        for part in parts:
            with part.open("rb") as gauge:
                shutil.copyfileobj(gauge, whole)
            whole.write(b"  :EndMultiData\n:EndGauge\n")
            part.unlink()
