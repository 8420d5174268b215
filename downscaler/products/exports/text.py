"""Users' names as text that is safe in a spreadsheet, a file's name or a model's input."""

import re
import unicodedata
from pathlib import Path

import pandas as pd

from downscaler.stores.folder import whole_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LONGEST_WORD = 28  # SWAT+ keeps 50 characters of a file's name, which also has a kind, a number and a suffix


def as_text(name: object) -> object:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula."""
    if isinstance(name, str) and name.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{name}"
    return name


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    with whole_file(path) as partial:
        table.map(as_text).rename(columns=as_text).to_csv(partial, index=False, float_format="%.6g")
    return path


def as_word(name: str) -> str:
    """ASCII letters, digits and underscores only, and perhaps none. Different names may give the same word."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:_LONGEST_WORD]
