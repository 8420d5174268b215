"""Checking each value, in the file's own units, before any averaging."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import describe, label
from downscaler.core.errors import InputError
from downscaler.core.variables import VARIABLES, believable_range, possible_range
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality.notes import WHOLE, Notes
from downscaler.inputs.steps import MONTHLY, Steps


def _as_saved(codes: Sequence[float]) -> NDArray[np.float32]:
    """Codes are compared in single precision, in which most files hold them."""
    return np.array(codes, dtype=np.float32)


_NINES = (9, 9.9, 9.99, 99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999)
_EIGHTS = (88.88, 888, 888.8, 8888, 8888.8, 88888)
_NEGATIVE_CODES = _as_saved([-code for code in (*_NINES, 32767, 32768)])
_NEVER_RAIN = _as_saved([999.9, 9999, 9999.9, 99999])
_SELDOM_RAIN = _as_saved([99.9, 99.99, 999, 999.99, 9998, *_EIGHTS])  # codes only if they stand out
# An impossible value like these is a code. Any other may be the sign of wrong units.
_CODE_LIKE = _as_saved([0, 1, 100, 1000, 9998, 32766, 32767, 32768, 65535, *_NINES, *_EIGHTS])
_LARGEST_VALUE = 1e19  # CMIP fills with 1e20
_ROUNDING = 0.5  # mm/day below zero, from packing and from models' numerics
_MOST_ODD = 0.02  # the share of values that may be impossible without being codes


class UnbelievableError(InputError):
    """The values cannot be of this variable in these units."""


def greatest_rainfall(days: NDArray) -> NDArray:
    """The envelope of the world's records, 422 h^0.475 mm in h hours, for at least a day.

    It gives 1,909 mm for a day and 9,750 for a month; the records are 1,825 and 9,300. After Jennings (1950),
    "World's greatest observed point rainfalls", Monthly Weather Review 78, 4-5.
    """
    return 422 * (24 * np.maximum(days, 1)) ** 0.475


def is_code(values: NDArray, variable: str) -> NDArray[np.bool_]:
    """The codes that files use without declaring them."""
    definition = VARIABLES[variable]
    # -9 is a real wind speed, and a real temperature in Celsius.
    codes = _NEGATIVE_CODES[(-999 if definition.may_be_negative else 0) >= _NEGATIVE_CODES]
    codes = np.r_[codes, _NEVER_RAIN] if definition.accumulates else codes
    with np.errstate(over="ignore"):
        return (np.abs(values) > _LARGEST_VALUE) | np.isin(values.astype(np.float32), codes)


def mask_missing_codes(values: NDArray, variable: str) -> NDArray:
    return np.where(is_code(values, variable), np.nan, values)


def require_believable(values: NDArray, request: Request, where: str) -> None:
    """Refuse a mean that the units cannot explain."""
    low, high = believable_range(request.variable, request.level)
    mean = values.mean() if values.size else np.nan
    if np.isnan(mean) and (known := np.isfinite(values)).any():
        mean = values.mean(where=known)
    if mean < low or mean > high:
        raise UnbelievableError(
            f"{where}: the mean of {request} is {mean:.4g} {request.definition.units}, outside the believable "
            f"{low:.4g} to {high:.4g}. The stated units or level are wrong: correct the file, or set `units:`."
        )


@dataclass(frozen=True)
class Screen:
    """For the values of one file. In the variable's units they are `scale` × value + `offset`."""

    request: Request
    where: str
    steps: Steps
    scale: NDArray  # [step]
    offset: float
    name_of: Callable[[int], str]
    are_gauges: bool
    notes: Notes

    def apply(self, raw: NDArray, steps: NDArray) -> NDArray:
        """[step, place] in the variable's units, with NaN for codes and for what is impossible."""
        values = raw * self.scale[steps, None]
        if self.offset:
            values += self.offset
        self._check(raw, values, steps)
        return values

    def _check(self, raw: NDArray, values: NDArray, steps: NDArray) -> None:
        """In place. Only suspects are looked at closely, and a file's extremes mostly show that it has none."""
        request, is_rain = self.request, self.request.definition.accumulates
        low, high = possible_range(request.variable, request.level)
        highs = greatest_rainfall(self.steps.lengths[steps]) / self.steps.lengths[steps] if is_rain else high
        least = max(((low - self.offset) / self.scale[steps]).max(), -998 if request.definition.may_be_negative else -8)
        most = min(((highs - self.offset) / self.scale[steps]).min(), 88 if is_rain else _LARGEST_VALUE)
        declared = _as_saved([*request.missing_codes, *request.trace_codes])
        if not len(declared) and least <= np.fmin.reduce(raw, None) and np.fmax.reduce(raw, None) <= most:
            return
        suspect = (raw < least) | (raw > most)
        if len(declared):
            suspect |= np.isin(raw.astype(np.float32), declared)
        step, place = np.divmod(np.flatnonzero(suspect), raw.shape[1])
        if not len(step):
            return
        saved, value = raw[step, place].clip(-1e30, 1e30).astype(np.float32), values[step, place]
        coded = is_code(saved, request.variable) | np.isin(saved, _as_saved(request.missing_codes))
        zero = np.isin(saved, _as_saved(request.trace_codes))
        impossible = (value < low) | (value > np.broadcast_to(highs, len(steps))[step])
        below_noise = np.zeros(len(step), dtype=bool)
        if is_rain:
            coded |= _stand_out(raw, place, saved)
            rounded = (value < 0) & (value > -_ROUNDING / np.minimum(self.steps.lengths[steps][step], 1)) & (saved > -1)
            below_noise = rounded & ~zero & ~coded & (value < -0.05)
            zero |= rounded & ~coded
        coded = (coded | (impossible & np.isin(np.abs(saved), _CODE_LIKE))) & ~zero
        odd = impossible & ~coded & ~zero
        if (odd | below_noise).sum() > _MOST_ODD * raw.size or (
            is_rain and len(np.unique(saved[odd & (value > 0)])) > 10
        ):
            at = np.flatnonzero(odd | below_noise)
            raise self._refusal(steps[step[at]], place[at[0]], saved[at[0]], value[at[0]])
        values[step, place] = np.select([zero, coded | odd], [0, np.nan], value)
        if not request.is_observed:
            self._require_some(values, steps, step[(coded | odd) & ~is_code(saved, request.variable)], raw)
        self._count(steps[step], place, saved, coded, odd)

    def _require_some(self, values: NDArray, steps: NDArray, touched: NDArray, raw: NDArray) -> None:
        """A model's record has no gaps, so a whole field of impossible values is a broken file."""
        touched = np.unique(touched)
        blank = touched[np.isnan(values[touched]).all(axis=1)]
        if len(blank):
            place = int(np.isfinite(raw[blank[0]]).argmax())
            saved = raw[blank[0], place]
            raise self._refusal(steps[blank], place, saved, saved * self.scale[steps[blank[0]]] + self.offset)

    def _refusal(self, steps: NDArray, place: int, saved: float, value: float) -> InputError:
        request, units = self.request, self.request.definition.units
        first = f"{self.where}: {saved:g} at {self.name_of(place)} in {self._date(steps[0])} is {value:.4g} {units}"
        months = describe(np.unique(self.steps.starts.months[steps]))
        others = f" There are more such values in {months}." * (len(steps) > 1)
        code = ", or declare a code with `missing:`" * request.is_observed
        if request.definition.accumulates:
            return UnbelievableError(
                f"{first}, which is impossible.{others} Check the units, and that the file holds amounts rather "
                f"than anomalies. Correct or blank it{code}."
            )
        low, high = believable_range(request.variable, request.level)
        return UnbelievableError(
            f"{first}, far outside the believable {low:.4g} to {high:.4g} of {request}.{others} The file is broken, "
            f"or the stated units or level are wrong: correct it, or set `units:`{code}."
        )

    def _count(self, steps: NDArray, place: NDArray, saved: NDArray, coded: NDArray, odd: NDArray) -> None:
        group = place if self.are_gauges else np.zeros_like(place)
        for code in np.unique(saved[coded]):
            reason = f"values with the code {code:g}" if abs(code) < _LARGEST_VALUE else "fill values"
            for site, number in zip(*np.unique(group[coded & (saved == code)], return_counts=True), strict=True):
                self.notes.count(self.name_of(site) if self.are_gauges else WHOLE, reason, number)
        for site in np.unique(group[odd]):
            at = np.flatnonzero(odd & (group == site))
            reason = f"impossible values, first {saved[at[0]]:g} in {self._date(steps[at[0]])}"
            self.notes.count(self.name_of(site) if self.are_gauges else WHOLE, reason, len(at))

    def _date(self, step: int) -> str:
        starts = self.steps.starts
        day = f"-{int(starts.days_into_month[step]) + 1:02d}" * int(self.steps.nominal[step] < MONTHLY)
        return label(starts.months[step]) + day


def _stand_out(raw: NDArray, place: NDArray, saved: NDArray) -> NDArray[np.bool_]:
    """Which of the `saved` values, at these places of `raw` [step, place], are codes such as 999 that could be rain.

    They are if they are twice all else at their place, or come three times and lie above all else or above 800.
    """
    found = np.zeros(len(saved), dtype=bool)
    candidates = np.isin(saved, _SELDOM_RAIN)
    for site in np.unique(place[candidates]):
        around = (raw[:, site] if len(raw) >= 24 else raw).astype(np.float32)
        others = np.nanmax(around, where=~np.isin(around, np.r_[_SELDOM_RAIN, _NEVER_RAIN]), initial=0)
        for code in np.unique(saved[candidates & (place == site)]):
            same = (place == site) & (saved == code)
            # One decimal is how gauges are read, so a lone 99.9 is rain.
            is_lone_code = code > 2 * others and code != _SELDOM_RAIN[0]
            found[same] = is_lone_code or (same.sum() >= 3 and code > min(others, 800))
    return found
