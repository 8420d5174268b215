"""The methods by name. Each is imported only when it is used."""

from importlib import import_module

from downscaler.methods.base import Method

_METHODS = {
    "modal": ("modal", "Modal"),
}


def method_named(name: str) -> type[Method]:
    module, kind = _METHODS[name]
    return getattr(import_module(f"downscaler.methods.{module}"), kind)
