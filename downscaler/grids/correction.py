"""Correcting the target by calendar month before training, for instance towards gauges."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.errors import InputError
from downscaler.grids.terrain import at_sites
from downscaler.inputs.fields import AbsentError, read_field
from downscaler.inputs.files import expand
from downscaler.inputs.request import Request
from downscaler.inputs.target import Record
from downscaler.metrics.groups import monthly_mean
from downscaler.months import Years, within
from downscaler.variables import LARGEST_PRECIPITATION_RATIO

_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one


def corrected(record: Record, correction: job.Correction, train: Years) -> Record:
    if correction.path is None:
        return replace(record, values=record.values * np.array(correction.factors)[record.months % 12, None])
    paths, box = expand([correction.path]), record.sites.extent
    try:
        field = read_field(paths, Request("factor", box=box, units="1"))
        factors = _monthly(field, record)
    except AbsentError:
        field = read_field(paths, Request("pr", box=box, units=correction.units))
        factors = _towards(_monthly(field, record), record, train, correction.path)
    values = record.values * factors[record.months % 12]
    return replace(record, values=values, credits=record.credits | field.attrs["credits"])


def _monthly(field: xr.DataArray, record: Record) -> NDArray:
    means = monthly_mean(at_sites(field, record.sites), field["time"].values)
    needed = means[np.unique(record.months % 12)]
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
