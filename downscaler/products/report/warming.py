"""Warming levels, pooled over scenarios."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, by_year, year_of
from downscaler.core.variables import PRECIPITATION
from downscaler.products.extremes.blocks import Estimate
from downscaler.products.extremes.events import passes
from downscaler.products.extremes.evidence import Evidence
from downscaler.products.extremes.memory import Memory, memory_sums
from downscaler.products.extremes.quantities import SEASON_TOTAL, SHARE_OF_MONTHS
from downscaler.products.extremes.questions import StoredScenario
from downscaler.products.extremes.warming import windows_in
from downscaler.products.extremes.years import COMMON_DAYS
from downscaler.products.report.findings import with_interval
from downscaler.products.report.page import Table
from downscaler.stores import cf
from downscaler.stores.folder import Folder
from downscaler.stores.scenario import WARMING_LEVELS

_EVENTS = [event for event in job.PERCENTILE_EVENTS if event.name in ("wet95", "dry10")]
_FIRST_SCENARIO_YEAR = {"ssp": 2015, "rcp": 2006}
_FIGURES = 1 + len(_EVENTS)
# By experiment and year: [draw, ...] the basin's total, its share of months in each event, and then the months
RunYears = dict[tuple[str, int], NDArray]


@dataclass(frozen=True)
class Level:
    runs: int
    models: int
    years: int  # distinct ones, in all runs' windows
    change: NDArray  # [3] per cent, between the ends of its interval
    shares: NDArray  # [3, event]


def warming_table(folders: dict[str, Folder]) -> Table | None:
    rows = [
        [
            f"{kelvin:g} K",
            *(level.models, level.runs, level.years),
            with_interval(level.change, "+z.0f"),
            *(with_interval(share, ".1f") for share in 100 * level.shares.T),
        ]
        for kelvin, level in pooled_levels(folders).items()
    ]
    caption = (
        "The basin at levels of global warming above 1850–1900, with one vote per model and 90% intervals that hold "
        "the models fixed. Years that scenarios share count once. Runs that lack a level are left out of it."
    )
    headings = ["Level", "Models", "Runs", "Years", "Change", "Wet months (5% today)", "Dry months (10% today)"]
    return Table(caption, headings, rows) if rows else None


def pooled_levels(folders: dict[str, Folder]) -> dict[float, Level]:
    """Of the scenarios that have levels, and of the windows that their stored years cover."""
    found: dict[float, dict[tuple[str, str], tuple[RunYears, RunYears]]] = defaultdict(dict)
    scenarios = {name: StoredScenario(folder) for name, folder in folders.items() if WARMING_LEVELS in folder.names()}
    for name, stored in scenarios.items():
        store = cf.open_store(stored.folder / WARMING_LEVELS)
        thresholds = [store[f"region_threshold_{event.name}"].values[:, 0] for event in _EVENTS]
        windows = {kelvin: windows_in(store, kelvin) for kelvin in store["warming_level"].values.tolist()}
        for run, label in enumerate(zip(store["run_source_id"].values, store["run_variant_label"].values, strict=True)):
            years = _yearly(stored, run, thresholds)
            for kelvin in (kelvin for kelvin in windows if run in windows[kelvin]):
                periods = [_during(years, name, span) for span in (stored.design.references[run], windows[kelvin][run])]
                if all(periods):
                    for known, more in zip(found[kelvin].setdefault(label, ({}, {})), periods, strict=True):
                        known |= {key: values for key, values in more.items() if key not in known}
    return {kelvin: _pooled(found[kelvin], list(scenarios.values())) for kelvin in sorted(found)}


def _yearly(stored: StoredScenario, run: int, thresholds: Sequence[NDArray]) -> dict[int, NDArray]:
    recorded = np.isfinite(thresholds[0])
    basin = stored.weather(run, stored.members(run, PRECIPITATION))[..., 0]
    rates = by_year(basin.T, stored.months, np.nan)[:, recorded].swapaxes(1, 2)
    pairs = zip(_EVENTS, thresholds, strict=True)
    shares = [passes(rates, threshold[recorded], above=event.above).mean(axis=2) for event, threshold in pairs]
    figures = np.dstack([rates @ COMMON_DAYS[recorded], *shares, rates])
    years = np.unique(year_of(stored.months)).tolist()
    return {year: values for year, values in zip(years, figures, strict=True) if np.isfinite(values).all()}


def _during(years: dict[int, NDArray], scenario: str, span: Years) -> RunYears:
    """Empty unless all the years are there."""
    wanted, split = range(span[0], span[1] + 1), _FIRST_SCENARIO_YEAR[scenario[:3]]
    if any(year not in years for year in wanted):
        return {}
    return {(scenario if year >= split else "history", year): years[year] for year in wanted}


def _pooled(runs: dict[tuple[str, str], tuple[RunYears, RunYears]], scenarios: list[StoredScenario]) -> Level:
    models, design = [model for model, _ in runs], scenarios[0].design
    weights = np.array([1 / models.count(model) / len(set(models)) for model in models])
    draws = min(len(values) for periods in runs.values() for period in periods for values in period.values())
    new_draws = draws if all(stored.design.new_weather for stored in scenarios) else 1
    estimates, evidences = [], []
    for periods in runs.values():
        values = [np.stack([each[:draws] for each in period.values()], axis=1) for period in periods]
        years = np.array([len(period) for period in periods])
        memory = Memory.of(
            np.transpose([memory_sums(each[..., _FIGURES:].transpose(1, 2, 0)) for each in values]), years
        )
        lengths, whole = years[:, None, None], np.array(min(design.run_years))
        estimates.append(Estimate.of_draws([each[..., :_FIGURES] for each in values]))
        evidences.append(Evidence(lengths, np.ones(1), lengths[:1], whole, design.observed_years, memory, new_draws))
    pooled, evidence = Estimate.weighted(estimates, weights), Evidence.pooled(evidences, weights)
    lower, upper = evidence.probability_bounds(SHARE_OF_MONTHS, pooled.mean[..., 1:], evidence.trials(pooled)[..., 1:])
    shares = np.array([lower[1, 0], pooled.mean[1, 0, 1:], upper[1, 0]])
    years_in_all = sum(len(window) for _, window in runs.values())
    return Level(len(runs), len(set(models)), years_in_all, evidence.change(SEASON_TOTAL, pooled)[:, 1, 0, 0], shares)
