"""A plain CSV table of days for each point."""

from pathlib import Path

from downscaler.core.variables import PET, PRECIPITATION
from downscaler.products.exports.forcing import TEMPERATURES, Forcing, append_rows

_HEADINGS = {PRECIPITATION: "pr_mm", **{name: f"{name}_degC" for name in TEMPERATURES}, PET: "pet_mm"}


def write_tables(forcing: Forcing, folder: Path) -> None:
    names = [name for name in _HEADINGS if name in forcing.store]
    paths = [folder / f"{point}.csv" for point in forcing.points["id"]]
    for path in paths:
        path.write_text(",".join(["date", *(_HEADINGS[name] for name in names)]) + "\n")
    for dates, fields in forcing.blocks(names):
        append_rows(paths, {"date": dates}, list(fields.values()), ",")
