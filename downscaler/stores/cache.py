"""Values kept between runs: dataclasses of arrays as JSON plus a NumPy archive. Loading them runs no code."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from downscaler.stores.folder import Folder

_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def pack(value: object) -> tuple[bytes, bytes]:
    """The JSON and the archive of a dataclass whose arrays are annotated as `Array`."""
    arrays: dict[str, Any] = {}
    tree = _adapter(type(value)).dump_python(value, mode="json", context=arrays)
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    return json.dumps(tree).encode(), archive.getvalue()


def unpack(kind: type, text: bytes, archive: bytes) -> Any:
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        return _adapter(kind).validate_python(json.loads(text), context=arrays)


@dataclass(frozen=True)
class Cache:
    """A slot holds one value, with the key of what it was made from. So a new value replaces a stale one."""

    folder: Folder

    def put(self, slot: str, key: str, value: object) -> None:
        self.folder[slot] = b"\0".join([key.encode(), *pack(value)])

    def get(self, slot: str, key: str, kind: type) -> Any:
        """None if it is absent, stale or damaged; the archive carries its own checksums."""
        try:
            held, text, archive = (self.folder.get(slot) or b"").split(b"\0", 2)
            return unpack(kind, text, archive) if held == key.encode() else None
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
            return None
