"""The classes behind the names in `job.METHODS`."""

from pkgutil import resolve_name

from downscaler.job import METHODS
from downscaler.methods.base import Method


def method_named(name: str) -> type[Method]:
    return resolve_name(f"downscaler.methods.{METHODS[name].home}")
