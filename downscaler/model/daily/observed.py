"""The daily record, as the model of days takes it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month, year_of
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import PET, PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.grids.temperature import require_near, same_gauges
from downscaler.inputs.credits import Credits
from downscaler.stats.kriging import nearest_cells

_LEAST_DAYS = 80  # in each calendar month, or about three years
_KM_PER_METRE = 0.1  # a gauge 1,000 m higher is as unlike as one 100 km away


def daily_variables(*, mean: bool, extent: bool) -> tuple[str, ...]:
    """Of a record with or without the mean temperature, and its range."""
    return (PRECIPITATION, TEMPERATURE, *((TASMAX, TASMIN) if extent else ()), PET) if mean else (PRECIPITATION,)


@dataclass(frozen=True)
class Columns:
    """Those of a record's places that stand for the target's sites. A coarser grid has fewer."""

    used: NDArray  # [column], among the record's
    points: NDArray  # [column, 3], km
    of_site: NDArray  # [site], among `used`


@dataclass(frozen=True)
class DailyValues:
    values: Array  # [day, place] float32; NaN where missing
    places: Sites

    def nearest(self, sites: Sites, among: NDArray) -> NDArray:
        """[site]: its own gauge, or the nearest place, of those in the mask."""
        places = self.places.subset(among)
        own, wanted = places.points, sites.points
        if np.isfinite(places.elevation).all() and np.isfinite(sites.elevation).all():
            own, wanted = (np.c_[part.points, _KM_PER_METRE * part.elevation] for part in (places, sites))
        same = same_gauges(places, sites)
        return np.flatnonzero(among)[np.where(same >= 0, same, nearest_cells(own, wanted, 1)[:, 0])]

    def columns(self, sites: Sites, months: NDArray, wanted: NDArray, what: str) -> Columns:
        """Of the places with enough days in each of the `wanted` calendar months."""
        known, calendar = np.isfinite(self.values), calendar_month(months)
        enough = np.all([known[calendar == month].sum(axis=0) >= _LEAST_DAYS for month in wanted], axis=0)
        if not enough.any():
            raise InputError(
                f"`daily`: no place has three years of daily {what} for each calendar month of the target, within "
                "the years that are fitted. Supply more, or change `periods`."
            )
        require_near(self.places.subset(enough), sites, f"place with enough daily {what}")
        used, of_site = np.unique(self.nearest(sites, enough), return_inverse=True)
        return Columns(used, self.places.points[used], of_site)


@dataclass(frozen=True)
class ObservedDays:
    months: Array  # [day], ascending: all days of each month, in the record's own calendar
    pr: DailyValues  # mm/day
    tas: DailyValues | None  # K
    # Both at the places of `tas`.
    range: Array | None  # tasmax - tasmin
    skew: Array | None  # (tas - tasmin) / range; None where tas is the mean of the two
    credits: Credits = field(compare=False)

    def variables(self, *, with_temperature: bool) -> tuple[str, ...]:
        """Those that can be made from it."""
        return daily_variables(mean=with_temperature and self.tas is not None, extent=self.range is not None)

    def during(self, years: NDArray) -> "ObservedDays":
        keep = np.isin(year_of(self.months), years)
        if keep.all():
            return self
        tas = DailyValues(self.tas.values[keep], self.tas.places) if self.tas else None
        extent, skew = (None if part is None else part[keep] for part in (self.range, self.skew))
        pr = DailyValues(self.pr.values[keep], self.pr.places)
        return ObservedDays(self.months[keep], pr, tas, extent, skew, self.credits)

    def columns(self, sites: Sites, wanted: NDArray) -> tuple[Columns, Columns | None]:
        """Of precipitation and of temperature. Raises `InputError` if the record is too short or too far away."""
        of_pr = self.pr.columns(sites, self.months, wanted, "precipitation")
        return of_pr, self.tas.columns(sites, self.months, wanted, "temperature") if self.tas else None
