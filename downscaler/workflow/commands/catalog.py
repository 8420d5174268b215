"""`catalog build` and `catalog search`."""

import os
from pathlib import Path
from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.inputs.catalog.opening import catalog_text, scan_folder
from downscaler.inputs.catalog.runs import Selection
from downscaler.inputs.files import filesystem, is_remote
from downscaler.workflow.commands.opening import JobLike, Options, opened
from downscaler.workflow.reading.candidates import search


def search_catalog(job: JobLike, **options: Unpack[Options]) -> Selection:
    """The runs that the catalog lists with all that the job needs, and what each other model lacks."""
    with opened(job, None, **options) as (job, _):
        return search(job, strict=False)


def build_catalog(folder: str | os.PathLike, to: str | os.PathLike | None = None) -> str:
    """Write an Intake-ESM catalog of the model files below a folder, and return its path."""
    url = os.fspath(folder) if is_remote(os.fspath(folder)) else str(Path(folder).resolve())
    fs, inner = filesystem(url)
    if not fs.isdir(inner):
        raise InputError(f"{url}: no such folder.")
    path = Path(to or ("catalog.json" if is_remote(url) else f"{url}/catalog.json"))
    if path.exists() and b"Catalog of models, written by downscaler" not in path.read_bytes():
        raise InputError(f"{path}: exists and is not a catalog built here. Name another file with --to.")
    path.write_text(catalog_text(scan_folder(url)))
    return str(path)
