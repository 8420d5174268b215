"""`demo`: generate the sample world and run the main job on it."""

import os
from pathlib import Path
from typing import Unpack

from downscaler.core.errors import InputError
from downscaler.sample.write import write_world
from downscaler.workflow.commands.opening import Options
from downscaler.workflow.commands.run import Projected, run
from downscaler.workflow.running.progress import Progress

_MARKER = "GENERATED.txt"
_NOTE = "Everything in this folder is generated sample data from `downscaler demo`. None of it is real.\n"


def demo(folder: str | os.PathLike = "demo", **options: Unpack[Options]) -> Projected:
    """A second call reuses the folder's world, and keeps any edits to its job."""
    path = Path(folder)
    if path.exists() and not (path / _MARKER).exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path}: is not empty, and holds no earlier demo. Name a new folder.")
    if not (path / "job.yaml").exists():  # written last
        with Progress(options.get("log", "auto")).stage("Generating a sample world"):
            path.mkdir(parents=True, exist_ok=True)
            (path / _MARKER).write_text(_NOTE)
            write_world(path, scenarios=("ssp585", "ssp126"), daily=True, planning=True)
    return run(path / "job.yaml", **options)
