"""SWAT+'s measured weather: for each kind a list of files, and a file for each point."""

from pathlib import Path

import pandas as pd

from downscaler.core.variables import PET, PRECIPITATION, TASMAX, TASMIN
from downscaler.products.exports.forcing import Forcing, append_rows

_KINDS = {  # by the list's name: the suffix of its files, and their columns
    "pcp.cli": ("pcp", (PRECIPITATION,)),
    "tmp.cli": ("tem", (TASMAX, TASMIN)),
    "pet.cli": ("pet", (PET,)),
}
_HEADING = """\
{title}
nbyr tstep lat lon elev
{years} 0 {point.lat:.5f} {point.lon:.5f} {point.elevation:.1f}
"""


def write_swat(forcing: Forcing, folder: Path) -> None:
    first, last = pd.DatetimeIndex(forcing.dates[[0, -1]]).year
    for list_name, (suffix, names) in _KINDS.items():
        paths = [folder / f"{point}.{suffix}" for point in forcing.points["id"]]
        # SWAT+ finds a file in its list by bisection.
        (folder / list_name).write_text(
            "\n".join([forcing.title, "filename", *sorted(path.name for path in paths), ""])
        )
        for point, path in zip(forcing.points.itertuples(), paths, strict=True):
            path.write_text(_HEADING.format(title=forcing.title, years=last - first + 1, point=point))
        for dates, fields in forcing.blocks(names):
            days = pd.DatetimeIndex(dates)
            append_rows(paths, {"year": days.year.values, "day": days.dayofyear.values}, list(fields.values()), " ")
