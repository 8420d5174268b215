"""Ensembles of fine-scale monthly precipitation from climate models.

Each command is a function here. They are imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FitError": "errors",
    "InputError": "errors",
    "Job": "job",
    "build_catalog": "pipeline.commands.catalog",
    "check": "pipeline.commands.check",
    "compare": "pipeline.commands.compare",
    "demo": "pipeline.commands.demo",
    "evaluate": "pipeline.commands.evaluate",
    "export": "pipeline.commands.export",
    "fetch_era5": "pipeline.commands.fetch",
    "init": "pipeline.commands.init",
    "interpolate": "pipeline.commands.interpolate",
    "load_job": "job.file",
    "load_model": "outputs.model_files",
    "perfect_model": "pipeline.commands.perfect_model",
    "report": "pipeline.commands.report",
    "run": "pipeline.commands.run",
    "search_catalog": "pipeline.commands.catalog",
    "select": "pipeline.commands.select",
    "status": "pipeline.commands.status",
    "train": "pipeline.commands.train",
    "verify": "pipeline.commands.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'downscaler' has no attribute '{name}'")
    return getattr(import_module(f"downscaler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
