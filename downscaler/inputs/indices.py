"""Climate indices in the text format of NOAA's Physical Sciences Laboratory."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import months_of
from downscaler.core.errors import InputError
from downscaler.inputs.gauges.table_files import read_utf8


def is_index_file(path: str) -> bool:
    return path.lower().endswith((".data", ".txt", ".dat"))


def read_index(path: str) -> tuple[NDArray, NDArray]:
    """The months that have a value, and the values.

    The file has a line with the first and last year, a line for each year, and then a line with
    the code for a missing value.
    """
    lines = [line.split() for line in read_utf8(path).decode("utf-8-sig").splitlines() if line.strip()]
    try:
        first, last = map(int, lines[0])
        count = last - first + 1
        table = np.array(lines[1 : count + 1], dtype=float).reshape(count, 13)
        (missing,) = map(float, lines[count + 1])
        if (table[:, 0] != np.arange(first, last + 1)).any():
            raise ValueError
    except (ValueError, IndexError):
        raise InputError(
            f"{path}: not a whole NOAA PSL index file, which has its first and last year, then a "
            "year and 12 values per line, then the missing-value code. Download it again."
        ) from None
    values = table[:, 1:].ravel()
    known = ~np.isclose(values, missing) & (values > -90)
    return months_of((first, last))[known], values[known]
