"""Ensembles of fine-scale monthly precipitation from climate models.

Each command is a function here. They are imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FitError": "errors",
    "InputError": "errors",
    "Job": "job",
    "build_catalog": "pipeline.check",
    "check": "pipeline.check",
    "compare": "pipeline.compare",
    "demo": "pipeline.demo",
    "evaluate": "pipeline.evaluate",
    "export": "pipeline.export",
    "fetch_era5": "pipeline.fetch",
    "init": "pipeline.init",
    "interpolate": "pipeline.interpolate",
    "load_job": "jobfile",
    "load_model": "outputs.model_files",
    "perfect_model": "pipeline.perfect_model",
    "report": "pipeline.export",
    "run": "pipeline.run",
    "search_catalog": "pipeline.check",
    "select": "pipeline.select",
    "status": "pipeline.status",
    "train": "pipeline.train",
    "verify": "pipeline.status",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'downscaler' has no attribute '{name}'")
    return getattr(import_module(f"downscaler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
