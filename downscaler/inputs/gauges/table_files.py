"""CSV as people save it: finding the header, the separator and the rows that hold data."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from downscaler.core.errors import InputError
from downscaler.inputs.files import reading
from downscaler.inputs.gauges.headings import TIME_KEYS, key_of, units_of
from downscaler.inputs.gauges.tables import Table, distinct_text

LARGEST_TABLE = 2**30  # bytes, unpacked
_SEPARATORS = (",", ";", "\t", "|")
_LINES_TO_HEADER = 200
_LONGEST_ROW = 2**23  # bytes
_NOTE = r"^$|[a-zA-Z]{2}.* .*[a-zA-Z]{2}|\x1a"  # in a row's only cell
_SUMMARY = r"^((grand|sub|annual) ?)?(totals?|sum|mean|average|avg|min(imum)?|max(imum)?)\b\D*(\d{4})?$"
_UNITS = re.compile(r"[(\[]?((?:mm|cm|km|m|kg|in|inch|inches|ft|feet)\b[^)\]]*)[)\]]?", re.IGNORECASE)


def read_utf8(path: str) -> bytes:
    with reading(path), fsspec.open(path, compression="infer", expand=False) as file:
        content = file.read(LARGEST_TABLE + 1)
    if len(content) > LARGEST_TABLE:
        raise InputError(f"{path}: larger than 1 GiB. Split it, or convert it to NetCDF.")
    try:
        content.decode()
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8. Save it again as 'CSV UTF-8'.") from None
    return content


def read_table(path: str, keys: Collection[str]) -> Table:
    """The table whose header is the line that has the most of these column keys."""
    content = read_utf8(path)
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), _LINES_TO_HEADER))
    with reading(path):
        number, separator, headings = _find_header(lines, keys, path)
        if separator == " ":
            content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
        table = _parse(content, separator, headings, path, number + 1)
    table = _with_units_row(_data_rows(table))
    may_hold_commas = b'"' in content if separator == "," else b"," in content
    return table.with_decimal_mark() if may_hold_commas else table


def _find_header(lines: list[str], keys: Collection[str], path: str) -> tuple[int, str, list[str]]:
    best, found = (0, 0), None
    # Spaces separate the words of a title too, so they count only where nothing else does.
    marked = [bool(re.search("[,;\t|]", line)) for line in lines if line.strip()]
    separators = _SEPARATORS if 2 * sum(marked) > len(marked) else (" ",)
    for number, line in enumerate(lines):
        if not re.search("[a-zA-Z]{2}|[xyXY]", line):
            continue
        for separator in separators:
            row = _split(line, separator)
            score = (sum(key_of(cell) in keys for cell in row), sum(map(bool, row)))
            if score[0] and score[1] > 1 and score > best:
                best, found = score, (number, separator, [cell.strip("# \t\xa0") for cell in row])
    if found is None:
        raise InputError(
            f"{path}: found no header row. Head the columns with names such as {', '.join(list(keys)[:4])}."
        )
    return found


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip(" \r\n")], delimiter=separator, skipinitialspace=True))


def _parse(content: bytes, separator: str, headings: list[str], path: str, header_line: int) -> Table:
    """Unnamed columns are row numbers or padding, and are dropped."""
    named = {position: heading for position, heading in enumerate(headings) if heading}
    if len(set(named.values())) < len(named):
        twice = next(heading for heading in named.values() if headings.count(heading) > 1)
        raise InputError(f"{path}: two columns are headed '{twice}'. Keep only one.")
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = _split(row.text, separator) + [""] * len(headings)
        return "skip"

    names = [heading or f"unnamed {position}" for position, heading in enumerate(headings)]
    cells = pyarrow.csv.read_csv(
        # Arrow cannot skip a last line that has no end.
        pa.py_buffer(content if content.endswith(b"\n") else content + b"\n"),
        # Only one thread can count the lines.
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=header_line, block_size=_LONGEST_ROW, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    ).select(list(named))
    table = Table(path, cells, header_line + 1 + np.arange(len(cells) + len(ragged)))
    for line, row in ragged.items():
        if "".join(row[len(headings) :]).strip() and not row[0].startswith("#"):
            raise InputError(
                f"{path}, line {line}: more values than headings. "
                "Decimal commas need quotes, or semicolons between the columns."
            )
    if ragged:
        padded = pa.table({heading: [row[position] for row in ragged.values()] for position, heading in named.items()})
        order = np.isin(table.lines, list(ragged)).argsort(kind="stable").argsort()
        table = Table(path, pa.concat_tables([cells, padded]).take(order), table.lines)
    _require_closed_quotes(table, content)
    return table


def _require_closed_quotes(table: Table, content: bytes) -> None:
    """One that is never closed swallows the rest of the file into the last row."""
    filled = [cell for column in table.cells[-1:].columns for cell in column.to_pylist() if cell]
    if filled and re.search("[\r\n]", filled[-1]) and not content.rstrip(b",;|\t \r\n").endswith(b'"'):
        raise InputError(f"{table.path}, line {table.lines[-1]}: a quote is never closed. Close or remove it.")


def _data_rows(table: Table) -> Table:
    """Without empty rows, comments, repeated headers, closing notes and totals."""
    first, *others = table.headings
    codes, starts = distinct_text(table.cells[first])
    times = [heading for heading in others if key_of(heading) in TIME_KEYS]
    other = (starts.str.startswith("#") | (starts == first)).to_numpy()[codes]
    # A gauge may be called Max, so a summary counts as one only where a date should stand.
    for pattern, blank in ((_NOTE, others), (_SUMMARY, times[:1])):
        suspects = np.flatnonzero(np.array([bool(re.search(pattern, s, re.IGNORECASE)) for s in starts], bool)[codes])
        if len(suspects) and (blank or key_of(first) in TIME_KEYS):
            rows = table.rows(suspects)
            other[suspects] |= np.all([rows.text(heading) == "" for heading in blank], axis=0)
    if other.all():
        raise InputError(f"{table.path}: there are no rows below the header. Check that it is whole.")
    return table.rows(np.flatnonzero(~other)) if other.any() else table


def _with_units_row(table: Table) -> Table:
    """Units in a row of their own, below the header, join their headings."""
    cells = [column[0].as_py().strip(' "') for column in table.cells.columns]
    units = [match and match[1] for match in map(_UNITS.fullmatch, cells)]
    if len(table.lines) < 2 or any(re.search(r"^[-+.]?\d|\d\d", cell) for cell in cells):
        return table
    headings = [
        f"{heading} ({unit})" if unit and unit != units_of(heading) else heading
        for heading, unit in zip(table.headings, units, strict=True)
    ]
    return Table(table.path, table.cells[1:].rename_columns(headings), table.lines[1:])
