"""The methods by name. Each is imported only when it is used."""

from importlib import import_module

from downscaler.methods.base import Method

_METHODS = {
    "modal": ("modal", "Modal"),
    "single-location": ("single_location", "SingleLocation"),
    "cluster": ("basin_gps", "Cluster"),
    "whole-basin": ("basin_gps", "WholeBasin"),
    "non-stationary": ("basin_gps", "NonStationary"),
    "pls": ("linear", "Pls"),
    "pcr": ("linear", "Pcr"),
    "svr": ("learners", "Svr"),
    "random-forest": ("learners", "RandomForest"),
    "mlp": ("learners", "Mlp"),
    "qdm": ("qdm", "Qdm"),
}


def method_named(name: str) -> type[Method]:
    module, kind = _METHODS[name]
    return getattr(import_module(f"downscaler.methods.{module}"), kind)
