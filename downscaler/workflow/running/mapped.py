"""Large values that a job shares with workers on its own machine, through files that they all map.

Sent by Dask, such a value would be held by the job, by the scheduler and by every worker.
"""

import mmap
import pickle
import uuid
import weakref
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

LEAST_BYTES = 4 * 2**20
_ALIGNMENT = 64  # bytes, as NumPy's widest instructions like it


@dataclass(frozen=True)
class Mapped:
    """Stands for a value in a task's arguments. Its file lasts as long as the job holds this."""

    path: Path
    parts: tuple[slice, ...]  # of the file: the pickle, then each of its arrays

    def __reduce__(self) -> tuple:
        return Mapped, (self.path, self.parts)

    @cached_property
    def value(self) -> Any:
        with self.path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        pickled, *arrays = (content[part] for part in self.parts)
        return pickle.loads(pickled, buffers=arrays)


def mapped_if_large(value: Any, folder: Path) -> Any:
    """`folder` must be writable by this user alone. Without room there, the value travels as small ones do."""
    arrays: list[pickle.PickleBuffer] = []
    contents = [memoryview(cloudpickle.dumps(value, protocol=5, buffer_callback=arrays.append))]
    contents += [array.raw() for array in arrays]
    if sum(map(len, contents)) < LEAST_BYTES:
        return value
    path, parts = folder / uuid.uuid4().hex, []
    try:
        with path.open("wb") as file:
            for content in contents:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                parts.append(slice(file.tell(), file.tell() + len(content)))
                file.write(content)
    except OSError:
        path.unlink(missing_ok=True)
        return value
    mapped = Mapped(path, tuple(parts))
    weakref.finalize(mapped, path.unlink, missing_ok=True)
    return mapped


def with_values(argument: Any) -> Any:
    """With the value in place of each `Mapped`, wherever Dask would put a task's result."""
    if isinstance(argument, Mapped):
        return argument.value
    if type(argument) in (list, tuple):
        return type(argument)(map(with_values, argument))
    if type(argument) is dict:
        return {name: with_values(part) for name, part in argument.items()}
    return argument
