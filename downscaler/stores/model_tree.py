"""A trained model as an `xarray.DataTree`, with one node and one version for each component."""

import json
from collections.abc import Callable, Collection
from typing import Any

import xarray as xr

from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.job import METHODS
from downscaler.model.emulator import Emulator, ResidualModel
from downscaler.model.methods.base import Regression
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.present_day import PresentDay
from downscaler.model.temperature.fitted import Field, TemperatureModel
from downscaler.model.trained import Model
from downscaler.stores.trees import from_node, nodes_of

VERSION = "component_version"
_FORM = "class"  # of a regression that is not the one which its method names

# By component, the steps from its version 1 to 2, from 2 to 3, and so on. The root's component is "model", and a
# method's is its name. Add a step whenever a stored field is added, renamed or changes its meaning. A step gets
# the whole tree, so that it can take what it needs from other components.
MIGRATIONS: dict[str, list[Callable[[xr.DataTree], xr.DataTree]]] = {}

_OF_MODEL: dict[str, Any] = {"sites": Sites, "coarse_grid": CoarseGrid, "features": FeatureSet, "present": PresentDay}
_OF_EMULATOR = ("regression", "residuals")
_FIELDS = ("mean", "root_range")  # of temperature


class NewerModelError(Exception):
    """The model holds something that only a later release knows."""


def to_tree(model: Model) -> xr.DataTree:
    parts = {name: getattr(model, name) for name in _OF_MODEL}
    parts |= {"regression": model.emulator.method, "residuals": model.emulator.residuals}
    nodes = nodes_of(model, "", without=(*_OF_MODEL, "emulator", "temperature", "from_others"))
    if model.temperature:
        nodes |= nodes_of(model.temperature, "/temperature", without=_FIELDS)
        for name in _FIELDS:
            if field := getattr(model.temperature, name):
                nodes |= nodes_of(field, f"/temperature/{name}", without=("method",))
                parts[f"temperature/{name}/regression"] = field.method
    for name, part in parts.items():
        nodes |= nodes_of(part, f"/{name}")
        if isinstance(part, Regression) and type(part) is not method_named(model.method["name"]):
            nodes[f"/{name}"].attrs[_FORM] = type(part).__name__
    for path, component in _components(model.method["name"], nodes).items():
        nodes[path].attrs[VERSION] = 1 + len(MIGRATIONS.get(component, []))
    return xr.DataTree.from_dict(nodes)


def from_tree(tree: xr.DataTree) -> Model:
    tree = migrated(tree)
    registered = method_named(_method_of(tree))
    forms = {None: registered} | {form.__name__: form for form in registered.other_forms()}

    def method_in(node: xr.DataTree) -> Regression:
        return from_node(forms[node["regression"].attrs.get(_FORM)], node.children["regression"])

    temperature = None
    if "temperature" in tree.children:
        of_fields = tree.children["temperature"].children
        fields = {
            name: from_node(Field, node, method=method_in(node)) for name, node in of_fields.items() if name in _FIELDS
        }
        temperature = from_node(TemperatureModel, tree.children["temperature"], **(dict.fromkeys(_FIELDS) | fields))
    emulator = Emulator(method_in(tree), from_node(ResidualModel, tree.children["residuals"]))
    parts = {name: from_node(kind, tree.children[name]) for name, kind in _OF_MODEL.items()}
    return from_node(Model, tree, emulator=emulator, temperature=temperature, from_others=None, **parts)


def migrated(tree: xr.DataTree) -> xr.DataTree:
    """The tree with each component at this release's version."""
    _require_known(tree)
    for path, component in _components(_method_of(tree), tree.groups).items():
        stored = int(tree[path].attrs[VERSION])
        for version, step in enumerate(MIGRATIONS.get(component, [])[stored - 1 :], stored + 1):
            tree = step(tree.copy())
            tree[path].attrs[VERSION] = version
    return tree


def _require_known(tree: xr.DataTree) -> None:
    method = _method_of(tree)
    if method not in METHODS:
        raise NewerModelError(f"was trained with the method '{method}', which this release lacks")
    components = _components(method, tree.groups)
    for path, component in components.items():
        stored, known = int(tree[path].attrs[VERSION]), 1 + len(MIGRATIONS.get(component, []))
        if stored > known:
            raise NewerModelError(f"has version {stored} of '{component}', and this release reads up to {known}")
    for child in tree.children.values():
        if child.path not in components:
            raise NewerModelError(f"has the component '{child.name}', which this release lacks")


def _components(method: str, paths: Collection[str]) -> dict[str, str]:
    """By path. Those of temperature and the correction are there only if the tree has those `paths`."""
    optional = {"/temperature": "temperature", "/correction": "correction"}
    optional |= {f"/temperature/{name}/regression": method for name in _FIELDS}
    always = {"/": "model"} | {f"/{name}": name for name in (*_OF_MODEL, *_OF_EMULATOR)} | {"/regression": method}
    return always | {path: component for path, component in optional.items() if path in paths}


def _method_of(tree: xr.DataTree) -> str:
    return json.loads(tree.attrs["method"])["name"]
