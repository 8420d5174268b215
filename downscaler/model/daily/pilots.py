"""Solving for the change of the analogues under which a run's members have the run's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from downscaler.core.bands import stretches_of
from downscaler.core.calendars import Years, days_in
from downscaler.core.variables import PRECIPITATION
from downscaler.model.curves import Curve
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.storms import RunChange, WetDayChange, log_growth

_PILOTS, _SITES, _STEPS = 8, 16, 2


def solved_change(
    model: DayModel, own: RunChange, members: Callable[[DayMaker, int], DailyMember], reference: Years
) -> RunChange:
    """Fitting a changed analogue to its month takes back a part of the change, most of all on the wettest days.

    So the run's first `members` are made at a few sites, and their change is measured as the run's was. The mean
    shortfall in each season's frequency and classes is added, and this is repeated. Their analogues stay the same.
    """
    change = own.wet_days
    assert change is not None
    offsets = change.offsets(model.latent, model.sites.points)
    own = replace(own, growth=log_growth(model.latent, offsets, model.sample))
    few = model.sample[:: -(-len(model.sample) // _SITES)]
    chooser, at_few, pilots = DayMaker(model, own), _only_at(model, few), []
    for member in (members(chooser, draw) for draw in range(_PILOTS)):
        member, months = replace(member, read=_remembering(member.read)), member.months
        starts = member.choose()
        pr = np.vstack([member.read(rows).pr[:, few] for rows in stretches_of(months, len(model.sites))])
        pilots.append((MonthlyWeather(months, pr), starts))
    points, month_of_day = at_few.sites.points, np.repeat(months, days_in(months).astype(int))
    wanted_at_few = change.at(points)
    for _ in range(_STEPS):
        maker = DayMaker(at_few, RunChange(wet_days=change))
        days = (
            DailyMember(maker, months, monthly.during, ()).days(starts, slice(0, len(months)), [PRECIPITATION])
            for monthly, starts in pilots
        )
        found = WetDayChange.fit(np.hstack([each[PRECIPITATION] for each in days]), month_of_day, points, reference)
        moved = []
        for curve, wanted, got in zip(change.curves, wanted_at_few, found.curves, strict=True):
            shortfall = wanted.in_years(got.knots).mean(axis=2) - got.values.mean(axis=2)
            moved.append(
                Curve(curve.knots, curve.values + Curve(got.knots, shortfall[..., None]).in_years(curve.knots))
            )
        change = WetDayChange(moved[0], moved[1], change.points)
    return replace(own, wet_days=change)


def _remembering(read: Callable[[slice], MonthlyWeather]) -> Callable[[slice], MonthlyWeather]:
    """The last rows, which on a small domain are all."""
    last = lru_cache(1)(lambda start, stop: read(slice(start, stop)))
    return lambda rows: last(rows.start, rows.stop)


def _only_at(model: DayModel, sites: NDArray) -> DayModel:
    """Precipitation alone, for analogues that are already chosen."""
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
        factor=model.factor[:, sites],
    )
