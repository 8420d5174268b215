"""`export` and `report`: commands that read published scenarios."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack, get_args

from downscaler.errors import InputError, suggest
from downscaler.outputs import exports
from downscaler.outputs.results import Version
from downscaler.pipeline.candidates import gcms_of
from downscaler.pipeline.session import JobLike, Options, Session, open_session

Kind = Literal["members", "series", "change-factors", "subset"]
DEFAULT_SUBSET = 5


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
    with open_session(job, None, **options) as session:
        scenario = gcms_of(session.job).scenario
        version, root = _published(session, scenario), session.results.root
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
            paths, members = ([exports.write_csv(table, target / "subset.csv")], table["realization"].tolist())
        members = list(range(count) if members is None else members)
        if not members or not all(0 <= number < count for number in members):
            raise InputError(f"--members: choose from 0 to {count - 1}.")
        if what != "subset":
            paths += (exports.write_members if what == "members" else exports.write_series)(
                folder, members, units, target
            )
        return paths


def report(job: JobLike, **options: Unpack[Options]) -> str:
    """Write one page across all the scenarios published under the job's output; returns its path."""
    from downscaler.outputs.report.across import PAGE, write_comparison

    with open_session(job, None, **options) as session:
        names = [name for name in session.results.names() if name.startswith(("ssp", "rcp"))]
        versions = {name: _published(session, name) for name in names or [gcms_of(session.job).scenario]}
        if len({version.summary["model"] for version in versions.values()}) > 1:
            raise InputError(
                f"{session.results.root.url}: {', '.join(names)} come from different trained models, "
                "so they do not compare. Run each scenario's job again."
            )
        write_comparison({name: version.folder for name, version in versions.items()}, session.results.root)
        return f"{session.results.root.url}/{PAGE}"


def _published(session: Session, scenario: str) -> Version:
    version = session.results.published(scenario)
    if version is None:
        raise InputError(f"{session.results.root.url}: {scenario} is not published. Run `downscaler run` first.")
    if damaged := version.damaged(read_all=False):
        raise InputError(f"{version.folder.url}/{damaged[0]} is missing or altered. `downscaler run` repairs it.")
    return version
