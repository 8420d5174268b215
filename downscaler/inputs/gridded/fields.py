"""One variable from gridded files, as a clean field of months or days."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from downscaler.core.errors import InputError
from downscaler.inputs.averaging import average
from downscaler.inputs.conventions import Convention, settle
from downscaler.inputs.credits import credit_of
from downscaler.inputs.files import list_paths, open_datasets
from downscaler.inputs.gridded.arrays import at_level, levels_of, raw_of
from downscaler.inputs.gridded.join import Piece, join
from downscaler.inputs.gridded.request import AbsentError, Request
from downscaler.inputs.gridded.space import holds_gauges
from downscaler.inputs.periods import DAY, Period, months_from_days, require_room
from downscaler.inputs.quality.notes import Notes
from downscaler.inputs.quality.records import check_record
from downscaler.inputs.quality.review import Review
from downscaler.inputs.quality.values import UnbelievableError, require_believable
from downscaler.inputs.stamps import time_dimension

__all__ = ["AbsentError", "Contents", "GaugesError", "list_paths", "names_in", "read_field"]

Contents = dict[str, dict[str, str]]  # by file: the variables, and their standard names


class GaugesError(InputError):
    """The file holds gauges where a grid is wanted, or the reverse."""


def read_field(paths: Sequence[str], request: Request, contents: Contents | None = None) -> xr.DataArray:
    """Means over the request's period on `(time, lat, lon)`, or `(time, y, x)` if the grid is curvilinear.

    Files that lack the variable are passed over. The attribute `credits` holds what each file says of its origin
    and licence, and `summary` what was read. Reads that share `contents` open only the files that they need.
    """
    contents = {} if contents is None else contents
    period = request.period
    (pieces, notes), convention = settle(
        lambda convention: _pieces(paths, request, convention, request.period, contents),
        lambda found: [piece.read.evidence for piece in found[0]],
        request,
        one_series=True,
    )
    if request.needs_days(min(piece.read.step_days for piece in pieces)):
        period = DAY
        pieces, notes = _pieces(paths, request, convention, period, contents)
    pieces = request.with_short_steps([(piece.read.step_days, piece.path, piece) for piece in pieces])
    for piece in pieces:
        piece.read.require_clear(convention, request)
    return _reviewed(pieces, request, period, notes)


def _reviewed(pieces: list[Piece], request: Request, period: Period, notes: Notes) -> xr.DataArray:
    area, calendar = pieces[0].area, pieces[0].read.evidence.stamps.calendar
    rows, values = join(pieces, request, period, notes)
    if period != request.period:
        rows, values, short = months_from_days(rows, values, calendar)
        notes.count_short((), short, request.period)
    files = {piece.path: period.month_of(piece.read.rows) for piece in pieces}
    summary = check_record(Review(request, area.sites, files, notes), rows, values, request.period, calendar)
    held = ~np.isnan(values).all(axis=1)
    if not held.all():
        rows, values = rows[held], values[held]
    credits = {piece.path: piece.credit for piece in pieces}
    attrs = {"lone_widths": area.lone_widths, "credits": credits, "calendar": calendar, "summary": summary}
    maps = values.reshape(len(rows), *area.shape)
    return xr.DataArray(maps, {**area.coords, "time": rows}, ("time", *area.dims), attrs=attrs)


def names_in(dataset: xr.Dataset) -> dict[str, str]:
    return {str(name): str(dataset.variables[name].attrs.get("standard_name")) for name in dataset.data_vars}


def _pieces(
    paths: Sequence[str], request: Request, convention: Convention, period: Period, contents: Contents
) -> tuple[list[Piece], Notes]:
    pieces: list[Piece] = []
    notes, elsewhere, rows = Notes(), [], 0
    for path in paths:
        if path in contents and not request.name_among(contents[path]):
            continue
        with open_datasets(path) as datasets:
            contents[path] = {name: standard for dataset in datasets for name, standard in names_in(dataset).items()}
            for dataset in datasets:
                found = _piece(dataset, path, request, convention, period, notes)
                if isinstance(found, Piece):
                    pieces.append(found)
                    rows += len(found.read.rows)
                    require_room(rows, found.read.values.shape[1], period, list_paths(paths))
                elif found:
                    elsewhere.append(found)
    if not pieces:
        others = [
            name for path in paths for name in contents[path] if not request.name_among({name: contents[path][name]})
        ]
        raise request.absent(paths, [*others, *elsewhere])
    return pieces, notes


def _piece(
    dataset: xr.Dataset, path: str, request: Request, convention: Convention, period: Period, notes: Notes
) -> Piece | str | None:
    """Or, if the variable is there but on other levels, those in words."""
    name = request.name_among(names_in(dataset))
    if name is None:
        return None
    array, where = at_level(dataset[name], request), f"{path}, variable '{name}'"
    if array is None:
        levels = levels_of(dataset[name])[1]
        listed = ", ".join(f"{level:g}" for level in levels)
        return f"{name} at {listed} hPa" if np.isfinite(levels).all() else f"{name} on levels that are no pressures"
    any_level = request.definition.is_level_height and "level" not in array.attrs
    # ERA5 calls the orography `z` too, and over a plateau it is as high as 850 hPa.
    if any_level and array.sizes.get(time_dimension(array), 1) == 1:
        return f"{name} with no level and one time"
    if holds_gauges(dataset, array):
        raise GaugesError(f"{where}: holds gauges, and a grid is needed here. Name gridded files.")
    raw, area = raw_of(dataset, array, request, where)
    try:
        read = average(raw, convention, period, request, notes)
        if any_level:
            require_believable(read.values, request, where)
    except UnbelievableError:
        if any_level and not request.units:
            return f"{name} with the heights of another level"
        raise
    return Piece(path, credit_of(dataset), area, read)
