"""Solving for the change of the analogues under which a run's members have the run's own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.bands import stretches_of
from downscaler.core.calendars import Years, days_in
from downscaler.core.variables import PRECIPITATION
from downscaler.model.curves import Curve
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.storms import RunChange, WetDayChange
from downscaler.model.members import Sampler

_PILOTS, _SITES, _STEPS = 12, 16, 2


def solved_change(
    model: DayModel, own: WetDayChange, samplers: Callable[[int], Sampler], reference: Years
) -> WetDayChange:
    """Fitting a changed analogue to its month takes back a part of the change, most of all on the wettest days.

    So pilot members are made at a few sites, and their change is measured as the run's was. The mean shortfall in
    each season's frequency and classes is added, and this is repeated. `samplers` draw the run's months, by draw.
    """
    months, sample = samplers(0).months, model.sample
    few = np.arange(len(sample))[:: -(-len(sample) // _SITES)]
    at_sample, at_few = _only_at(model, sample), _only_at(model, sample[few])
    pilots = []
    for number in range(_PILOTS):
        sampler, key = samplers(number), ("daily pilot", number)
        pr = np.vstack([sampler.draw(key, rows)[:, sample] for rows in stretches_of(months, len(model.sites))])
        chooser = DailyMember(
            DayMaker(at_sample, RunChange(wet_days=own)), months, MonthlyWeather(months, pr).during, key
        )
        pilots.append((MonthlyWeather(months, pr[:, few]), chooser.choose()))
    points, month_of_day, change = at_few.sites.points, np.repeat(months, days_in(months).astype(int)), own
    for _ in range(_STEPS):
        maker = DayMaker(at_few, RunChange(wet_days=change))
        days = (
            DailyMember(maker, months, monthly.during, ()).days(starts, slice(0, len(months)), [PRECIPITATION])
            for monthly, starts in pilots
        )
        found = WetDayChange.fit(np.hstack([each[PRECIPITATION] for each in days]), month_of_day, points, reference)
        moved = []
        for curve, wanted, got in zip(change.curves, own.at(points), found.curves, strict=True):
            shortfall = wanted.in_years(got.knots).mean(axis=2) - got.values.mean(axis=2)
            moved.append(
                Curve(curve.knots, curve.values + Curve(got.knots, shortfall[..., None]).in_years(curve.knots))
            )
        change = WetDayChange(moved[0], moved[1], own.points)
    return change


def _only_at(model: DayModel, sites: NDArray) -> DayModel:
    """Precipitation alone. It can choose analogues only if these are the sampled sites."""
    latent, columns = model.latent, model.latent.of_site[sites]
    arrays = {
        name: getattr(latent, name)[..., columns] for name in ("z", "level", "quantiles", "wet_share", "usual_amount")
    }
    every = np.arange(len(sites))
    return replace(
        model,
        sites=model.sites.subset(sites),
        latent=replace(latent, of_site=every, **arrays),
        temperature=None,
        sample=every,
        factor=model.factor[:, sites],
    )
