"""Correcting the target by calendar month before training, for instance towards gauges."""

from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO, PRECIPITATION
from downscaler.grids.terrain import at_sites
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import AbsentError, read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.stats.groups import monthly_mean

_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one


@dataclass(frozen=True)
class Correction:
    monthly: Array  # [12, site] or [12, 1]: factors, or the climatology to match in mm/day
    is_climatology: bool = False
    credits: Credits = field(default_factory=dict, compare=False)

    def applied(self, record: Record, training: NDArray) -> Record:
        """`training` [month] marks the months whose means are brought to a climatology."""
        factors = self.monthly
        if self.is_climatology:
            own = monthly_mean(record.values[training], record.months[training])
            factors = (self.monthly + _DRIZZLE) / (own + _DRIZZLE)
        values = record.values * factors.astype(record.values.dtype)[calendar_month(record.months)]
        return replace(record, values=values, credits=record.credits | self.credits)


def read_correction(correction: job.Correction, record: Record) -> Correction:
    if correction.path is None:
        return Correction(np.array(correction.factors)[:, None])
    paths, box = expand([correction.path]), record.sites.extent
    try:
        factors = read_field(paths, Request("factor", box=box, units="1"))
    except AbsentError:
        pr = read_field(paths, Request(PRECIPITATION, box=box, units=correction.units))
    else:
        return Correction(_monthly(factors, record), credits=factors.attrs["credits"])
    climatology = _monthly(pr, record)
    ratio = np.nanmean(climatology) / np.nanmean(monthly_mean(record.values, record.months))
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(
            f"{correction.path}: its precipitation is {ratio:.3g} times the target's. Check the units of both."
        )
    return Correction(climatology, is_climatology=True, credits=pr.attrs["credits"])


def _monthly(gridded: xr.DataArray, record: Record) -> NDArray:
    means = monthly_mean(at_sites(gridded, record.sites), gridded["time"].values)
    needed = means[np.unique(calendar_month(record.months))]
    if not (needed >= 0).all():
        raise InputError(
            f"{next(iter(gridded.attrs['credits']))}: the correction lacks some calendar months or "
            "sites. Supply all of them."
        )
    return means
