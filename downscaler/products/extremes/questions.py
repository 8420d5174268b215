"""The chance of an event that the job did not name, from a published scenario's regional series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, calendar_month, year_of
from downscaler.core.errors import InputError
from downscaler.core.variables import PRECIPITATION, TEMPERATURE
from downscaler.products.extremes import quantities
from downscaler.products.extremes.blocks import PeriodStatistics, YearlyProbabilities
from downscaler.products.extremes.by_year import yearly_variables
from downscaler.products.extremes.counting import MOST_DRAWS, Counter
from downscaler.products.extremes.dataset import interval_note
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.events import GivenThresholds, Series, require_known
from downscaler.products.extremes.pooling import Models
from downscaler.products.extremes.thresholds import SeriesThresholds, Thresholds
from downscaler.products.extremes.warming import windows_in
from downscaler.stores import cf
from downscaler.stores.folder import Folder
from downscaler.stores.scenario import PRESENT_DAY, WARMING_LEVELS

Blocks = list[tuple[PeriodStatistics, YearlyProbabilities]]  # of a run
_FACTORS = "monthly_correction_factor"


@dataclass(frozen=True)
class StoredScenario:
    folder: Folder

    @cached_property
    def series(self) -> xr.Dataset:
        return cf.open_store(self.folder / "series.zarr")

    @cached_property
    def months(self) -> NDArray:
        return cf.months_in(self.series)

    @cached_property
    def design(self) -> EnsembleDesign:
        """With no events."""
        series, extremes = self.series, self.folder / "extremes.zarr"
        starts, ends = (cf.read_array(extremes, name).tolist() for name in ("period", "period_end"))
        models, weights = series["source_id"].values, series["weight"].values
        return EnsembleDesign(
            source_ids=tuple(series["run_source_id"].values),
            references=tuple(map(_years, series["run_reference"].values)),
            model_weights={model: weights[models == model].sum() for model in dict.fromkeys(models)},
            present=_years(series.attrs["reference_period"]),
            horizons=tuple(zip(starts[1:], ends[1:], strict=True)),
            years=(int(year_of(self.months[0])), int(year_of(self.months[-1]))),
            extremes=job.Extremes(),
            observed_years=series.attrs["observed_years"],
            run_years=tuple(series["run_years"].values),
            new_weather=series.attrs["weather"] == "new" and series["draw"].values.max() > 0,
        )

    def windows(self, level: float) -> dict[int, Years]:
        store = cf.open_store(self.folder / WARMING_LEVELS) if WARMING_LEVELS in self.folder.names() else None
        if store is None or level not in store["warming_level"] or not (windows := windows_in(store, level)):
            raise InputError(f"{self.folder.url}: no run has a window at {level:g} K. See `periods.warming_levels`.")
        return windows

    def members(self, run: int, name: str) -> NDArray:
        """[draw, month, region]."""
        variable, draws = self.series[name], np.flatnonzero(self.series["run_index"].values == run)
        if variable.dims[0] == "run":
            return np.broadcast_to(variable[run].values, (len(draws), *variable.shape[1:]))
        return variable[draws[0] : draws[-1] + 1].values

    def weather(self, run: int, pr: NDArray) -> NDArray:
        """The run's members without their own errors of the target's correction, if they have any."""
        if _FACTORS not in self.series:
            return pr
        return pr / self.members(run, _FACTORS)[:, calendar_month(self.months)]

    def thresholds(self, event: job.Event) -> SeriesThresholds:
        present, observed = (cf.open_store(self.folder / name) for name in (PRESENT_DAY, "observed.zarr"))
        months = cf.months_in(present)
        if missing := set(event.months) - set(calendar_month(months) + 1):
            raise InputError(f"The record has no month {min(missing)}. Ask about the months that it has.")

        def record(name: str) -> Series:
            return cf.months_in(observed), observed[f"region_{name}"].values[0]

        tas, names = record(TEMPERATURE) if TEMPERATURE in self.series else None, self.series["region_name"].values
        given = GivenThresholds.of([event], record(PRECIPITATION), tas, self.design.present, names.tolist())
        require_known([event], given)
        return SeriesThresholds.of_simulated(present[PRECIPITATION].values, months, (event,)).with_given(given)

    def counted(self, run: int, periods: Sequence[Years], event: job.Event, of: SeriesThresholds, since: int) -> Blocks:
        pr = self.members(run, PRECIPITATION)
        drawn = np.isfinite(pr[0, :, 0])
        months, tas = self.months[drawn], self.members(run, TEMPERATURE)[:, drawn] if event.temperature else None
        pr, weather = pr[:, drawn], self.weather(run, pr)[:, drawn]
        for first, last in periods:
            if not np.isin(np.arange(first, last + 1), year_of(months)).all():
                raise InputError(f"{self.folder.url}: the members lack some of {first}-{last}. See `ensemble.years`.")
        blocks, thresholds, extremes = [], Thresholds(of, of), job.Extremes(events=(event,))
        for draws in np.split(np.arange(len(pr)), range(MOST_DRAWS, len(pr), MOST_DRAWS)):
            counter = Counter(thresholds, None, extremes, draws=len(draws), months=months, periods=periods, since=since)
            statistics, yearly = counter.in_regions(
                pr[draws], None if tas is None else list(tas[draws]), weather[draws]
            )
            blocks.append((statistics.inflated(counter.correlations()), yearly))
        return blocks


def answer(stored: StoredScenario, event: job.Event, *, span: Years | None, warming: float | None) -> xr.Dataset:
    """By region. `span` has the years in which at least one is to happen."""
    if event.area:
        raise InputError("An event with `area` needs every site. Add it to the job's events, and run the job.")
    design = replace(stored.design, extremes=job.Extremes(events=(event,)))
    runs, labels = list(range(len(design.source_ids))), ["{}-{}".format(*years) for years in design.periods]
    if warming is not None:
        windows = stored.windows(warming)
        design, runs, labels = design.in_windows(windows), list(windows), [labels[0], f"{warming:g} K"]
    thresholds, since = stored.thresholds(event), span[0] if span else design.years[0]
    counted = [stored.counted(run, design.periods_of(n), event, thresholds, since) for n, run in enumerate(runs)]

    quantity = quantities.probability_of(event)
    found = Models.of(design, lambda run: [statistics for statistics, _ in counted[run]]).probability(quantity)
    variables = {name.replace(quantity.name, "p", 1): values for name, values in found.items()}
    variables["threshold"] = xr.Variable("series", thresholds.events[event.name], {"units": "mm"})
    if event.temperature:
        variables["tas_threshold"] = xr.Variable("series", thresholds.warmth[event.name], {"units": "K"})
    dataset = xr.Dataset(variables).rename_dims(series="region")
    if span:
        dataset = dataset.assign(_at_least_one(design, event, counted, span))
    coords = {"period": labels, "model": list(design.model_weights), "region": stored.series["region_name"].values}
    attrs = {"event": quantity.long_name, "intervals": interval_note(len(design.weights)), "runs": len(runs)}
    copied = {name: stored.series.attrs[name] for name in ("scenario", "generated") if name in stored.series.attrs}
    return dataset.assign_coords(coords).assign_attrs(attrs | copied)


def _at_least_one(design: EnsembleDesign, event: job.Event, runs: list[Blocks], span: Years) -> dict[str, xr.Variable]:
    if design.years[0] <= span[0] <= span[1] <= design.years[1]:
        by_year = yearly_variables(design, [[yearly for _, yearly in blocks] for blocks in runs], span[0])
        name, row = quantities.at_least_one(event, span[0]).name, span[1] - design.years[0]
        found = {f"at_least_one{end}": by_year[name + end][row] for end in ("", "_lower", "_upper")}
        if np.isfinite(found["at_least_one"].values).any():
            return {name: values.copy() for name, values in found.items()}
    raise InputError("The members do not have all the years from {} to {}. Choose others.".format(*span))


def _years(text: str) -> Years:
    first, last = text.split("-")
    return int(first), int(last)
