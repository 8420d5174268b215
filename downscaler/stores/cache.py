"""Dataclasses of arrays as JSON plus a NumPy archive. Nothing is pickled, so loading runs no code."""

import io
import json
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
from pydantic import TypeAdapter

Stored = TypeVar("Stored")


_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def pack(value: object) -> tuple[bytes, bytes]:
    """The JSON and the archive of a dataclass whose arrays are annotated as `Array`."""
    arrays: dict[str, Any] = {}
    tree = _adapter(type(value)).dump_python(value, mode="json", context=arrays)
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    return json.dumps(tree, indent=1).encode(), archive.getvalue()


def unpack(kind: type[Stored], text: bytes, archive: bytes) -> Stored:
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        return _adapter(kind).validate_python(json.loads(text), context=arrays)


class Cache(Protocol):
    def get(self, key: str, /) -> bytes | None: ...
    def __setitem__(self, key: str, content: bytes, /) -> None: ...


def remember(store: Cache, key: str, value: object) -> None:
    store[key] = b"\0".join(pack(value))


def recall(store: Cache, key: str, kind: type[Stored]) -> Stored | None:
    """None if it is absent or damaged; the archive carries its own checksums."""
    try:
        return unpack(kind, *(store.get(key) or b"\0").split(b"\0", 1))
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def cached(store: Cache, key: str, kind: type[Stored], compute: Callable[[], Stored]) -> Stored:
    value = recall(store, key, kind)
    if value is None:
        remember(store, key, value := compute())
    return value
