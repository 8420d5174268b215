"""The classes behind the names in `job.METHODS`."""

from pkgutil import resolve_name

from downscaler.job import METHODS
from downscaler.model.methods.base import Regression


def method_named(name: str) -> type[Regression]:
    return resolve_name(f"downscaler.model.methods.{METHODS[name].location}")
