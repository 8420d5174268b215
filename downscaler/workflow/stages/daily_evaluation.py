"""evaluation/daily.zarr: days for the held-out years, drawn from their observed months."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, days_in, on_time_axis, year_of
from downscaler.core.errors import InputError
from downscaler.core.randomness import stream
from downscaler.core.variables import PRECIPITATION
from downscaler.inputs.target import Record
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker, Days
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.observed import ObservedDays
from downscaler.model.daily.storms import RunChange
from downscaler.model.observations import Observed
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.products.daily.skill import RealDays, daily_skill, random_months
from downscaler.stores import cf
from downscaler.stores.daily import DAILY, DayStore, DayWriter
from downscaler.stores.folder import Folder
from downscaler.workflow.stages.holding_out import Hindcasting


@dataclass(frozen=True)
class _Fold:
    model: DayModel
    month_of_day: NDArray  # of the days that it was fitted on
    monthly: MonthlyWeather  # as observed in the held-out years


def daily_evaluation(
    observed: Observed, plan: Hindcasting, draws: int, folder: Folder, attrs: dict[str, Any]
) -> Delayed:
    """A task that writes the store, and gives the part `daily` of skill.json."""
    assert observed.days is not None
    tasks, sites, months = plan.tasks.named("days"), observed.target.record.sites, observed.target.record.months
    recorded = plan.axis[np.isin(calendar_month(plan.axis), calendar_month(months))]
    of_splits = [recorded[np.isin(year_of(recorded), year_of(split.months))] for split in plan.splits]
    variables = observed.days.variables(with_temperature=observed.temperature is not None)
    store = DayStore(DAILY, variables, draws, np.concatenate(of_splits), sites.dims, sites.shape)
    days, temperature = tasks.shared(observed.days), tasks.shared(observed.temperature)
    folds = [
        tasks(_fold, days, tasks.shared(split.observations.target), temperature, split.years, held_out)
        for split, held_out in zip(plan.splits, of_splits, strict=True)
    ]
    created, real = (
        tasks(_begin, store, folds, folder, attrs, kind="write"),
        tasks(RealDays.of, days, tasks.shared(sites), store.months),
    )
    drawn = [
        tasks(_draw, store, folds, real, (plan.seed, "hindcast"), n, folder, created, kind="write")
        for n in range(draws)
    ]
    return tasks(_scored, folds, real, drawn)


def _fold(
    days: ObservedDays, record: Record, temperature: SiteTemperature | None, years: NDArray, months: NDArray
) -> _Fold | str:
    """Or why there is none: the daily record may be too short without the held-out years."""
    training, known = days.during(years), record.during(np.isin(year_of(record.months), years))
    try:
        model = DayModel.fit(
            training, known, temperature and temperature.during(np.isin(year_of(temperature.months), years))
        )
    except InputError:
        return "the daily record has too few of the training years."
    parts = [(record.values, record.months)]
    if temperature and model.temperature:
        parts += [(part, temperature.months) for part in (temperature.values, temperature.range) if part is not None]
    return _Fold(model, training.months, MonthlyWeather(months, *(on_time_axis(*part, months) for part in parts)))


def _why_not(folds: list[Any]) -> str | None:
    return next((fold for fold in folds if isinstance(fold, str)), None)


def _begin(store: DayStore, folds: list[_Fold], folder: Folder, attrs: dict[str, Any]) -> None:
    if not _why_not(folds):
        dataset = store.dataset(cf.MAPPED).merge(cf.site_axes(folds[0].model.sites))
        dataset = dataset.assign_coords(realization=cf.realizations(store.members))
        title = "Days for the held-out years, drawn from their observed monthly values"
        cf.write_store(dataset.assign_attrs(attrs | {"title": title}), folder / store.name)


def _draw(
    store: DayStore, folds: list[_Fold], real: RealDays, key: tuple, number: int, folder: Folder, _created: None
) -> tuple[Days, NDArray] | None:
    """At the scored sites, on the scale of the daily record: the member's days, and BCSD's."""
    if _why_not(folds):
        return None
    writer, parts, baselines = DayWriter(store, folder, number), [], []
    for fold in folds:
        model, monthly = fold.model, fold.monthly
        member = DailyMember(
            DayMaker(model, RunChange()), monthly.months, monthly.during, (*key, number, int(monthly.months[0]))
        )
        factor = model.factor[:, real.sites]
        for months, days in member.stretches(store.variables):
            writer.add({name: model.sites.to_frame(values) for name, values in days.items()})
            parts.append({name: values[:, real.sites] for name, values in days.items()})
            parts[-1][PRECIPITATION] /= _by_day(factor, months)
        rng = stream(*member.key, "bcsd")
        baselines.append(
            random_months(model, fold.month_of_day, monthly, real.sites, rng) / _by_day(factor, monthly.months)
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, np.concatenate(baselines)


def _by_day(by_calendar_month: NDArray, months: NDArray) -> NDArray:
    return np.repeat(by_calendar_month[calendar_month(months)], days_in(months).astype(int), axis=0)


def _scored(folds: list[_Fold], real: RealDays, drawn: list[tuple[Days, NDArray]]) -> dict[str, Any]:
    if why := _why_not(folds):
        return {"not_scored": why}
    return {"members": len(drawn)} | daily_skill(real, *map(list, zip(*drawn, strict=True)))
