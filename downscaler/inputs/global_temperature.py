"""A run's global mean temperature, and the years in which it reaches a level of warming."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, days_in, year_of
from downscaler.core.errors import InputError
from downscaler.core.variables import TEMPERATURE
from downscaler.inputs.catalog.runs import HISTORICAL
from downscaler.inputs.gauges.table_files import read_table
from downscaler.inputs.gridded.fields import list_paths, read_field
from downscaler.inputs.gridded.request import Request

BASELINE = 1850, 1900
WINDOW_YEARS = 20
_LEAST_BASELINE_YEARS = 30  # some models start in 1860 or 1861
_COLUMNS = ("source_id", "variant_label", "year", "tas")
_READS = [(1850, 1875), (1876, 1900), *((first, first + 24) for first in range(1951, 2100, 25))]  # to bound memory
_LARGEST_STEP = 1.5  # K between years; Pinatubo cooled the globe by 0.5
_REMEDY = "Give the runs' global means in `gcms.global_temperature`."


@dataclass(frozen=True)
class GlobalTemperature:
    years: Array  # ascending
    warming: Array  # K above the mean of 1850-1900

    @classmethod
    def of(cls, tas: dict[int, float], where: str) -> "GlobalTemperature":
        """From yearly means in K or °C, or anomalies from any baseline."""
        years = np.array(sorted(tas), dtype=int)
        values, early = np.array([tas[year] for year in years]), (years >= BASELINE[0]) & (years <= BASELINE[1])
        if early.sum() < _LEAST_BASELINE_YEARS:
            raise InputError(
                f"{where} has {early.sum()} of the years 1850-1900, against which warming is measured, and needs "
                f"{_LEAST_BASELINE_YEARS}. Add them, in the catalog or in `gcms.global_temperature`."
            )
        allowed = _LARGEST_STEP + 0.1 * (np.diff(years) - 1)  # no scenario warms by a kelvin in a decade
        if (jumps := np.abs(np.diff(values)) > allowed).any():
            raise InputError(
                f"{where} jumps by {np.diff(values)[jumps][0]:.3g} K in {years[1:][jumps][0]}, which no global mean "
                "does. Give all years in the same units."
            )
        return cls(years, values - values[early].mean())

    def window(self, level: float) -> Years | str:
        """The first 20 years whose mean reaches the level, or why there are none."""
        every_year = np.full(self.years[-1] - self.years[0] + 1, np.nan)
        every_year[self.years - self.years[0]] = self.warming
        means = sliding_window_view(every_year, WINDOW_YEARS).mean(axis=1)
        if not (means >= level).any():
            return f"reaches only {np.nanmax(means, initial=0):.1f} K"
        first = int(np.argmax(means >= level))
        if np.isnan(means[first - 1]):
            return f"reaches it in a gap of its global temperature, before {self.years[0] + first}"
        return int(self.years[0] + first), int(self.years[0] + first + WINDOW_YEARS - 1)


def from_table(path: str, scenario: str, runs: Iterable[tuple[str, str]]) -> list[GlobalTemperature]:
    """With a column `experiment_id`, one table serves all scenarios."""
    table = read_table(path, [*_COLUMNS, "experiment_id"])
    headings = [table.find([column]) or "" for column in _COLUMNS]
    if not all(headings):
        raise InputError(f"{path}: needs the columns {', '.join(_COLUMNS)}. Add '{_COLUMNS[headings.index('')]}'.")
    models, variants = table.text(headings[0]), table.text(headings[1])
    years, tas = table.numbers(headings[2:3], required=True)[:, 0].astype(int), table.numbers(headings[3:])[:, 0]
    experiment = table.find(["experiment_id"])
    experiments = table.text(experiment) if experiment else np.full(len(years), scenario)
    found = []
    for model, variant in runs:
        where, by_year = f"{path}: {model} {variant}", dict[int, float]()
        for name in (HISTORICAL, scenario):
            rows = (models == model) & (variants == variant) & (experiments == name) & np.isfinite(tas)
            if len(np.unique(years[rows])) < rows.sum():
                raise InputError(f"{where} has a year twice. Tell scenarios apart with a column `experiment_id`.")
            by_year |= dict(zip(years[rows].tolist(), tas[rows], strict=True))
        if not rows.any():
            raise InputError(f"{where} has no rows for {scenario}. Add them, or put the model in `gcms.exclude`.")
        found.append(GlobalTemperature.of(by_year, where))
    return found


def from_fields(name: str, experiments: Iterable[Sequence[str]]) -> GlobalTemperature:
    """From each experiment's files of `tas`. A later experiment wins where they overlap."""
    monthly: dict[int, float] = {}
    for paths in experiments:
        if not paths:
            raise InputError(f"{name} has no tas, from which warming levels are found. {_REMEDY}")
        for years in _READS:
            if len(field := read_field(paths, Request(TEMPERATURE, years=years))):
                monthly |= dict(zip(field["time"].values.tolist(), _global_mean(field, paths), strict=True))
    months, values = np.array(list(monthly), dtype=int), np.array(list(monthly.values()))
    of_year = {int(year): year_of(months) == year for year in np.unique(year_of(months[np.isfinite(values)]))}
    whole = {year: rows for year, rows in of_year.items() if np.isfinite(values[rows]).sum() == 12}
    tas = {year: float(np.average(values[rows], weights=days_in(months[rows]))) for year, rows in whole.items()}
    return GlobalTemperature.of(tas, f"The tas of {name}")


def _global_mean(field: xr.DataArray, paths: Sequence[str]) -> np.ndarray:
    lat, lon = field["lat"].values, field["lon"].values
    # The outer cells reach half a step further, or a whole one where a grid leaves out the poles.
    spans = [np.ptp(axis) * (1 + 2 / max(len(axis) - 1, 1)) for axis in (lat, lon)]
    if lat.ndim > 1 or spans[0] < 178 or spans[1] < 359:
        raise InputError(f"{list_paths(paths)}: tas is not on a global grid of latitude and longitude. {_REMEDY}")
    return np.average(field.values.mean(axis=2), axis=1, weights=np.cos(np.radians(lat)))
