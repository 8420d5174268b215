"""The path of every value: checked, converted, and averaged to months or days."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.calendars import within
from downscaler.inputs import units
from downscaler.inputs.amounts import require_clear_depths, to_mm_per_day
from downscaler.inputs.conventions import Convention, Evidence, Label
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.periods import DAY, EXTREMES, Period, drop_short, require_room, weighted_means
from downscaler.inputs.quality.notes import Notes
from downscaler.inputs.quality.values import Screen, require_believable
from downscaler.inputs.stamps import Stamps
from downscaler.inputs.steps import MONTHLY, Steps

_VALUES_PER_READ = 2 * 10**7
_SAMPLED = 16  # places, to tell running totals by
_STEP_NAMES = {MONTHLY: "monthly", 10: "ten-day", 5: "five-day", 1: "daily"}


@dataclass(frozen=True)
class Raw:
    """One file's variable, or one group of gauges, as it is saved."""

    label: Label
    stamps: Stamps
    load: Callable[[NDArray], NDArray]  # ascending steps to [step, place]
    place_count: int
    name_of: Callable[[int], str]  # a place
    are_gauges: bool = False


@dataclass(frozen=True)
class Averaged:
    rows: NDArray  # months or days
    values: NDArray  # [row, place], over the steps that have values
    share: NDArray | None  # [row, place], of the row that those cover; None where each row is one step
    steps: Steps
    step_days: float  # the shortest, nominal
    weights: sparse.csr_array  # [row, step]
    evidence: Evidence

    def drop_short(self) -> NDArray[np.bool_]:
        return np.zeros((0, self.values.shape[1]), bool) if self.share is None else drop_short(self.values, self.share)

    def require_clear(self, convention: Convention, request: Request) -> None:
        """To be called once the convention is decided: a file of one hour looks like a month until then."""
        label = self.evidence.label
        require_believable(self.values, request, label.where)
        if request.definition.accumulates and convention.restart is None:
            require_clear_depths(label, self.evidence.stamps, self.steps, self.values, request)


def average(raw: Raw, convention: Convention, period: Period, request: Request, notes: Notes) -> Averaged:
    """Rows are read a batch at a time, so that hourly files fit in memory."""
    steps = convention.steps(raw.stamps, raw.label, request)
    step_days = steps.nominal.min(initial=MONTHLY) if len(steps.index) else 1.0
    if step_days > request.longest_step:  # nothing is read, since it cannot serve
        steps = steps.at(np.zeros(len(steps.index), dtype=bool))
    elif period == DAY:
        steps = steps.at(steps.nominal <= 1)
    rows, weights = steps.weights(period)
    if request.years:
        wanted = np.flatnonzero(within(period.month_of(rows), request.years))
        rows, weights = rows[wanted], weights[wanted]
    require_room(len(rows), raw.place_count, period, raw.label.where)
    screen = _screen(raw, steps, convention, request, notes)
    means = np.empty((len(rows), raw.place_count), dtype=np.float32 if period == DAY and not raw.are_gauges else float)
    one_each = bool((weights.data > 0.999).all()) and weights.nnz == len(rows)
    share = None if one_each else np.empty(means.shape, dtype=np.float32)
    days, samples, sampled = [np.empty(0)], [np.empty((0, _SAMPLED))], None
    per_read = max(1, _VALUES_PER_READ // raw.place_count // np.diff(weights.indptr).max(initial=1))
    for start in range(0, len(rows), per_read):
        batch = slice(start, start + per_read)
        part = weights[batch] if per_read < len(rows) else weights
        used, columns = np.unique(part.indices, return_inverse=True)
        values = screen.apply(raw.load(steps.index[used]), used)
        if share is None:
            means[batch] = values if (np.diff(columns) == 1).all() else values[columns]
            continue
        part = sparse.csr_array((part.data, columns, part.indptr), shape=(part.shape[0], len(used)))
        means[batch], share[batch] = weighted_means(part, values)
        if period == DAY and request.definition.of_day != "mean":
            means[batch] = EXTREMES[request.definition.of_day].reduceat(values[columns], part.indptr[:-1])
        if request.definition.accumulates and (short := steps.nominal[used] < 1).any():
            sampled = _spread_over(values) if sampled is None else sampled
            days.append(raw.stamps.days[steps.index[used][short]])
            samples.append(values[:, sampled][short])
    evidence = Evidence(raw.label, raw.stamps, np.concatenate(days), np.concatenate(samples))
    return Averaged(rows, means, share, steps, step_days, weights, evidence)


def _screen(raw: Raw, steps: Steps, convention: Convention, request: Request, notes: Notes) -> Screen:
    label = raw.label
    if request.definition.accumulates:
        is_running = convention.restart is not None and bool((steps.nominal <= 1).all())
        (scale, meaning), offset = to_mm_per_day(label, steps, is_running=is_running), 0.0
    else:
        factor, offset = units.conversion(request.variable, label.units, label.where)
        scale, meaning = np.full(len(steps.index), factor), "values"
    if len(steps.index):
        kinds = " and ".join(_step_name(length) for length in np.unique(steps.nominal)[::-1])
        moved = ", stamped on the edge of their month" * bool(convention.shift)
        notes.conventions.add(f"{kinds} {meaning} in {label.units}{moved}")
    return Screen(request, label.where, steps, scale, offset, raw.name_of, raw.are_gauges, notes)


def _step_name(length: float) -> str:
    if length in _STEP_NAMES or length > 1:
        return _STEP_NAMES.get(length, f"{length:g}-day")
    return "hourly" if abs(24 * length - 1) < 0.01 else f"{24 * length:.3g}-hourly"


def _spread_over(values: NDArray) -> NDArray:
    """Places that have values, evenly among them."""
    held = np.flatnonzero(np.isfinite(values[:: max(len(values) // 8, 1)]).any(axis=0))
    held = held if len(held) else np.arange(values.shape[1])
    return held[np.linspace(0, len(held) - 1, _SAMPLED).astype(int)]
