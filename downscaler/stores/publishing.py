"""The output folder: results are built in hidden versions and published at once."""

import json
import os
import uuid
import zlib
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from downscaler.core.errors import InputError
from downscaler.inputs.catalog.opening import descriptor
from downscaler.stores import locks
from downscaler.stores.folder import Folder

HIDDEN = ".downscaler"
MANIFEST, CATALOG, RECEIPTS = "manifest.json", "catalog.json", "receipts"
_DAMAGE = "damaged.json"
_READS_AT_ONCE = 4


def checksum(content: bytes) -> int:
    return zlib.crc32(content)


def checksums(folder: Folder, names: Collection[str]) -> dict[str, int]:
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        return dict(zip(names, threads.map(lambda name: checksum(folder[name]), names), strict=True))


@dataclass(frozen=True)
class Version:
    """One build of a result. Its manifest is written last, and lists every file."""

    folder: Folder
    manifest: dict[str, Any]

    @property
    def summary(self) -> dict[str, Any]:
        return self.manifest["summary"]

    def damaged(self, *, read_all: bool, stores: Sequence[str] = ()) -> list[str]:
        """Missing or altered files, of these stores or of all.

        Without `read_all`, only those whose size or time changed are read.
        """
        parts = tuple(f"{store}.zarr/" for store in stores) or ("",)
        stamps = {part + name: stamp for part in parts for name, stamp in (self.folder / part).stamps().items()}
        files = {name: entry for name, entry in self.manifest["files"].items() if name.startswith(parts)}
        known = self.folder.read_json(_DAMAGE) or []
        suspects = [n for n, (stamp, _) in files.items() if read_all or n in known or stamps.get(n) != stamp]
        sums = checksums(self.folder, stamps.keys() & suspects)
        return [name for name in suspects if sums.get(name) != files[name][1]]

    def note_damage(self, names: list[str]) -> None:
        """So that the next run looks at them, even if their size and time are unchanged."""
        self.folder.write_json(_DAMAGE, names)


@dataclass(frozen=True)
class Results:
    """A result is `model`, `evaluation` or a scenario."""

    root: Folder

    @property
    def cache(self) -> Folder:
        return self.root / HIDDEN / "cache"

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
        manifest = folder.read_json(MANIFEST)
        return Version(folder, manifest) if isinstance(manifest, dict) and "fingerprint" in manifest else None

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

    def publish(
        self, name: str, folder: Folder, fingerprint: str, summary: dict[str, Any], known: dict[str, int] | None = None
    ) -> Version:
        """Call with the result's lock held. `known` are checksums that need not be computed again."""
        self.require_writable([name])
        stamps = {n: stamp for n, stamp in folder.stamps().items() if not n.endswith(".partial")}
        if missing := sorted(set(known or {}) - set(stamps)):
            raise OSError(f"{folder.url}/{missing[0]} is not there. Do all workers share the output folder?")
        sums = checksums(folder, stamps.keys() - (known or {}).keys()) | (known or {})
        files = {n: [stamp, sums[n]] for n, stamp in stamps.items()}
        manifest = {"fingerprint": fingerprint, "summary": summary, "files": files}
        folder[MANIFEST] = json.dumps(manifest).encode()
        previous = self.published(name)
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
                _remove_version(version)
        return Version(folder, manifest)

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


def _remove_version(version: Folder) -> None:
    """Once published, a folder may hold files that users put there. Those stay."""
    manifest = version.read_json(MANIFEST)
    if manifest is None and not version.get("removed"):
        version.clear()
    elif manifest is not None:
        version.remove([*manifest["files"], _DAMAGE])
        if set(version.stamps()) - {MANIFEST}:
            version["removed"] = b"The results that were here are gone. These files are not downscaler's.\n"
        version.remove([MANIFEST])
