"""Choosing the GCM runs that have what a job needs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from downscaler import job
from downscaler.core.errors import InputError, Problems
from downscaler.core.variables import DERIVED_FROM, PRECIPITATION
from downscaler.core.words import suggest
from downscaler.inputs.catalog.opening import resolve
from downscaler.inputs.files import is_remote

if TYPE_CHECKING:
    from intake_esm import esm_datastore

HISTORICAL = "historical"
_MONTHLY_TABLES = ("Amon", "mon", "", "Emon")
# In order of preference. The finer ones serve for months only from local files.
_TABLES = (*_MONTHLY_TABLES, "day", "Eday", "6hr", "6hrPlev", "3hr", "E3hr", "1hr", "E1hr")

Files = dict[str, dict[str, tuple[str, ...]]]  # by experiment, then variable


@dataclass(frozen=True)
class Run:
    source_id: str
    variant_label: str
    files: Files
    days: dict[str, tuple[str, ...]] = field(default_factory=dict)  # daily pr by experiment, if all of them have it

    def __str__(self) -> str:
        return f"{self.source_id} {self.variant_label}"

    @property
    def paths(self) -> list[str]:
        monthly = [path for held in self.files.values() for paths in held.values() for path in paths]
        return list(dict.fromkeys([*monthly, *(path for paths in self.days.values() for path in paths)]))


@dataclass(frozen=True)
class Selection:
    runs: tuple[Run, ...]
    left_out: dict[str, str]  # model or run, and why

    @property
    def first_runs(self) -> dict[str, Run]:
        return {run.source_id: run for run in reversed(self.runs)}


def search(catalog: "esm_datastore", **facets: Iterable[str]) -> "esm_datastore":
    """The assets that have one of the given values in each column, spelled exactly so."""
    return catalog.search(**{column: list(map(_literal, values)) for column, values in facets.items()})


def _literal(value: str) -> str:
    """Intake-ESM takes text with any of `*?$^` for a regular expression, and finds that anywhere in a cell."""
    return f"^{re.escape(value)}$" if set(value) & set("*?$^") else value


def values_in(catalog: "esm_datastore", column: str) -> set[str]:
    return set(catalog.df[column].unique())


def select_runs(
    catalog: "esm_datastore", gcms: job.Gcms, needed: Collection[str], optional: Collection[str] = ()
) -> Selection:
    """Raises nothing; see `require_runs`."""
    scenarios = list(dict.fromkeys([gcms.scenario, *gcms.common_to]))
    offers = _offers(catalog, gcms.models, [HISTORICAL, *scenarios], [*needed, *optional])
    runs, left_out = [], {}
    for model in sorted(gcms.models or values_in(catalog, "source_id")):
        if model in gcms.exclude:
            left_out[model] = "is in gcms.exclude"
            continue
        members = sorted(offers[model], key=_member_order)
        held = {member: _best_files(filter(_serves_months, offers[model][member]), gcms.catalog) for member in members}
        lacks = {member: _lacks(offers[model][member], held[member], needed, scenarios, gcms) for member in members}
        complete = [member for member in members if not lacks[member]]
        complete.sort(key=lambda member: HISTORICAL not in held[member])
        if not complete:
            left_out[model] = min(lacks.values(), key=len, default=f"lacks {', '.join(needed)} in {gcms.scenario}")
        elif len(complete) < gcms.runs:
            wanting = (m for m in members if lacks[m] and gcms.scenario in held[m])
            left_out |= {f"{model} {member}": lacks[member] for member in wanting}
        for member in complete[: gcms.runs]:
            files = {e: held[member][e] for e in (HISTORICAL, gcms.scenario) if e in held[member]}
            daily = _best_files((row for row in offers[model][member] if row.table_id == "day"), gcms.catalog)
            days = {e: daily[e][PRECIPITATION] for e in files if PRECIPITATION in daily.get(e, {})}
            runs.append(Run(model, member, files, days if len(days) == len(files) else {}))
    return Selection(tuple(runs), left_out)


def _offers(
    catalog: "esm_datastore", models: Collection[str] | None, experiments: list[str], variables: list[str]
) -> dict[str, dict[str, list]]:
    """The catalog's rows that could serve, by model and then by member.

    `require_all_on` is of no use here. It drops an incomplete run without saying what that lacks,
    and it cannot accept a variable's parts in its place, or a scenario without a history.
    """
    parts = [part for variable in variables for part in DERIVED_FROM.get(variable, ())]
    query = {"experiment_id": experiments, "variable_id": {*variables, *parts}}
    if models:
        query["source_id"] = models
    offers: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in search(catalog, **query).df.itertuples(index=False):
        offers[row.source_id][row.member_id].append(row)
    return offers


def _serves_months(row: Any) -> bool:
    return row.table_id in _MONTHLY_TABLES or (row.table_id in _TABLES and not is_remote(row.path))


def _passed_over(rows: list, files: Files, needed: Collection[str]) -> str:
    """So that a run is not said to lack what the user can see in the catalog."""
    lacking = (
        row for row in rows if row.variable_id in needed and row.variable_id not in files.get(row.experiment_id, {})
    )
    tables = sorted({f"{row.variable_id} in table {row.table_id}" for row in lacking})
    return f" (it has {', '.join(tables[:3])}; only monthly tables are read, and finer ones if local)" * bool(tables)


def _change_of_grid(rows: list, files: Files, needed: Collection[str], gcms: job.Gcms) -> str:
    grid_of = {resolve(row.path, gcms.catalog): row.grid_label for row in rows}
    for variable in needed:
        paths = (files.get(experiment, {}).get(variable) for experiment in (HISTORICAL, gcms.scenario))
        grids = [grid_of[held[0]] for held in paths if held]
        if all(grids) and len(set(grids)) > 1:
            return f"is incomplete: its {variable} is on different grids, {grids[0]} in history and {grids[1]} after it"
    return ""


def require_runs(selection: Selection, catalog: "esm_datastore", gcms: job.Gcms) -> None:
    """A model that the job names must be usable, and some model must be."""
    problems, known = Problems(), values_in(catalog, "source_id")
    experiments = values_in(catalog, "experiment_id")
    if gcms.scenario not in experiments:
        raise InputError(f"{gcms.catalog}: has no scenario '{gcms.scenario}'. {suggest(gcms.scenario, experiments)}")
    for model in (*(gcms.models or ()), *gcms.exclude):
        if model not in known:
            problems.messages.append(f"{gcms.catalog}: has no model '{model}'. {suggest(model, known)}")
        elif model in selection.left_out and model not in gcms.exclude:
            problems.messages.append(
                f"{gcms.catalog}: {model} {selection.left_out[model]}. Add the files, or drop it from `gcms.models`."
            )
    problems.raise_any()
    require_any(selection, gcms)


def require_any(selection: Selection, gcms: job.Gcms) -> None:
    if not selection.runs:
        reasons = "; ".join(f"{name} {why}" for name, why in list(selection.left_out.items())[:8])
        raise InputError(f"{gcms.catalog}: no run has all that the job needs: {reasons}.")


def holds(variables: Collection[str], wanted: str) -> bool:
    return wanted in variables or all(v in variables for v in DERIVED_FROM.get(wanted, (wanted,)))


def _member_order(member: str) -> tuple:
    """By physics, forcing and initialisation, then by number, so that r10 follows r9."""
    return [int(number) for number in re.findall(r"\d+", member)][::-1], member


def _best_files(offered: Iterable, catalog: str) -> Files:
    """For each experiment and variable: one table, one grid and the newest version."""
    rows, experiments_on = list(offered), defaultdict(set)
    for row in rows:
        experiments_on[row.variable_id, row.grid_label].add(row.experiment_id)

    def rank(row: Any) -> tuple:
        # A change of grid between history and scenario would pass for a change of climate, and
        # regridded output ('gr') is always on a grid that can be read.
        grid = row.grid_label
        shared = len(experiments_on[row.variable_id, grid])
        return _TABLES.index(row.table_id), -shared, not grid.startswith("gr"), grid, -_number(row.version)

    groups = defaultdict(list)
    for row in rows:
        groups[row.experiment_id, row.variable_id].append((rank(row), row.path))
    files: Files = defaultdict(dict)
    for (experiment, variable), ranked in groups.items():
        best = min(ranked)[0]
        files[experiment][variable] = tuple(sorted({resolve(p, catalog) for r, p in ranked if r == best}))
    return dict(files)


def _number(version: str) -> int:
    return int(match[0]) if (match := re.search(r"\d+", version)) else 0


def _lacks(rows: list, files: Files, needed: Collection[str], scenarios: list[str], gcms: job.Gcms) -> str:
    """Why the run cannot serve; empty if it can."""
    experiments = [*scenarios, *([HISTORICAL] if HISTORICAL in files else [])]
    gaps = {e: [v for v in needed if not holds(files.get(e, {}), v)] for e in experiments}
    reasons = [f"{', '.join(variables)} in {e}" for e, variables in gaps.items() if variables]
    if reasons:
        return "lacks " + " and ".join(reasons) + _passed_over(rows, files, needed)
    if changes := _change_of_grid(rows, files, needed, gcms):
        return changes
    # A local file may hold history and scenario in one, which only reading it can tell.
    remote = any(is_remote(path) for paths in files[gcms.scenario].values() for path in paths)
    if HISTORICAL not in files and remote and not gcms.reference:
        return "is incomplete: it has no historical part. `gcms.reference` admits it"
    return ""
