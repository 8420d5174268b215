"""Ensembles of fine-scale precipitation and daily weather from climate models.

Each command is a function here. They are imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FitError": "core.errors",
    "InputError": "core.errors",
    "Job": "job",
    "ask": "workflow.commands.ask",
    "build_catalog": "workflow.commands.catalog",
    "check": "workflow.commands.check",
    "compare": "workflow.commands.compare",
    "demo": "workflow.commands.demo",
    "evaluate": "workflow.commands.evaluate",
    "export": "workflow.commands.export",
    "fetch_era5": "workflow.commands.fetch",
    "init": "workflow.commands.init",
    "interpolate": "workflow.commands.interpolate",
    "load_job": "job.file",
    "load_model": "stores.model_files",
    "open_days": "workflow.commands.days",
    "perfect_model": "workflow.commands.perfect_model",
    "present_days": "workflow.commands.days",
    "report": "workflow.commands.report",
    "run": "workflow.commands.run",
    "search_catalog": "workflow.commands.catalog",
    "select": "workflow.commands.select",
    "status": "workflow.commands.status",
    "train": "workflow.commands.train",
    "verify": "workflow.commands.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'downscaler' has no attribute '{name}'")
    return getattr(import_module(f"downscaler.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
