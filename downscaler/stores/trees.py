"""Frozen dataclasses as trees of labelled arrays, and back. A field's annotation says how it is kept.

- An array that declares its `Dims` is a variable of the node, and absent if it is None.
- A dict of such arrays is a child node.
- A dataclass that holds arrays is a child node, and a tuple of them has one for each: "0", "1", ...
  An optional one is absent if it is None.
- Anything else is an attribute, as JSON.

Reading builds only the classes that the annotations name, so a file cannot choose what runs.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import TypeAdapter

from downscaler.core.arrays import Dims

Stored = TypeVar("Stored")
Nodes = dict[str, xr.Dataset]  # by path, as `DataTree.from_dict` takes them

_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


class _Field(NamedTuple):
    name: str
    kind: Any  # its type
    dims: Dims | None


def nodes_of(value: Any, path: str, *, without: tuple[str, ...] = ()) -> Nodes:
    """The dataclass's node at `path`, and all those below it."""
    variables, attributes, below = {}, {}, {}
    for name, kind, dims in _fields_of(type(value)):
        if name in without:
            continue
        part, child = getattr(value, name), f"{path}/{name}"
        if dims and get_origin(kind) is dict:
            arrays = {key: labelled(array, dims.names(value), dims.units) for key, array in part.items()}
            below[child] = xr.Dataset(arrays)
        elif dims:
            if part is not None:
                variables[name] = labelled(part, dims.names(value), dims.units)
        elif not _holds_arrays(kind):
            attributes[name] = json.dumps(_adapter(kind).dump_python(part), default=np.generic.item)
        elif is_dataclass(kind) or _is_optional(kind):
            below |= nodes_of(part, child) if part else {}
        elif get_origin(kind) is tuple and is_dataclass(get_args(kind)[0]):
            below[child] = xr.Dataset()
            for number, item in enumerate(part):
                below |= nodes_of(item, f"{child}/{number}")
        else:
            raise TypeError(f"{type(value).__name__}.{name} cannot be saved. Annotate its arrays with `Dims`.")
    return {path or "/": xr.Dataset(variables, attrs=attributes)} | below


def from_node(cls: type[Stored], node: xr.DataTree, **given: Any) -> Stored:
    """The inverse of `nodes_of`. Fields that had their default were stored too, so a new default changes nothing."""
    parts = dict(given)
    for name, kind, dims in _fields_of(cls):
        if name in given:
            continue
        if dims and get_origin(kind) is dict:
            parts[name] = {key: _values(variable) for key, variable in node.children[name].variables.items()}
        elif dims:
            is_none = name not in node.variables and _is_optional(kind)
            parts[name] = None if is_none else _values(node.variables[name])
        elif not _holds_arrays(kind):
            parts[name] = _adapter(kind).validate_python(json.loads(node.attrs[name]))
        elif _is_optional(kind):
            parts[name] = from_node(get_args(kind)[0], node.children[name]) if name in node.children else None
        elif isinstance(kind, type):
            parts[name] = from_node(kind, node.children[name])
        else:
            items = node.children[name].children
            parts[name] = tuple(from_node(get_args(kind)[0], items[str(number)]) for number in range(len(items)))
    return cls(**parts)


def labelled(array: NDArray, dims: tuple[str, ...], units: str) -> xr.Variable:
    """The order in memory is noted too, since the last bit of a matrix product depends on it."""
    order = {"memory_order": "F"} if np.isfortran(array) else {}
    return xr.Variable(dims, array, {"units": units} | order, encoding={"_FillValue": None})


def _values(variable: xr.Variable) -> NDArray:
    return np.array(variable.values, order=variable.attrs.get("memory_order", "C"))


def _read_fields(cls: Any) -> list[_Field]:
    plain, annotated = get_type_hints(cls), get_type_hints(cls, include_extras=True)
    found = []
    for field in fields(cls):
        notes = getattr(annotated[field.name], "__metadata__", ())
        dims = next((note for note in notes if isinstance(note, Dims)), None)
        found.append(_Field(field.name, plain[field.name], dims))
    return found


_fields_of: Callable[[Any], list[_Field]] = cache(_read_fields)


def _is_optional(kind: Any) -> bool:
    return type(None) in get_args(kind)


def _holds_arrays(kind: Any) -> bool:
    if is_dataclass(kind):
        return any(_holds_arrays(field.kind) for field in _fields_of(kind))
    return np.ndarray in (kind, get_origin(kind)) or any(map(_holds_arrays, get_args(kind)))
