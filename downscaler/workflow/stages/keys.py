"""Declarations as canonical JSON: their digests, and how two of them differ."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from downscaler import job
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import filesystem, is_remote, reading

Value = TypeVar("Value")
_REMOTE_MARKS = ("size", "mtime", "ETag", "etag", "LastModified", "updated")
_DIGEST = "sha256:"
_LONGEST_QUOTED = 40  # characters


@dataclass(frozen=True)
class Input(Generic[Value]):
    """Something that was read or made earlier. A stage that takes it is keyed on its digest."""

    digest: str
    value: Value = field(compare=False)

    @classmethod
    def of(cls, value: Value) -> "Input[Value]":
        return cls(digest(value), value)


def canonical(value: Any) -> Any:
    """Plain JSON. Arrays become digests, and fields that do not count in comparisons are left out."""
    match value:
        case Input():
            return _DIGEST + value.digest
        case _ if hasattr(type(value), "key"):  # a stage within a stage
            return _DIGEST + value.key
        case np.ndarray():
            content = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
            return _DIGEST + digest([value.dtype.str, value.shape, content])
        case sparse.csr_array():
            return _DIGEST + digest([value.shape, value.data, value.indices.astype(int), value.indptr.astype(int)])
        case job.Method():  # another method's option, or its default, is nothing to this one
            return canonical(value.chosen)
        case BaseModel():  # so that a new optional key changes no digest
            return {name: canonical(part) for name, part in value if part is not None}
        case Mapping():
            return {str(name): canonical(part) for name, part in value.items()}
        case list() | tuple() | range():
            return [canonical(part) for part in value]
        case slice():
            return [value.start, value.stop, value.step]
        case np.generic():
            return canonical(value.item())
        case float() if value.is_integer():
            return int(value)
        case _ if is_dataclass(value):
            return canonical_fields(value)
    return value


def canonical_fields(value: Any) -> dict[str, Any]:
    return {f.name: canonical(getattr(value, f.name)) for f in fields(value) if f.compare}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(canonical(value), sort_keys=True).encode()).hexdigest()[:24]


def licences(credits: Credits) -> Input[Credits]:
    """Keyed on what the files say of themselves, and not on their paths."""
    return Input(digest(sorted({digest(credit) for credit in credits.values()})), credits)


@cache
def library_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def signatures(paths: Iterable[str]) -> dict[str, str]:
    """By path. They decide only whether a file is read again."""
    distinct = sorted(set(paths))
    with ThreadPoolExecutor(16) as threads:  # each remote one is a round trip
        return dict(zip(distinct, threads.map(_signature, distinct), strict=True))


def files(paths: Iterable[str], known: Mapping[str, str] | None = None) -> Input[tuple[str, ...]]:
    paths = tuple(paths)
    known = known or signatures(paths)
    return Input(digest([known[path] for path in paths]), paths)


def _signature(path: str) -> str:
    """Changes when the file, or any part of the Zarr store, does. A copy can keep an mtime, but not a ctime."""
    fs, inner = filesystem(path)
    with reading(path):
        found = fs.find(inner.rstrip("/"), detail=True)
        if is_remote(path):
            return digest({name: [str(info.get(mark)) for mark in _REMOTE_MARKS] for name, info in found.items()})
        stats = {name: Path(name).stat() for name in found or [inner]}
    return digest({name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()})


def differences(before: Any, now: Any, path: str = "") -> Iterator[str]:
    """In words, between two declarations."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            yield from differences(before.get(name), now.get(name), f"{path}.{name}" if path else name)
    elif before != now:
        texts = [json.dumps(part, ensure_ascii=False) for part in (before, now)]
        if before is None or now is None:
            yield f"{path} is {'new' if before is None else 'gone'}"
        elif any(_DIGEST in text or len(text) > _LONGEST_QUOTED for text in texts):
            yield f"{path} changed"
        else:
            yield f"{path} was {texts[0]} and is {texts[1]}"
