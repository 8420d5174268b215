"""`export`: a published scenario's members, series and change factors as NetCDF and CSV."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack, get_args

from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.products import exports
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import gcms_of

Kind = Literal["members", "series", "change-factors", "subset"]
DEFAULT_SUBSET = 5
_STORES_READ = {
    "members": ("ensemble", "temperature", "series", "extremes"),
    "series": ("series", "extremes"),
    "change-factors": ("extremes",),
    "subset": ("series", "extremes"),
}


def export(
    job: JobLike,
    what: Kind,
    *,
    to: str | os.PathLike | None = None,
    members: Sequence[int] | None = None,
    subset: int | None = None,
    units: exports.Units = "mm/day",
    **options: Unpack[Options],
) -> list[Path]:
    """Write files from the job's published scenario, and return their paths.

    `members` are values of `realization`; `subset` instead picks that many, from dry to wet.
    """
    for given, known in ((what, get_args(Kind)), (units, get_args(exports.Units))):
        if given not in known:
            raise InputError(f"Cannot export '{given}'. {suggest(given, known)}")
    with opened(job, None, **options) as (job, workplace):
        scenario = gcms_of(job).scenario
        version, root = workplace.published(scenario, *_STORES_READ[what]), workplace.results.root
        folder, count = version.folder, version.summary["members"]
        target = Path(to or Path(root.path() if root.is_local else ".", "export", scenario))
        if what == "change-factors":
            return exports.write_change_factors(folder, target)
        if members is not None and (subset is not None or what == "subset"):
            raise InputError("Give either --members or --subset, not both.")
        paths = []
        if members is None and (subset is not None or what != "series"):
            subset = min(DEFAULT_SUBSET, count) if subset is None else subset
            if not 1 <= subset <= count:
                raise InputError(f"--subset {subset}: the ensemble has {count} members.")
            table = exports.spanning_subset(folder, subset)
            paths, members = [exports.write_csv(table, target / "subset.csv")], table["realization"].tolist()
        members = list(range(count) if members is None else members)
        if not members or not all(0 <= number < count for number in members):
            raise InputError(f"--members: choose from 0 to {count - 1}.")
        if what != "subset":
            write = exports.write_members if what == "members" else exports.write_series
            paths += write(folder, members, units, target)
        return paths
