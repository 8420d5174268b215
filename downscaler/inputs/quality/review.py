"""The checks of a whole record, once its files are joined: what they refuse, set to missing, or only name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe, label, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.core.variables import believable_range
from downscaler.core.words import counted
from downscaler.inputs.files import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.periods import DAY, Period, months_from_days
from downscaler.inputs.quality import neighbours, repeats, stretches, zeros
from downscaler.inputs.quality.neighbours import Neighbours
from downscaler.inputs.quality.notes import WHOLE, Notes
from downscaler.inputs.quality.summary import Summary
from downscaler.stats.groups import area_mean

_SAMPLED = 256  # cells, that stand for a grid's mean
_TOO_FAR_TO_SHARE = 50  # km; a gap is fairly filled from a nearer gauge
_LEAST_RATIO, _LEAST_KELVINS = 1.4, 1.5  # of a step that is worth naming
_OTHER_UNITS = "One of the two is not in the units it states, or is broken: correct or remove it."


@dataclass(frozen=True)
class Review:
    """Its checks set values to NaN in place."""

    request: Request
    sites: Sites
    files: Mapping[str, NDArray]  # the months that each holds
    notes: Notes

    @property
    def is_rain(self) -> bool:
        return self.request.definition.accumulates

    def files_of(self, months: NDArray) -> str:
        return list_paths([path for path, held in self.files.items() if np.isin(months, held).any()])

    def record(self, rows: NDArray, values: NDArray, period: Period, calendar: str) -> Summary:
        """For the values [row, site] of any source. Days are judged by their months, and are lost with those."""
        months, means = months_from_days(rows, values, calendar)[:2] if period == DAY else (rows, values)
        before = np.isfinite(means) if period == DAY else None
        self._months(months, means)
        if before is not None and (lost := before & np.isnan(means)).any():
            lost[:, lost.any(axis=0) & np.isnan(means).all(axis=0)] = True
            values[lost[np.searchsorted(months, DAY.month_of(rows))]] = np.nan
        return Summary.of(months, means, self.sites, self.request, self.files, self.notes)

    def _months(self, months: NDArray, values: NDArray) -> None:
        if not len(months) or self.request.definition.kind in ("static", "factor"):
            return
        if self.is_rain and self.request.is_observed:
            self._zeros(months, values)
        if not self.sites.are_gauges:
            self._area(months, values)
            return
        if self.is_rain:
            self._amounts_of_gauges(months, values)
        self._steps(months, values)

    def gauges(self, rows: NDArray, values: NDArray, period: Period) -> None:
        """For gauges' values [row, site] as they were read: days, with none left out, or months."""
        if not self.sites.are_gauges:
            return
        months = period.month_of(rows)
        self._constant_runs(rows, values, period)
        self._copies(months, values, period)
        if self.request.definition.units == "K":
            wrong = neighbours.outliers(months, values, Neighbours.of(self.sites))
            for site in np.flatnonzero(wrong.any(axis=0)):
                first = period.label(rows[wrong[:, site]][0])
                reason = f"values far from the season's and the neighbours', first in {first}"
                self.notes.count(self.sites.name(site), reason, wrong[:, site].sum())
            values[wrong] = np.nan
        if period == DAY and len(self.sites) > 2:
            # The gauges of one valley may share their observers' habit, so it takes many.
            for site, lag in neighbours.lags(values, Neighbours.of(self.sites, 24), is_rain=self.is_rain):
                when = f"{counted(abs(lag), 'day')} {'later' if lag > 0 else 'earlier'}"
                self.notes.find(self.sites.name(site), f"dates its weather {when} than its neighbours")

    def _zeros(self, months: NDArray, values: NDArray) -> None:
        names, false = self.sites.names, zeros.false_dry_runs(months, values, self.sites)
        for site in np.flatnonzero(false.any(axis=0)) if names else ():
            self.notes.find(names[site], "has zeros that cannot be a drought, now missing,", months[false[:, site]])
        if false.any():
            if not names:
                text = f"{counted(np.count_nonzero(false.any(axis=0)), 'cell')} with zeros that cannot be a drought, now missing,"
                self.notes.find(WHOLE, text, months[false.any(axis=1)])
            self.notes.count_each(names, "months of false zeros", false)
            values[false] = np.nan
        if not (dry := zeros.rainless(values)).any():
            return
        filled = zeros.filled_with_zeros(values, dry, self.sites)
        values[:, filled] = np.nan
        for which, text in (
            (filled, "only zeros beside wet neighbours: left out"),
            (dry & ~filled, "only zeros: kept"),
        ):
            if names:
                for site in np.flatnonzero(which):
                    self.notes.find(names[site], f"has {text}")
            elif which.any():
                self.notes.find(WHOLE, f"{counted(np.count_nonzero(which), 'cell')} with {text}")

    def _area(self, months: NDArray, values: NDArray) -> None:
        """A fault in a file or in a model's output touches all cells alike, so some of them show it."""
        held = np.flatnonzero(np.isfinite(values[:: len(values) // 12 + 1]).any(axis=0))
        if not len(held):
            return
        sample = values[:, held[:: len(held) // _SAMPLED + 1]]
        mean = area_mean(sample, np.ones(sample.shape[1]))
        months, sample, mean = (part[np.isfinite(mean)] for part in (months, sample, mean))
        if self.is_rain:
            for stretch in stretches.odd_amounts(months, mean[:, None], is_observed=self.request.is_observed):
                raise self._other_order(months, stretch, f"its {self.request}")
            if odd := stretches.odd_months(months, mean):
                # Observed months can be all but rainless. That a whole file is so is too much of a coincidence.
                is_own_file = any(len(held) and np.isin(held, months[odd.rows]).all() for held in self.files.values())
                if odd.ratio > 1 or is_own_file or not self.request.is_observed:
                    raise self._other_order(months, odd, f"its {self.request}")
                self.notes.find(WHOLE, "no rain anywhere, unlike all other years,", months[odd.rows])
            return
        is_flat = np.fmax.reduce(sample, axis=1) == np.fmin.reduce(sample, axis=1)
        if sample.shape[1] >= 4 and is_flat.any() and is_flat.mean() < 0.9:
            raise InputError(
                f"{self.files_of(months[is_flat])}: its {self.request} is {mean[is_flat][0]:.5g} in every cell in "
                f"{describe(months[is_flat])}, as if those were never written. Replace the file."
            )
        self._require_no_jump(months, mean)

    def _require_no_jump(self, months: NDArray, mean: NDArray) -> None:
        by_ratio = self.request.definition.change == "ratio"
        width = np.ptp(believable_range(self.request.variable, self.request.level))
        series = np.log(np.maximum(mean, 1e-9 * width)) if by_ratio else mean
        rows, size = stretches.jumps(
            months, series, *((np.log(6), np.log(2)) if by_ratio else (0.15 * width, 0.04 * width))
        )
        if len(rows):
            by = f"a factor of {np.exp(size):.3g}" if by_ratio else f"{size:+.3g} {self.request.definition.units}"
            raise InputError(
                f"{self.files_of(months[rows])}: its {self.request} jumps by {by} in {describe(months[rows])}, far "
                "more than it otherwise varies. Part of it is in other units, or is broken: correct or replace it."
            )

    def _other_order(self, months: NDArray, stretch: stretches.Stretch, subject: str) -> InputError:
        inside = months[stretch.rows]
        return InputError(
            f"{self.files_of(inside)}: {subject} is {stretch.ratio:.3g} times as much in {describe(inside)} as in the "
            f"rest of {label(months[0])} to {label(months[-1])}. {_OTHER_UNITS}"
        )

    def _amounts_of_gauges(self, months: NDArray, values: NDArray) -> None:
        """A short dry stretch at one gauge may be real. Of a long or shared one, either side may be the wrong one."""
        found = stretches.odd_amounts(months, values, is_observed=True)
        for stretch in found:
            name, inside = self.sites.name(stretch.series), months[stretch.rows]
            is_unclear = len(inside) >= 36 or len(found) > max(2, len(self.sites) / 2)
            if is_unclear and stretch.ratio and self._is_wanted(stretch.series, inside):
                raise self._other_order(months, stretch, f"the {self.request} of {name}")
            text = f"has {stretch.ratio:.2g} times its usual amount"
            if is_unclear or stretch.ratio > 1 or 0 < stretch.ratio < 0.003:
                text += ", now missing,"
                self.notes.count(name, "months of another order than the rest", len(inside))
                values[stretch.rows, stretch.series] = np.nan
            self.notes.find(name, text, inside)

    def _is_wanted(self, site: int, months: NDArray) -> bool:
        box, years = self.request.box, self.request.years
        in_box = box is None or box.holds(self.sites.lat[site], self.sites.lon[site])
        return bool(in_box and (years is None or within(months, years).any()))

    def _steps(self, months: NDArray, values: NDArray) -> None:
        if len(self.sites) < 3:
            return
        for site, (first, last), size in neighbours.steps(
            months, values, Neighbours.of(self.sites), by_ratio=self.is_rain
        ):
            by = f"{np.exp(size):.2g} times as much" if self.is_rain else f"{size:+.1f} {self.request.definition.units}"
            text = f"has a step against its neighbours: {by} in {first}-{last} as in its other years"
            text = text if self.is_rain else text.replace(" as in ", " over ")
            if not self.is_rain and abs(size) > 10 and self._is_wanted(site, months):
                where = self.files_of(months[year_of(months) == first])
                raise InputError(f"{where}: the {self.request} of {self.sites.name(site)} {text}. {_OTHER_UNITS}")
            if abs(size) > (np.log(_LEAST_RATIO) if self.is_rain else _LEAST_KELVINS):
                self.notes.find(self.sites.name(site), text)

    def _constant_runs(self, rows: NDArray, values: NDArray, period: Period) -> None:
        """A total that was spread over its days still gives the right month, so rain is only named."""
        least = (10 if self.is_rain else 15) if period == DAY else 6
        stuck = np.zeros(values.shape, dtype=bool)
        for site, run in repeats.constant_runs(values, least, is_rain=self.is_rain):
            stuck[run, site] = True
        for site in np.flatnonzero(stuck.any(axis=0)):
            own, name = stuck[:, site], self.sites.name(site)
            text = f"has constant runs of {least} {period.name}s or more, {own.sum()} in all,"
            self.notes.find(name, text, period.month_of(rows[own]))
            if not self.is_rain and own.sum() < np.isfinite(values[:, site]).sum() / 2:
                self.notes.count(name, "values in constant runs", own.sum())
                values[own, site] = np.nan

    def _copies(self, months: NDArray, values: NDArray, period: Period) -> None:
        """Which of the two is the original cannot be told, so both lose a part that was copied from afar."""
        found = repeats.copies(months if period == DAY else year_of(months), values)
        counts = np.isfinite(values).sum(axis=0) if found else np.empty(0)
        for pair, rows in found.items():
            distance = np.linalg.norm(np.subtract(*self.sites.points[list(pair)]))
            # One month of another gauge's rain is within the weather's range; its temperatures need not be.
            matters = distance > _TOO_FAR_TO_SHARE and (len(rows) > 31 or period != DAY or not self.is_rain)
            is_lost = matters and len(rows) < counts[list(pair)].min() / 4
            for site, other in (pair, pair[::-1]):
                text = f"is a copy of {self.sites.name(other)}, or that of it{', now missing,' * int(is_lost)}"
                self.notes.find(self.sites.name(site), text, months[rows])
                if is_lost:
                    self.notes.count(self.sites.name(site), "copied values", np.isfinite(values[rows, site]).sum())
                    values[rows, site] = np.nan
