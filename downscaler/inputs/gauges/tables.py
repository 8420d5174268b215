"""A table of text, and the numbers and names in it however they are spelled."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from downscaler.core.errors import InputError
from downscaler.inputs.gauges.headings import key_of

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", ".", "m", "missing"}
_TRACES = {"t", "tr", "trace"}
_DECIMAL_COMMA = r"^\W*(\d+,(\d{1,2}|\d{4,})|0,\d+)\W*$"
_DECIMAL_POINT = r"\.(\d{0,2}|\d{4,})(\D|$)|(^|\D)(0|\d{4,})?\."  # one that cannot mark thousands


def _any_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.call_function("match_substring_regex", [cells], pc.MatchSubstringOptions(pattern)).to_numpy().any())


def distinct_text(cells: pa.ChunkedArray) -> tuple[NDArray, pd.Series]:
    """Each cell's place among the distinct ones, and those without the spaces and quotes around them."""
    encoded = cells.dictionary_encode().combine_chunks()
    text = pd.Series(encoded.dictionary.to_pylist(), dtype=object)
    return encoded.indices.to_numpy(), text.str.strip().str.replace(r'^"(.*)"$', r"\1", regex=True)


@dataclass(frozen=True)
class Table:
    path: str
    cells: pa.Table  # text
    lines: NDArray  # [row], its line in the file
    has_decimal_commas: bool = False

    @property
    def headings(self) -> list[str]:
        return self.cells.column_names

    def with_decimal_mark(self) -> "Table":
        """Knowing whether any column has decimal commas."""
        return replace(self, has_decimal_commas=any(_any_match(cells, _DECIMAL_COMMA) for cells in self.cells.columns))

    def find(self, keys: Collection[str]) -> str | None:
        """The heading of the earliest of these keys that the table has."""
        for key in keys:
            headings = [heading for heading in self.headings if key_of(heading) == key]
            if len(headings) > 1:
                raise InputError(f"{self.path}: {headings} mean the same. Keep only one column.")
            if headings:
                return headings[0]
        return None

    def refuse(self, heading: str, bad: NDArray, problem: str) -> InputError:
        row = int(bad.argmax())
        cell = self.cells[heading][row].as_py().strip()
        return InputError(f"{self.path}, line {self.lines[row]}, column '{heading}': '{cell}' {problem}")

    def rows(self, positions: NDArray) -> "Table":
        return replace(self, cells=self.cells.take(positions), lines=self.lines[positions])

    def text(self, heading: str) -> NDArray:
        codes, text = distinct_text(self.cells[heading])
        return text.to_numpy()[codes]

    def distinct(self, headings: Sequence[str]) -> tuple[NDArray, "Table"]:
        """Each row's place among the distinct combinations of these columns, and the first row of each.

        A long table repeats its dates and places, and this way each is interpreted once.
        """
        codes = None
        for heading in headings:
            own, text = distinct_text(self.cells[heading])
            codes = own if codes is None else pd.factorize(codes * np.int64(len(text)) + own)[0]
        assert codes is not None
        # Codes count up in order of first appearance.
        firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max() + 1, dtype=codes.dtype))
        return codes, self.rows(firsts)

    def numbers(
        self, headings: list[str], *, required: bool = False, blanks: Collection[str] = (), traces: Collection[str] = ()
    ) -> NDArray:
        """[row, heading], with NaN for blanks."""
        cells = pa.chunked_array([chunk for heading in headings for chunk in self.cells[heading].chunks], pa.string())
        if self.has_decimal_commas and not _any_match(cells, _DECIMAL_POINT):  # beside 35,92, 1.460 is 1460
            cells = pc.call_function("replace_substring", [cells], pc.ReplaceSubstringOptions(".", ""))
        with suppress(pa.ArrowInvalid):  # most tables have only plain numbers, which need no interpreting
            if np.isfinite(plain := pc.cast(cells, pa.float64()).to_numpy()).all():
                return plain.reshape(len(headings), -1).T
        codes, text = distinct_text(cells)
        blank, trace = text.str.lower().isin({*_BLANKS, *blanks}), text.str.lower().isin({*_TRACES, *traces})
        parsed = pd.to_numeric(text.mask(blank).mask(trace, "0"), errors="coerce")
        if (parsed.isna() & ~blank).any():
            parsed.update(pd.to_numeric(self._with_points(text[~(blank | trace)]), errors="coerce"))
        bad = ~(np.isfinite(parsed) | (blank & (not required))).to_numpy()[codes].reshape(len(headings), -1)
        if bad.any():
            column = bad.any(axis=1).argmax()
            raise self.refuse(
                headings[column],
                bad[column],
                "is not a number. Correct it, or declare a code with `missing:` or `trace:`.",
            )
        return parsed.to_numpy(dtype=float)[codes].reshape(bad.shape).T

    def _with_points(self, text: pd.Series) -> pd.Series:
        """Decimal commas or thousands marks, decided once for all the values."""
        text = text.str.replace(r"(?<=\d)[ \xa0\u202f'’](?=\d{3})", "", regex=True).str.replace("−", "-")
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
