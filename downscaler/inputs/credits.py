"""What each input file says of its origin and licence."""

from collections.abc import Iterable

import xarray as xr

Credits = dict[str, dict[str, str]]  # by file
_ATTRIBUTES = (
    "title",
    "institution",
    "source_id",
    "license",
    "references",
    "citation",
    "doi",
    "further_info_url",
    "tracking_id",
    "generated",
)


def credit_of(dataset: xr.Dataset) -> dict[str, str]:
    return {key: str(value) for key, value in dataset.attrs.items() if key.lower() in _ATTRIBUTES}


def merged(parts: Iterable[Credits]) -> Credits:
    return {path: credit for credits in parts for path, credit in credits.items()}


def is_generated(credits: Credits) -> bool:
    """Whether any input comes from the sample world, so that the results must say so."""
    return any("generated" in credit for credit in credits.values())
