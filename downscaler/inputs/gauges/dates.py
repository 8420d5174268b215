"""The dates of a table's rows, however they are spelled."""

import calendar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.core.calendars import first_days, month_at
from downscaler.core.errors import InputError
from downscaler.inputs.gauges.headings import DATE_KEYS, DAY_KEYS, MONTH_KEYS, YEAR_KEYS
from downscaler.inputs.gauges.tables import Table

MONTH_NUMBERS = {
    name.lower(): number
    for names in (calendar.month_abbr, calendar.month_name)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}
_IN_DIGITS = ("%Y %m %d", "%Y %m", "%m %Y", "%d %m %Y", "%m %d %Y")
_WITH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B", "%Y %b %d")
_FORMATS = _IN_DIGITS + _WITH_NAMES
_CLOCK = r"[T ]\s*(\d{1,2}):(\d\d)(?::\d\d(?:\.\d+)?)?\s*([AaPp][Mm])?\s*(?:Z|UTC|[+-]\d\d:?\d\d)?$"
_ADVICE = "Write dates as 2000-01-31 or 2000-01."


def read_dates(table: Table) -> tuple[NDArray, NDArray[np.datetime64]]:
    """Each row's place among the distinct dates, and those in ascending order."""
    date, year, month, day = (table.find(keys) for keys in (DATE_KEYS, YEAR_KEYS, MONTH_KEYS, DAY_KEYS))
    if year and month and not date:
        codes, distinct = table.distinct([heading for heading in (year, month, day) if heading])
        dates = _from_parts(distinct, year, month, day)
    elif heading := date or month or year or day:
        codes, distinct = table.distinct([heading])
        dates = _from_one_column(distinct, heading)
    else:
        raise InputError(f"{table.path}: no column of dates. Head it 'date', or 'year' and 'month'.")
    ascending, places = np.unique(dates, return_inverse=True)
    return places.take(codes), ascending


def _from_one_column(table: Table, heading: str) -> NDArray[np.datetime64]:
    text = pd.Series(table.text(heading), dtype=object)
    if text.str.fullmatch(r"\d{4,8}([.,]\d*)?").mean() > 0.5:
        dates = _from_numbers(text.str.replace(",", "."), table.path)
    else:
        dates = _from_text(text, table.path)
    if np.isnat(dates).any():
        raise table.refuse(heading, np.isnat(dates), f"is no full date. {_ADVICE}")
    if (clock := table.find(("time",))) and (day := table.find(("date",))) and clock != day:
        raise InputError(f"{table.path}: both '{day}' and '{clock}' give times. Keep only one.")
    return dates


def _from_parts(table: Table, year: str, month: str, day: str | None) -> NDArray[np.datetime64]:
    names = pd.Series(table.text(month), dtype=object).str.lower()
    parts = pd.DataFrame(
        {
            "year": table.numbers([year], required=True)[:, 0],
            "month": pd.to_numeric(names, errors="coerce").fillna(names.map(MONTH_NUMBERS)),
            "day": table.numbers([day], required=True)[:, 0] if day else 1,
        }
    )
    dates = pd.to_datetime(parts, errors="coerce").to_numpy("datetime64[s]")
    bad = np.isnat(dates) | (parts["year"] < 1000).to_numpy()
    if bad.any():
        raise table.refuse(month, bad, "makes no date with its four-digit year. Correct the row.")
    return dates


def _from_numbers(text: pd.Series, path: str) -> NDArray[np.datetime64]:
    """Digits such as 200001 or 20000131, a spreadsheet's days, or years with decimals, told apart by size."""
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float)
    size = np.nanmedian(numbers)
    if size > 1e5:
        spelling = "%Y%m%d" if size > 1e7 else "%Y%m"
        digits = text.str.replace(r"\.0*$", "", regex=True)
        return pd.to_datetime(digits, format=spelling, errors="coerce").to_numpy("datetime64[s]")
    if size > 3000:  # a spreadsheet's day count
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").to_numpy("datetime64[s]")
    known = np.nan_to_num(numbers, nan=size)
    years, share = np.floor(known).astype(int), known % 1
    if not share.any():
        raise InputError(f"{path}: the dates are whole years. Supply monthly or finer values.")
    if text.str.fullmatch(r"\d{4}\.(0[1-9]|1[0-2]?)").all():  # 2000.01 to 2000.12
        dates = first_days(month_at(years, np.round(100 * share).astype(int)))
    elif np.median(np.diff(np.unique(known))) > 0.06:
        # The margin puts a rounded start of month, such as 2000.083, into February.
        dates = first_days(np.floor(12 * known + 0.15).astype(int))
    else:
        start, end = first_days(month_at(years)), first_days(month_at(years + 1))
        dates = start + (end - start) * (share + 1e-4)
        dates = dates.astype("datetime64[D]").astype("datetime64[s]")
    return np.where(np.isnan(numbers), np.datetime64("NaT"), dates)


def _from_text(text: pd.Series, path: str) -> NDArray[np.datetime64]:
    """By the format that reads the most rows."""
    clock = text.str.extract(_CLOCK)
    hours = clock[0].astype(float).fillna(0)
    hours = hours.where(clock[2].isna(), hours % 12 + 12 * clock[2].isin(["pm", "PM"]))
    offsets = pd.to_timedelta(60 * hours + clock[1].astype(float).fillna(0), unit="min")
    words = text.str.replace(_CLOCK, "", regex=True).str.replace(r"[\s/.,-]+", " ", regex=True)
    words = words.str.strip().str.replace(r"(?i)\bsept\b", "sep", regex=True)
    readings = [
        (pd.to_datetime(words, format=spelling, errors="coerce") + offsets).to_numpy("datetime64[s]")
        for spelling in _FORMATS
    ]
    fewest_unread = min(np.isnat(dates).sum() for dates in readings)
    readings = [dates for dates in readings if np.isnat(dates).sum() == fewest_unread]
    if fewest_unread or all((dates == readings[0]).all() for dates in readings):
        return readings[0]
    # Read the wrong way round, a monthly record becomes twelve days in each January.
    monthly = [dates for dates in readings if (np.diff(np.unique(dates)) > np.timedelta64(27, "D")).all()]
    if len(monthly) != 1:
        raise InputError(f"{path}: in '{text.iloc[-1]}' the day or the month could come first. {_ADVICE}")
    return monthly[0]
