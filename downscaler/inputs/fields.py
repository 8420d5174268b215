"""One variable from gridded files, as a clean monthly field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.errors import InputError
from downscaler.inputs import space, units
from downscaler.inputs.credits import credit_of
from downscaler.inputs.files import open_datasets
from downscaler.inputs.join import Piece, join
from downscaler.inputs.stamps import Stamps, read_stamps, time_dimension, typical_step
from downscaler.job import Box
from downscaler.months import Years, within
from downscaler.variables import VARIABLES, believable_range, names_of

LEVEL_NAMES = ("plev", "level", "pressure_level", "lev", "isobaricinhpa")
MOST_VALUES = 10**9  # in one field, after cutting and averaging to months
_VALUES_PER_READ = 2 * 10**7


class AbsentError(InputError):
    """None of the files holds the variable."""


@dataclass(frozen=True)
class Request:
    variable: str
    level: float | None = None  # hPa
    box: Box | None = None
    years: Years | None = None
    units: str | None = None  # overrides the file's
    name: str | None = None  # the variable's name in the file, if it is not a usual one
    step_days: float | None = None  # found by `read_field` for files of one day or hour each

    @property
    def is_static(self) -> bool:
        return VARIABLES[self.variable].kind == "static"

    def __str__(self) -> str:
        return self.variable + (f" at {self.level:g} hPa" if self.level else "")


def read_field(paths: Sequence[str], request: Request) -> xr.DataArray:
    """Monthly means on `(time, lat, lon)`, or `(time, y, x)` if the grid is curvilinear.

    Files that lack the variable are passed over. The attribute `credits` holds what each file
    says of its origin and licence.
    """
    pieces: list[Piece] = []
    others: set[str] = set()
    for path in paths:
        with open_datasets(path) as datasets:
            for dataset in datasets:
                others |= set(map(str, dataset.data_vars))
                pieces += _pieces(dataset, request, path)
    if not pieces:
        raise AbsentError(
            f"{list_paths(paths) or 'reanalysis.paths'}: found no {request}, only "
            f"{', '.join(sorted(others)) or 'nothing'}. Add a file that holds it, or give its name in "
            "the file with `name:`."
        )
    step = typical_step(np.concatenate([piece.days for piece in pieces]))
    if step < 27 and not request.step_days and any(len(piece.days) == 1 for piece in pieces):
        return read_field(paths, replace(request, step_days=step))
    return join(pieces, str(request))


def list_paths(paths: Sequence[str]) -> str:
    return ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")


def _pieces(dataset: xr.Dataset, request: Request, path: str) -> Iterator[Piece]:
    names = {request.name.lower()} if request.name else names_of(request.variable)
    standard_name = VARIABLES[request.variable].standard_name
    matches = [name for name in dataset.data_vars if str(name).lower() in names]
    if not matches and standard_name and not request.name:
        matches = list(dataset.filter_by_attrs(standard_name=standard_name).data_vars)
    # Where a download holds both `tp` and a mean rate, they are the same quantity.
    for name in matches[:1]:
        where = f"{path}, variable '{name}'"
        array = _at_level(dataset[name], request)
        if array is None or _is_orography(array, request):
            continue
        field, share, days = _monthly(dataset, array, request, where)
        if _is_believable(field, request, where, level_known="level" in array.attrs):
            yield Piece(path, field, credit_of(dataset), share, days)


def _is_orography(array: xr.DataArray, request: Request) -> bool:
    """ERA5 calls it `z` too, and over a plateau it is as high as 850 hPa."""
    time = time_dimension(array)
    return request.variable == "zg" and "level" not in array.attrs and array.sizes.get(time, 1) == 1


def _at_level(array: xr.DataArray, request: Request) -> xr.DataArray | None:
    """The wanted level, or None if the array is on other levels."""
    name = next((name for name in array.coords if str(name).lower() in LEVEL_NAMES), None)
    if name is None:
        return array
    if request.level is None:
        return None if array[name].size > 1 or request.variable in ("tas", "orog") else array
    levels = np.atleast_1d(array[name].values).astype(float)
    in_pascals = array[name].attrs.get("units") == "Pa" or levels.max() > 1100
    found = np.flatnonzero(np.abs(levels / (100 if in_pascals else 1) - request.level) < 0.01)
    if not len(found):
        return None
    selected = array.isel({name: found[0]}) if array[name].ndim else array
    return selected.assign_attrs(level=request.level)


def _monthly(
    dataset: xr.Dataset, array: xr.DataArray, request: Request, where: str
) -> tuple[xr.DataArray, NDArray | None, NDArray]:
    """The means; for finer steps, the share of each month behind them; and the stamps."""
    stated = request.units or array.attrs.get("units")
    if not stated:
        raise InputError(
            f"{where}: the file gives no units. "
            f"Add them to the job, for instance `units: {VARIABLES[request.variable].units}`."
        )
    ecmwf = str(array.name).lower() in ("tp", "total_precipitation") and stated == "m"
    array, time = _with_time(array, dataset, static=request.is_static, where=where)
    if request.is_static:
        stamps = Stamps.of_dates(np.array(["1970-01"], dtype="datetime64[M]"))
    else:
        axes = dataset if time in dataset.dims else dataset.expand_dims(time)
        stamps = read_stamps(axes, time, ends_step=ecmwf, where=where)
        stamps = replace(stamps, known_step=request.step_days)
    stamps.check(where)
    final_first = np.argsort(array["expver"].values) if "expver" in array.dims else None
    part = space.cut(dataset, array, request.box, where)
    horizontal = ("lat", "lon") if "lat" in part.dims else ("y", "x")
    part = _without_other_axes(part, (time, "expver", *horizontal), where)

    wanted = np.unique(stamps.months)
    wanted = wanted[within(wanted, request.years)] if request.years else wanted
    shape = [part.sizes[name] for name in horizontal]
    if len(wanted) * np.prod(shape) > MOST_VALUES:
        raise InputError(
            f"{where}: {len(wanted)} months of {np.prod(shape)} cells are more than the "
            f"{MOST_VALUES:,} values that one field may hold. Set a smaller `region:` or `box:`."
        )
    factor = None
    if request.variable == "pr":
        factor = units.precipitation_factor(stated, stamps, ecmwf=ecmwf, where=where)
    means = np.empty((len(wanted), *shape))
    share = None if stamps.is_monthly else np.empty(means.shape, dtype=np.float32)
    per_read = max(1, int(_VALUES_PER_READ / np.prod(shape) / stamps.steps_in_month.max()))
    for start in range(0, len(wanted), per_read):
        steps = np.flatnonzero(np.isin(stamps.months, wanted[start : start + per_read]))
        raw = _load(part.isel({time: steps}), (time, *horizontal), final_first)
        values = units.mask_missing_codes(raw, request.variable)
        if factor is None:
            values = units.convert(values, request.variable, stated, where)
        else:
            if ecmwf and not stamps.is_monthly:
                values = _hourly_amounts(values, stamps.days[steps])
            values = values * factor[steps, None, None]
        _, means[start : start + per_read], covered = stamps.average(values, steps)
        if share is not None:
            share[start : start + per_read] = covered
    if share is not None:
        means[share == 0] = np.nan
    if factor is not None:
        means = units.checked_precipitation(means, where, share)
    coords = {"time": wanted, "lat": part["lat"].variable, "lon": part["lon"].variable}
    attrs = {"lone_widths": part.attrs.get("lone_widths", (0.0, 0.0))}
    return xr.DataArray(means, coords, ("time", *horizontal), attrs=attrs), share, stamps.days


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


def _without_other_axes(array: xr.DataArray, known: tuple[str, ...], where: str) -> xr.DataArray:
    others = [name for name in array.dims if name not in known]
    for name in others:
        if array.sizes[name] > 1:
            raise InputError(
                f"{where}: the axis '{name}' has {array.sizes[name]} entries, and it is not known "
                "which one is meant. Save the file with only one."
            )
    return array.isel(dict.fromkeys(others, 0))


def _load(array: xr.DataArray, dims: tuple[str, ...], final_first: NDArray | None) -> NDArray:
    if final_first is None:
        return array.compute().transpose(*dims).values.astype(float)
    versions = array.compute().transpose("expver", *dims).values.astype(float)[final_first]
    return np.where(np.isnan(versions[0]), versions[-1], versions[0])


def _hourly_amounts(values: NDArray, days: NDArray) -> NDArray:
    """ERA5 gives each hour's amount; ERA5-Land, under the same name, the total since midnight."""
    rise = np.diff(values, axis=0, prepend=np.nan)
    opens_day = (days % 1 < 1 / 24)[:, None, None]
    never_falls = not (np.where(opens_day, 0, rise) < -1e-5).any()
    return np.where(opens_day, values, np.maximum(rise, 0)) if never_falls else values


def _is_believable(field: xr.DataArray, request: Request, where: str, *, level_known: bool) -> bool:
    """Refuse a size that the units cannot explain. False means: the height of another level."""
    values = field.values[np.isfinite(field.values)]
    low, high = believable_range(request.variable, request.level)
    if not values.size or low <= values.mean() <= high:
        return True
    if request.variable == "zg" and not level_known and not request.units:
        return False
    raise InputError(
        f"{where}: the mean of {request} is {values.mean():.4g} "
        f"{VARIABLES[request.variable].units}, outside the believable {low:.4g} to {high:.4g}. "
        "The stated units or level are wrong: correct the file, or set `units:`."
    )
