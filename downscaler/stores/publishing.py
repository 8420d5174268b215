"""The output folder: results are built in hidden versions and published at once."""

import os
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from downscaler.core.errors import InputError
from downscaler.inputs.catalog.opening import descriptor
from downscaler.stores import locks
from downscaler.stores.cache import Cache
from downscaler.stores.folder import Folder
from downscaler.stores.versions import Version, remove_version

HIDDEN = ".downscaler"
CATALOG = "catalog.json"


@dataclass(frozen=True)
class Results:
    """A result is `model`, `evaluation` or a scenario."""

    root: Folder

    @property
    def kept(self) -> Cache:
        return Cache(self.root / HIDDEN)

    def versions(self, name: str) -> list[Folder]:
        """Oldest first, finished or not."""
        parent = self.root / HIDDEN / "versions" / name
        return [parent / version for version in parent.names()]

    def lock(self, name: str, on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager:
        path = self.root.path(f"{HIDDEN}/locks/{name}")
        return locks.file_lock(path, on_wait) if self.root.is_local else locks.lease(self.root.fs, path, on_wait)

    def names(self) -> list[str]:
        if self.root.is_local:
            return [
                name for name in self.root.names() if _is_our_link(Path(self.root.path(name))) or self.published(name)
            ]
        return sorted(self._pointers())

    def location(self, name: str) -> Folder:
        """Where readers find it."""
        return self.root / (name if self.root.is_local else self._pointers().get(name, name))

    def published(self, name: str) -> Version | None:
        folder = self.location(name)
        if self.root.is_local:  # the link may be swapped while it is being read
            folder = Folder(os.path.realpath(folder.path()))
        return Version.read(folder)

    def require_writable(self, names: list[str]) -> None:
        """Refuse early if a result's name is taken by something that is not ours to replace."""
        taken = []
        if self.root.is_local:
            root = Path(self.root.path())
            parent = next(folder for folder in (root, *root.parents) if folder.exists())
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise InputError(f"{root}: cannot be written to. Choose another folder with --output.")
            taken = [root / name for name in names if os.path.lexists(root / name) and not _is_our_link(root / name)]
        if self.root.get(CATALOG) is not None and "published" not in (self.root.read_json(CATALOG) or {}):
            taken.append(Path(self.root.path(CATALOG)))
        if taken:
            raise InputError(
                f"{taken[0]}: exists, and was not published here by downscaler, so it will not be "
                "replaced. Move it, or choose another folder with --output."
            )

    def begin(self, name: str) -> Folder:
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}"
        return self.root / HIDDEN / "versions" / name / stamp

    def publish(self, name: str, built: Version) -> Version:
        """Call with the result's lock held."""
        self.require_writable([name])
        folder, previous = built.folder, self.published(name)
        relative = folder.url[len(self.root.url.rstrip("/")) + 1 :]
        with self.lock("catalog"):
            if self.root.is_local:
                link = Path(folder.path(".link.partial"))
                link.symlink_to(relative)
                link.replace(self.root.path(name))
            self.write_catalog({name: relative})
        # The version before stays, for readers that are in the middle of it.
        keep = {version.url.rpartition("/")[2] for version in (folder, previous.folder if previous else folder)}
        for version in self.versions(name):
            if version.url.rpartition("/")[2] not in keep:
                remove_version(version)
        return built

    def write_catalog(self, changed: dict[str, str]) -> None:
        """Call with the catalog's lock held. On an object store this is what publishes."""
        pointers = {n: n for n in self.names()} if self.root.is_local else self._pointers() | changed
        base = f"file://{self.root.path()}" if self.root.is_local else self.root.url.rstrip("/")
        rows = [
            {"result": name, "store": store.removesuffix(".zarr"), "path": f"{base}/{relative}/{store}"}
            for name, relative in sorted(pointers.items())
            for store in (self.root / relative).names()
            if store.endswith(".zarr")
        ]
        catalog = descriptor("downscaled precipitation", ("result", "store"), "zarr")
        catalog |= {"catalog_dict": rows, "published": pointers}
        if catalog != self.root.read_json(CATALOG):
            self.root.write_json(CATALOG, catalog)

    def _pointers(self) -> dict[str, str]:
        return (self.root.read_json(CATALOG) or {}).get("published", {})


def _is_our_link(path: Path) -> bool:
    return path.is_symlink() and str(path.readlink()).startswith(f"{HIDDEN}/versions/")
