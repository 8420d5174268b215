"""CSV as people save it: finding the header, the separator and the spelling of numbers."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass

import fsspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from downscaler.errors import InputError
from downscaler.inputs.files import reading

LARGEST_TABLE = 2**30  # bytes, unpacked
_SEPARATORS = (",", ";", "\t", "|")
_LINES_TO_HEADER = 200
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", ".", "m", "missing"}
_TRACES = {"t", "tr", "trace"}
_UNITS_IN_HEADING = re.compile(r"\s*[(\[](.*)[)\]]$|[_ ](mm|cm|km|m)$", re.IGNORECASE)


def key_of(heading: str) -> str:
    """A heading without its units, letter case or spacing: 'Precip (mm)' is 'precip'."""
    return re.sub(r"[\s_-]+", "_", _UNITS_IN_HEADING.sub("", heading.strip("# \xa0")).lower())


def units_of(heading: str) -> str | None:
    match = _UNITS_IN_HEADING.search(heading)
    return match and (match[1] or match[2])


@dataclass(frozen=True)
class Table:
    path: str
    cells: pd.DataFrame  # text, indexed by line number

    def find(self, keys: Collection[str]) -> str | None:
        """The heading of the earliest of these keys that the table has."""
        for key in keys:
            headings = [heading for heading in self.cells if key_of(heading) == key]
            if len(headings) > 1:
                raise InputError(f"{self.path}: {headings} mean the same. Keep only one column.")
            if headings:
                return headings[0]
        return None

    def refuse(self, heading: str, bad: NDArray, problem: str) -> InputError:
        line = self.cells.index[bad][0]
        return InputError(f"{self.path}, line {line}, column '{heading}': '{self.cells.at[line, heading]}' {problem}")

    def numbers(self, headings: list[str], *, required: bool = False) -> NDArray:
        """[row, heading], with NaN for blanks."""
        codes, distinct = pd.factorize(self.cells[headings].to_numpy().ravel())
        text = pd.Series(distinct, dtype=object)
        parsed = pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, copy=True)
        odd = text[~np.isfinite(parsed)].str.strip().str.lower()
        blank, trace = odd.isin(_BLANKS), odd.isin(_TRACES)
        parsed[odd.index] = np.where(trace, 0, np.nan)
        if not (blank | trace).all():
            rest = text.drop(odd.index[blank | trace])
            parsed[rest.index] = pd.to_numeric(self._with_points(rest), errors="coerce")
        allowed = np.isfinite(parsed)
        allowed[odd.index[blank]] = not required
        bad = ~allowed[codes].reshape(-1, len(headings))
        if bad.any():
            column = bad.any(axis=0).argmax()
            raise self.refuse(headings[column], bad[:, column], "is not a number. Correct it.")
        return parsed[codes].reshape(bad.shape)

    def _with_points(self, text: pd.Series) -> pd.Series:
        """Decimal commas or thousands marks, decided once for all the values."""
        text = text.str.replace(r"(?<=\d)[ \xa0\u202f'’](?=\d{3})|^\s+|\s+$", "", regex=True)
        text = text.str.replace("−", "-")
        with_comma = text[text.str.contains(",")]
        as_thousands = with_comma.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
        if not as_thousands.all():
            text = text.str.replace(r"\.(?=\d{3}(\.\d{3})*,)", "", regex=True)
            return text.str.replace(",", ".")
        if len(with_comma) and not text.str.contains(".", regex=False).any():
            raise InputError(
                f"{self.path}: the comma in '{with_comma.iloc[0]}' could mark decimals or "
                "thousands. Save the file with decimal points and no thousands marks."
            )
        return text.str.replace(",", "")


def read_text(path: str) -> str:
    with reading(path), fsspec.open(path, compression="infer", expand=False) as file:
        content = file.read(LARGEST_TABLE + 1)
    if len(content) > LARGEST_TABLE:
        raise InputError(f"{path}: larger than 1 GiB. Split it, or convert it to NetCDF.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8. Save it again as 'CSV UTF-8'.") from None


def read_table(path: str, keys: Collection[str]) -> Table:
    """The table whose header is the line that has the most of these column keys."""
    text = io.StringIO(read_text(path), newline=None)
    lines = [text.readline() for _ in range(_LINES_TO_HEADER)]
    with reading(path):
        number, separator, headings = _find_header(lines, keys, path)
        text.seek(0)
        for _ in range(number + 1):
            text.readline()
        cells = _parse(text, separator, len(headings) + 1, path, number + 2)
    if cells[len(headings)].str.strip().any():
        line = cells.index[cells[len(headings)].str.strip() != ""][0]
        raise InputError(f"{path}, line {line}: more values than headings. {_SURPLUS}")
    # Unnamed columns are row numbers or padding.
    named = [position for position, heading in enumerate(headings) if heading]
    cells = cells[named].set_axis([headings[position] for position in named], axis=1)
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"{path}: two columns are headed '{twice}'. Keep only one.")
    return Table(path, _data_rows(cells, path))


_SURPLUS = "Decimal commas need quotes, or semicolons between the columns."


def _find_header(lines: list[str], keys: Collection[str], path: str) -> tuple[int, str, list[str]]:
    best, found = (0, 0), None
    # Spaces separate the words of a title too, so they count only where nothing else does.
    marked = [bool(re.search("[,;\t|]", line)) for line in lines if line.strip()]
    separators = _SEPARATORS if 2 * sum(marked) > len(marked) else (" ",)
    for number, line in enumerate(lines):
        if not re.search("[a-zA-Z]{2}|[xyXY]", line):
            continue
        for separator in separators:
            row = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
            score = (sum(key_of(cell) in keys for cell in row), sum(map(bool, row)))
            if score[0] and score[1] > 1 and score > best:
                best, found = score, (number, separator, [cell.strip("# \t\xa0") for cell in row])
    if found is None:
        raise InputError(
            f"{path}: found no header row. Head the columns with names such as {', '.join(list(keys)[:4])}."
        )
    return found


def _parse(text: io.StringIO, separator: str, width: int, path: str, first: int) -> pd.DataFrame:
    try:
        cells = pd.read_csv(
            text, sep=r"\s+" if separator == " " else separator, names=range(width), dtype=object,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: the rows do not match the header ({str(error).strip()}). {_SURPLUS}") from None
    if not isinstance(cells.index, pd.RangeIndex):
        raise InputError(f"{path}, line {first}: more values than headings. {_SURPLUS}")
    return cells.set_axis(cells.index + first)


def _data_rows(cells: pd.DataFrame, path: str) -> pd.DataFrame:
    """Without empty rows, comments, repeated headers and closing notes."""
    first, rest = cells.iloc[:, 0], cells.iloc[:, 1:].to_numpy()
    bare = (rest == "").all(axis=1)
    codes, distinct = pd.factorize(first)
    starts = pd.Series(distinct, dtype=object).str.strip()
    comment = (starts.str.startswith("#") | (starts == cells.columns[0])).to_numpy()[codes]
    worded = (starts.eq("") | starts.str.contains(r"[a-zA-Z]{2}.* .*[a-zA-Z]{2}|\x1a")).to_numpy()[codes]
    rows = cells[~(comment | bare & worded)]
    if rows.empty:
        raise InputError(f"{path}: there are no rows below the header. Check that it is whole.")
    return rows
