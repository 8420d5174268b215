"""One variable of one file, cut to a box and averaged to months."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.core.calendars import within
from downscaler.core.errors import InputError
from downscaler.inputs import units
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.gridded.space import Area, area_within
from downscaler.inputs.periods import DAY, MONTH, require_room
from downscaler.inputs.stamps import Stamps, read_stamps, time_dimension

_VALUES_PER_READ = 2 * 10**7


@dataclass(frozen=True)
class Monthly:
    rows: NDArray  # months or days
    values: NDArray  # [time, row, column]
    area: Area
    share: NDArray | None  # of each month that has values; None for monthly data
    stamps: Stamps  # of the file's own steps


def read_monthly(dataset: xr.Dataset, array: xr.DataArray, request: Request, where: str) -> Monthly:
    """In the variable's own units. Months are read a batch at a time, so that hourly files fit in memory."""
    stated = request.units or array.attrs.get("units")
    if not stated:
        raise InputError(
            f"{where}: the file gives no units. Add them to the job, for instance `units: {request.definition.units}`."
        )
    ecmwf = units.is_ecmwf(str(array.name), stated)
    array, time = _with_time(array, dataset, static=request.is_static, where=where)
    stamps = _stamps_of(dataset, time, request, ends_step=ecmwf, where=where)
    area = area_within(dataset, array, request.box, where)
    _require_no_other_axes(array, (time, "expver", *area.indexers), where)
    period = request.period
    if len(stamps.days) > 1:
        request.require_steps(stamps.step_days, where)
    rows = stamps.rows(period)
    wanted = np.unique(rows[within(stamps.months, request.years)] if request.years else rows)
    require_room(len(wanted), int(np.prod(area.shape)), period, where)
    accumulates = request.definition.accumulates
    factor = units.precipitation_factor(stated, stamps, ecmwf=ecmwf, where=where) if accumulates else None
    means = np.empty((len(wanted), *area.shape), dtype=np.float32 if period == DAY else float)
    one_each = stamps.is_monthly or (period == DAY and stamps.step_days > 0.99 and len(np.unique(rows)) == len(rows))
    share = None if one_each else np.empty(means.shape, dtype=np.float32)
    per_read = max(1, int(_VALUES_PER_READ / np.prod(area.shape) / stamps.steps_in_month.max() * period.rows_in_month))
    for start in range(0, len(wanted), per_read):
        steps = np.flatnonzero(np.isin(rows, wanted[start : start + per_read]))
        values = units.mask_missing_codes(_load(array, {time: steps}, area), request.variable).astype(float)
        if factor is None:
            values = units.convert(values, request.variable, stated, where)
        else:
            if ecmwf and not stamps.is_monthly:
                values = _hourly_amounts(values, stamps.days_into_month[steps])
            values *= factor[steps, None, None]
        _, means[start : start + per_read], covered = stamps.average(values, steps, period, request.definition.of_day)
        if share is not None:
            share[start : start + per_read] = covered
    if share is not None:
        means[share == 0] = np.nan
    if accumulates and period == DAY:
        means = np.where(means < -0.5, np.nan, np.maximum(means, 0))
    if accumulates and period == MONTH:
        units.require_clear_metres(means, stated, stamps, ecmwf=ecmwf, where=where)
        means = units.checked_precipitation(means, where, share)
    return Monthly(wanted, means, area, share, stamps)


def _stamps_of(dataset: xr.Dataset, time: str, request: Request, *, ends_step: bool, where: str) -> Stamps:
    if request.is_static:
        return Stamps.of_dates(np.array(["1970-01"], dtype="datetime64[M]"))
    axes = dataset if time in dataset.dims else dataset.expand_dims(time)
    stamps = replace(read_stamps(axes, time, ends_step=ends_step, where=where), known_step=request.step_days)
    stamps.check(where)
    return stamps


def _require_no_other_axes(array: xr.DataArray, known: tuple, where: str) -> None:
    for name, size in array.sizes.items():
        if name not in known and size > 1:
            raise InputError(
                f"{where}: the axis '{name}' has {size} entries, and it is not known "
                "which one is meant. Save the file with only one."
            )


def _load(array: xr.DataArray, steps: dict[str, NDArray], area: Area) -> NDArray:
    """[step, row, column]. Where ERA5 has final and preliminary values, the final ones win."""
    indexers = {name: _as_slice(index) for name, index in (steps | area.indexers).items()}
    loaded = array.variable.isel(indexers).compute().transpose(..., *indexers)
    shape = (-1, *map(len, steps.values()), *area.shape)
    if "expver" not in array.dims:
        return loaded.values.reshape(shape)[0]
    versions = loaded.values.reshape(shape)[np.argsort(array["expver"].values)]
    return np.where(np.isnan(versions[0]), versions[-1], versions[0])


def _as_slice(index: NDArray) -> NDArray | slice:
    """A range is read in one call, and reordered without a copy."""
    step = 1 if index[-1] >= index[0] else -1
    if (np.diff(index) != step).any():
        return index
    stop = int(index[-1]) + step
    return slice(int(index[0]), None if stop < 0 else stop, step)


def _with_time(array: xr.DataArray, dataset: xr.Dataset, *, static: bool, where: str) -> tuple[xr.DataArray, str]:
    time = time_dimension(array)
    if static:
        return (array.isel({time: [0]}), time) if time else (array.expand_dims("time"), "time")
    if time:
        return array, time
    for name in ("valid_time", "time"):  # a file of one month
        if name in dataset.variables and dataset[name].ndim == 0:
            return array.drop_vars(name, errors="ignore").expand_dims(name), name
    raise InputError(f"{where}: there is no time axis. Supply monthly, daily or hourly values.")


def _hourly_amounts(values: NDArray, days: NDArray) -> NDArray:
    """ERA5 gives each hour's amount; ERA5-Land, under the same name, the total since midnight.

    `values` is [step, row, column]. If they never fall within a day they are running totals T, and
    the amounts are T[t] - T[t - 1], or T[t] in a day's first hour.
    """
    rise = np.diff(values, axis=0, prepend=np.nan)
    opens_day = (days % 1 < 1 / 24)[:, None, None]
    never_falls = not (np.where(opens_day, 0, rise) < -1e-5).any()
    return np.where(opens_day, values, np.maximum(rise, 0)) if never_falls else values
