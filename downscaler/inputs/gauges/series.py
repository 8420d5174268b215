"""Gauges from tables and station NetCDF, as monthly or daily values by site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.core.calendars import within
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.inputs.averaging import Averaged, Raw, average
from downscaler.inputs.conventions import Convention, Label, settle
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import is_table, list_paths
from downscaler.inputs.gauges import stations
from downscaler.inputs.gauges.blocks import Block, Gauges
from downscaler.inputs.gauges.readings import read_gauge_table
from downscaler.inputs.gauges.station_files import read_station_file
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.overlap import Part, overlay, value_range
from downscaler.inputs.periods import DAY, MONTH, Period, every_day, months_from_days, require_room
from downscaler.inputs.quality.gauges import check_readings
from downscaler.inputs.quality.notes import Notes
from downscaler.inputs.quality.records import check_record
from downscaler.inputs.quality.review import Review
from downscaler.inputs.quality.summary import Summary
from downscaler.inputs.steps import step_lengths


@dataclass(frozen=True)
class SiteValues:
    rows: NDArray  # of the request's period, ascending
    values: NDArray  # [row, site]
    sites: Sites
    calendar: str
    credits: Credits
    summary: Summary


@dataclass(frozen=True)
class _Read:
    """Sites of one file that share their steps. Days are kept as days, for the checks that need them."""

    path: str
    sites: NDArray  # names
    period: Period
    averaged: Averaged


def read_series(paths: Sequence[str], request: Request) -> SiteValues:
    """All years are checked and summed up, and the request's are returned."""
    files = _files(paths, request)
    positions, spelling = stations.merged([file.positions for file in files], files[0].path)
    blocks = [(file, own) for file in files for block in file.blocks for own in _placed(block, spelling).by_own_step()]
    (reads, notes), convention = settle(
        lambda convention: _averaged(blocks, request, convention),
        lambda found: [read.averaged.evidence for read in found[0]],
        request,
        one_series=False,
    )
    reads = request.with_short_steps([(read.averaged.step_days, read.path, read) for read in reads])
    for read in reads:
        read.averaged.require_clear(convention, request)
        notes.count_short(tuple(read.sites), read.averaged.drop_short(), read.period)
    has_values = {name for read in reads for name in read.sites[~np.isnan(read.averaged.values).all(axis=0)]}
    if not has_values:
        raise _nothing_whole(files[0].path, request)
    sites = Sites.of_positions(positions[positions.index.isin(has_values)])
    order = np.argsort(sites.index)
    names, sites = positions.index[positions.index.isin(has_values)][order], sites.subset(order)
    if sites.are_gauges:
        notes.leave_out("with no position", {name for file in files for name in file.positions.index} - set(spelling))
        notes.leave_out(
            "with no values" if request.period == MONTH else "with no daily values", set(positions.index) - has_values
        )
    return _reviewed(reads, names, sites, request, notes, {file.path: file.credit for file in files})


def _files(paths: Sequence[str], request: Request) -> list[Gauges]:
    source = request.declared
    known = stations.Stations.read(source.stations, source.crs) if source.stations and paths else None
    # A pattern such as gauges/*.csv may match the table of positions too.
    series = [path for path in paths if path != source.stations] or paths
    found = [(read_gauge_table if is_table(path) else read_station_file)(path, request, known) for path in series]
    files = [file for file in found if isinstance(file, Gauges)]
    if not files:
        raise request.absent(paths, [name for file in found if isinstance(file, list) for name in file])
    return files


def _placed(block: Block, spelling: dict[str, str]) -> Block:
    """Only the sites that have a position, each under one spelling of its name."""
    known = np.array([name in spelling for name in block.sites])
    names = np.array([spelling[name] for name in block.sites[known]], dtype=object)
    return Block(block.stamps, names, block.values if known.all() else block.values.compress(known, axis=1))


def _averaged(
    blocks: list[tuple[Gauges, Block]], request: Request, convention: Convention
) -> tuple[list[_Read], Notes]:
    reads, notes, request = [], Notes(), replace(request, years=None)
    for file, block in blocks:
        if not len(block.sites):
            continue
        where = file.path + f", site {block.sites[0]}" * (len(block.sites) == 1)
        label = Label.of(where, file.name, file.attrs, request)
        is_short = step_lengths(block.stamps, convention.step_days) <= 1
        for period, steps in ((DAY, is_short), (MONTH, ~is_short)):  # a gauge may be monthly, then daily
            if steps.any():
                stamps, values = (
                    (block.stamps, block.values) if steps.all() else (block.stamps.at(steps), block.values[steps])
                )
                raw = Raw(label, stamps, values.__getitem__, len(block.sites), block.sites.__getitem__, are_gauges=True)
                reads.append(_Read(file.path, block.sites, period, average(raw, convention, period, request, notes)))
    if not reads:
        raise InputError(f"{blocks[0][0].path}: no gauge has a position. Add their 'lat' and 'lon'.")
    return reads, notes


def _reviewed(
    reads: list[_Read], names: pd.Index, sites: Sites, request: Request, notes: Notes, credits: Credits
) -> SiteValues:
    calendar = min(reads, key=lambda read: read.period != DAY).averaged.evidence.stamps.calendar
    held: dict[str, NDArray] = {}
    for read in reads:
        held[read.path] = np.union1d(held.get(read.path, ()), read.period.month_of(read.averaged.rows))
    review, parts = Review(request, sites, held, notes), []
    for period in (DAY, MONTH):
        own = [part for read in reads if read.period == period for part in _parts(read, names)]
        if not own:
            continue
        rows = np.unique(np.concatenate([part.rows for part in own]))
        rows = np.union1d(rows, every_day(np.unique(DAY.month_of(rows)), calendar)) if period == DAY else rows
        require_room(len(rows), len(names), period, own[0].path)
        values = overlay(own, rows, len(names), period, names.__getitem__)
        check_readings(review, rows, values, period)
        if period != request.period:
            rows, values, short = months_from_days(rows, values, calendar)
            notes.count_short(sites.names, short, MONTH)
        paths = list_paths(list(dict.fromkeys(part.path for part in own)))
        parts.append(Part(paths, rows, np.arange(len(names)), values, np.zeros(len(names))))
    if len(parts) > 1:
        rows = np.union1d(parts[0].rows, parts[1].rows)
        parts = [replace(part, value_range=value_range(part.values, axis=0)) for part in parts]
        values = overlay(parts, rows, len(names), MONTH, names.__getitem__)
    summary = check_record(review, rows, values, request.period, calendar)
    has_row, has_site = (np.isfinite(values).any(axis=axis) for axis in (1, 0))
    if not has_row.any():
        raise _nothing_whole(reads[0].path, request)
    has_row &= within(request.period.month_of(rows), request.years or (0, 9999))
    values = values if has_row.all() and has_site.all() else values[has_row].compress(has_site, axis=1)
    return SiteValues(rows[has_row], values, sites.subset(has_site), calendar, credits, summary)


def _parts(read: _Read, names: pd.Index) -> Iterator[Part]:
    """Each gauge is held to its own range, so that a wet one does not excuse a dry one's errors."""
    places = names.get_indexer(read.sites)
    # Two columns may be spellings of one gauge.
    again = pd.Index(places).duplicated()
    for columns in [np.flatnonzero((places >= 0) & ~again), *np.flatnonzero((places >= 0) & again)[:, None]]:
        values = read.averaged.values if len(columns) == len(places) else read.averaged.values.take(columns, axis=1)
        yield Part(read.path, read.averaged.rows, places[columns], values, value_range(values, axis=0))


def _nothing_whole(path: str, request: Request) -> InputError:
    return InputError(
        f"{path}: holds no whole {request.period.name} of {request}: one needs values for 90% of its time. "
        "Check its values and dates."
    )
