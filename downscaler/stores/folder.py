"""A folder on a file system or an object store, with writes that are whole or absent."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from downscaler.inputs.files import filesystem, is_remote


@dataclass(frozen=True)
class Folder:
    url: str

    @cached_property
    def _place(self) -> tuple[Any, str]:
        fs, root = filesystem(self.url)
        return fs, root.rstrip("/")

    @property
    def fs(self) -> Any:
        return self._place[0]

    @property
    def is_local(self) -> bool:
        return not is_remote(self.url)

    def __getstate__(self) -> dict[str, str]:
        return {"url": self.url}  # a worker connects with its own credentials

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url.rstrip('/')}/{name}")

    def path(self, name: str = "") -> str:
        return f"{self._place[1]}/{name}".rstrip("/")

    def get(self, name: str, /) -> bytes | None:
        try:
            return self.fs.cat_file(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def __getitem__(self, name: str) -> bytes:
        return self.fs.cat_file(self.path(name))

    def __setitem__(self, name: str, content: bytes, /) -> None:
        if not self.is_local:
            self.fs.pipe_file(self.path(name), content)
            return
        final = Path(self.path(name))
        final.parent.mkdir(parents=True, exist_ok=True)
        partial = final.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    def read_json(self, name: str) -> Any:
        """None if it is absent, or was cut short by a power failure."""
        try:
            return json.loads(self.get(name) or b"null")
        except ValueError:
            return None

    def write_json(self, name: str, value: object) -> None:
        self[name] = json.dumps(value, indent=1, ensure_ascii=False).encode()

    def share(self, name: str, source: "Folder", source_name: str) -> None:
        """Hold a file of `source`, which is on the same file system, without a second copy on disk if possible."""
        if not self.is_local:
            self.fs.cp_file(source.path(source_name), self.path(name))
            return
        try:
            Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
            os.link(source.path(source_name), self.path(name))
        except OSError:
            self[name] = source[source_name]

    def names(self) -> list[str]:
        self.fs.invalidate_cache()
        try:
            entries = self.fs.ls(self.path(), detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries if entry != self.path())

    def stamps(self) -> dict[str, str]:
        """Every file below, with its size and its time or entity tag."""
        self.fs.invalidate_cache()
        found = self.fs.find(self.path(), detail=True)
        return {name[len(self.path()) + 1 :]: _stamp(info) for name, info in found.items()}

    def stamp(self, name: str) -> str:
        """Empty if there is no such file."""
        self.fs.invalidate_cache()
        try:
            return _stamp(self.fs.info(self.path(name)))
        except FileNotFoundError:
            return ""

    def remove(self, names: list[str]) -> None:
        """These files, and the folders that they leave empty."""
        if not self.is_local:
            if names:
                self.fs.rm([self.path(name) for name in names])
            return
        for name in names:
            Path(self.path(name)).unlink(missing_ok=True)
        for folder, _, _ in os.walk(self.path(), topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()

    def clear(self) -> None:
        self.remove(list(self.stamps()))

    @property
    def store(self) -> Any:
        """For xarray and Zarr."""
        return self.path() if self.is_local else self.url


def _stamp(info: dict[str, Any]) -> str:
    return f"{info['size']} {info.get('ETag') or info.get('mtime')}"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the final name only if all went well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        yield Path(scratch) / path.name
        (Path(scratch) / path.name).replace(path)


def without_nan(tree: Any) -> Any:
    """JSON has no NaN, so an undefined score is null."""
    if isinstance(tree, dict):
        return {key: without_nan(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [without_nan(value) for value in tree]
    return None if isinstance(tree, float) and not np.isfinite(tree) else tree
