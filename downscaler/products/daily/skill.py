"""Days that were drawn for observed months, beside the real ones and BCSD's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import calendar_month, day_in_month, days_in, on_time_axis
from downscaler.core.sites import Sites
from downscaler.core.variables import PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.inputs.temperature import step_keys
from downscaler.model.daily.generator import DayModel, sampled
from downscaler.model.daily.members import Days
from downscaler.model.daily.months import MonthlyWeather, in_month, table_of
from downscaler.model.daily.observed import ObservedDays
from downscaler.products.daily.indices import SNOW_BELOW
from downscaler.stats.days import NINE, mean_relative_error, nine_statistics, well_recorded
from downscaler.stats.groups import monthly_anomalies

_MOST_SITES = 200


@dataclass(frozen=True)
class RealDays:
    """The record at the sites that are scored, on the drawn days' Gregorian axis."""

    months: NDArray  # [day]
    sites: NDArray
    area: NDArray
    days: Days  # [day, scored site]

    @classmethod
    def of(cls, observed: ObservedDays, sites: Sites, months: NDArray) -> "RealDays":
        month_of_day = np.repeat(months, days_in(months).astype(int))

        def at(values: NDArray, columns: NDArray) -> NDArray:
            return on_time_axis(values[:, columns], step_keys(observed.months), step_keys(month_of_day))

        some = sampled(len(sites), 5 * _MOST_SITES)
        columns = observed.pr.nearest(sites, np.isfinite(observed.pr.values).any(axis=0))
        scored = some[well_recorded(at(observed.pr.values, columns[some]))]
        scored = scored[sampled(len(scored), _MOST_SITES)]
        days = {PRECIPITATION: at(observed.pr.values, columns[scored])}
        if observed.tas:
            columns = observed.tas.nearest(sites, np.isfinite(observed.tas.values).any(axis=0))[scored]
            tas = days[TEMPERATURE] = at(observed.tas.values, columns)
            if observed.range is not None:
                extent = at(observed.range, columns)
                below = extent * (0.5 if observed.skew is None else at(observed.skew, columns))
                days |= {TASMAX: tas + extent - below, TASMIN: tas - below}
        return cls(month_of_day, scored, sites.area[scored], days)


def random_months(
    model: DayModel, month_of_day: NDArray, monthly: MonthlyWeather, sites: NDArray, rng: np.random.Generator
) -> NDArray:
    """BCSD's days, [day, site]: a random year's same calendar month, scaled to the total.

    If that month was dry, all days get the same. `month_of_day` is of the days that the model was fitted on.
    Wood et al. (2004), doi:10.1023/B:CLIM.0000013685.99609.9e.
    """
    firsts = np.flatnonzero(day_in_month(month_of_day) == 0)
    offered = [firsts[calendar_month(month_of_day[firsts]) == month] for month in range(12)]
    starts = np.array([rng.choice(offered[month]) for month in calendar_month(monthly.months)])
    lengths = days_in(monthly.months).astype(int)
    inside = in_month(lengths)
    table = (np.maximum(table_of(model.latent.z[:, model.latent.of_site[sites]], starts), 0) ** 2 + 1e-9) * inside[
        ..., None
    ]
    return (table * (monthly.pr[:, sites] * lengths[:, None] / table.sum(axis=1))[:, None])[inside]


def daily_skill(real: RealDays, draws: list[Days], baselines: list[NDArray]) -> dict[str, Any]:
    """Each draw has the gaps that the record has, and the record those of the draws."""
    known = np.isfinite(real.days[PRECIPITATION] + draws[0][PRECIPITATION])
    if not known.any():
        return {"not_scored": "the daily record has none of the held-out years."}

    def nine(each: list[NDArray]) -> NDArray:
        return np.mean([nine_statistics(np.where(known, pr, np.nan), real.months, real.area) for pr in each], axis=0)

    observed = nine([real.days[PRECIPITATION]])
    found = {"members": nine([days[PRECIPITATION] for days in draws]), "bcsd": nine(baselines)}
    skill = {
        "sites": len(real.sites),
        "mean_absolute_error": {side: mean_relative_error(values, observed) for side, values in found.items()},
        "statistics": {
            name: {"observed": observed[number]} | {side: values[number] for side, values in found.items()}
            for number, name in enumerate(NINE)
        },
    }
    if TEMPERATURE in draws[0] and np.isfinite(real.days[TEMPERATURE]).any():
        of_real = _temperature(real, real.days, draws[0])
        of_draws = [_temperature(real, days, real.days) for days in draws]
        skill["temperature"] = {
            name: {"observed": value, "members": float(np.mean([each[name] for each in of_draws]))}
            for name, value in of_real.items()
        }
    return skill


def _temperature(real: RealDays, days: Days, other: Days) -> dict[str, float]:
    """On the days that both have."""
    found, begins = {}, (day_in_month(real.months) == 0)[1:] & (np.diff(real.months) == 1)
    within = np.diff(real.months) == 0
    for name in sorted({TEMPERATURE, TASMAX, TASMIN} & days.keys() & other.keys()):
        values = np.where(np.isfinite(other[name]), days[name], np.nan).astype(float)
        steps = np.diff(values, axis=0) ** 2
        found[f"{name}_spread"] = float(np.sqrt(np.nanmean(monthly_anomalies(values, real.months) ** 2)))
        found[f"{name}_step_ratio"] = float(np.sqrt(np.nanmean(steps[begins]) / np.nanmean(steps[within])))
    known = np.isfinite(days[PRECIPITATION] + other[PRECIPITATION] + days[TEMPERATURE] + other[TEMPERATURE])
    pr = np.where(known, days[PRECIPITATION], 0)
    return found | {"snow_share": float(pr[days[TEMPERATURE] < SNOW_BELOW].sum() / max(pr.sum(), 1e-9))}
