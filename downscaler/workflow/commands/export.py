"""`export`: a published scenario as NetCDF and CSV, and its days as hydrology models read them."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, cast, get_args

import pandas as pd

from downscaler.core.calendars import Years
from downscaler.core.errors import InputError
from downscaler.core.words import suggest
from downscaler.products import exports
from downscaler.products.exports.days import DayOptions, Format, write_days
from downscaler.products.exports.points import By
from downscaler.products.exports.subset import members_in, spanning_subset
from downscaler.products.exports.text import write_csv
from downscaler.stores import cf
from downscaler.stores.folder import Folder
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import gcms_of

Kind = Literal["members", "series", "change-factors", "subset", Format]
DEFAULT_SUBSET = 5
_OF_DAYS = get_args(Format)
_STORES_READ = {
    "members": ("ensemble", "temperature", "series", "extremes"),
    "series": ("series", "extremes"),
    "change-factors": ("extremes",),
    "subset": ("series", "extremes"),
} | dict.fromkeys(_OF_DAYS, ("daily", "daily_series", "observed", "series", "extremes"))
_GOES_WITH = {"by": ("raven", "swat", "table"), "years": _OF_DAYS, "grid": ("wflow",), "elevation": ("raven", "swat")}


def export(
    job: JobLike,
    what: Kind,
    *,
    to: str | os.PathLike | None = None,
    members: Sequence[int] | None = None,
    subset: int | None = None,
    units: exports.Units = "mm/day",
    by: By | None = None,
    years: Years | None = None,
    grid: str | os.PathLike | None = None,
    elevation: float | None = None,
    **options: Unpack[Options],
) -> list[Path]:
    """Write files from the job's published scenario, and return their paths.

    `members` are values of `realization`; `subset` instead picks that many, from dry to wet.
    `by`, `years`, `grid` and `elevation` are for days; docs/hydrology.md describes them.
    """
    of_days = DayOptions(by, years, None if grid is None else os.fspath(grid), elevation)
    _require_fitting(what, units, of_days)
    with opened(job, None, **options) as (job, workplace):
        scenario = gcms_of(job).scenario
        version, root = workplace.published(scenario, *_STORES_READ[what]), workplace.results.root
        folder, count = version.folder, version.summary["members"]
        target = Path(to or Path(root.path() if root.is_local else ".", "export", scenario))
        if what == "change-factors":
            return exports.write_change_factors(folder, target)
        if members is not None and (subset is not None or what == "subset"):
            raise InputError("Give either --members or --subset, not both.")
        if what in _OF_DAYS:
            chosen = _chosen_days(folder, members, subset, all_by_default=what == "table")
            return write_days(folder, cast(Format, what), chosen, of_days, target / what)
        paths = []
        if members is None and (subset is not None or what != "series"):
            table = spanning_subset(folder, _size_of(subset, count, f"the ensemble has {count} members"))
            paths, members = [write_csv(table, target / "subset.csv")], table["realization"].tolist()
        members = list(range(count) if members is None else members)
        if not members or not all(0 <= number < count for number in members):
            raise InputError(f"--members: choose from 0 to {count - 1}.")
        if what != "subset":
            write = exports.write_members if what == "members" else exports.write_series
            paths += write(folder, members, units, target)
        return paths


def _require_fitting(what: str, units: str, of_days: DayOptions) -> None:
    choices: list[tuple[str, Any]] = [(what, Kind), (units, exports.Units), (of_days.by or "sites", By)]
    for given, known in choices:
        if given not in get_args(known):
            raise InputError(f"Cannot export '{given}'. {suggest(given, get_args(known))}")
    for option, kinds in _GOES_WITH.items():
        if getattr(of_days, option) is not None and what not in kinds:
            raise InputError(f"--{option} goes only with {', '.join(kinds)}.")
    if units != "mm/day" and what in _OF_DAYS:
        raise InputError(f"--units {units}: {what} is written in days.")
    if not math.isfinite(of_days.elevation or 0):
        raise InputError(f"--elevation {of_days.elevation}: give a height in metres.")


def _size_of(subset: int | None, most: int, limit: str) -> int:
    if subset is not None and not 1 <= subset <= most:
        raise InputError(f"--subset {subset}: {limit}.")
    return subset or min(DEFAULT_SUBSET, most)


def _chosen_days(
    folder: Folder, members: Sequence[int] | None, subset: int | None, *, all_by_default: bool
) -> pd.DataFrame:
    """Among the members that have days, with weights that sum to one."""
    if "daily_series.zarr" not in folder.names():
        raise InputError(f"{folder.url}: holds no days. Add `daily:` to the job, and run it again.")
    among = members_in(cf.open_store(folder / "daily_series.zarr"))
    if members is None:
        size = _size_of(subset, len(among), f"only {len(among)} members have days")
        takes_all = size == len(among) or (all_by_default and subset is None)
        return among if takes_all else spanning_subset(folder, size, among)
    numbers = among["realization"].tolist()
    if not len(members) or not set(members) <= set(numbers):
        shown = ", ".join(map(str, numbers[:20])) + (" and more" if len(numbers) > 20 else "")
        raise InputError(f"--members: only {shown} have days. A larger `daily.draws` gives more.")
    chosen = among[among["realization"].isin(members)]
    return chosen.assign(weight=chosen["weight"] / chosen["weight"].sum())
