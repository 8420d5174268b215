"""Correcting the target by calendar month before training, for instance towards gauges."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.errors import InputError
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.terrain import at_sites
from downscaler.inputs.files import expand
from downscaler.inputs.gridded.fields import AbsentError, read_field
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.target import Record
from downscaler.stats.groups import monthly_mean

_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one


def corrected(record: Record, correction: job.Correction, train: Years) -> Record:
    if correction.path is None:
        return replace(record, values=record.values * np.array(correction.factors)[calendar_month(record.months), None])
    paths, box = expand([correction.path]), record.sites.extent
    try:
        field = read_field(paths, Request("factor", box=box, units="1"))
        factors = _monthly(field, record)
    except AbsentError:
        field = read_field(paths, Request("pr", box=box, units=correction.units))
        factors = _towards(_monthly(field, record), record, train, correction.path)
    values = record.values * factors[calendar_month(record.months)]
    return replace(record, values=values, credits=record.credits | field.attrs["credits"])


def _monthly(field: xr.DataArray, record: Record) -> NDArray:
    means = monthly_mean(at_sites(field, record.sites), field["time"].values)
    needed = means[np.unique(calendar_month(record.months))]
    if not (needed >= 0).all():
        raise InputError(
            f"{next(iter(field.attrs['credits']))}: the correction lacks some calendar months or "
            "sites. Supply all of them."
        )
    return means


def _towards(wanted: NDArray, record: Record, train: Years, path: str) -> NDArray:
    training = record.during(within(record.months, train))
    own = monthly_mean(training.values, training.months)
    ratio = np.nanmean(wanted) / np.nanmean(own)
    if not 1 / LARGEST_PRECIPITATION_RATIO < ratio < LARGEST_PRECIPITATION_RATIO:
        raise InputError(f"{path}: its precipitation is {ratio:.3g} times the target's. Check the units of both.")
    return (wanted + _DRIZZLE) / (own + _DRIZZLE)
