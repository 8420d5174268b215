"""One build of a result, with the manifest by which it is known to be whole."""

import json
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from downscaler.stores.folder import Folder

MANIFEST = "manifest.json"
_DAMAGE, _ANNEX = "damaged.json", ".manifest.json"
_READS_AT_ONCE = 4


def checksum(content: bytes | memoryview) -> int:
    return zlib.crc32(content)


def read_checksums(folder: Folder, names: Collection[str]) -> dict[str, int]:
    with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
        return dict(zip(names, threads.map(lambda name: checksum(folder[name]), names), strict=True))


@dataclass(frozen=True)
class Version:
    """One build of a result. Its manifest is written last, and lists every file."""

    folder: Folder
    manifest: dict[str, Any]

    @classmethod
    def of(
        cls,
        folder: Folder,
        key: str,
        declaration: dict[str, Any],
        summary: dict[str, Any],
        checksums: dict[str, int],
        annex: str | None = None,
    ) -> "Version":
        """Write the manifest of a finished folder, or of an `annex`: one file in it with a manifest of its own."""
        if annex:
            stamps = {annex: folder.stamp(annex)}
        else:
            stamps = {name: stamp for name, stamp in folder.stamps().items() if not name.endswith(".partial")}
        annexes = [name.removesuffix(_ANNEX) for name in stamps if name.endswith(_ANNEX)]
        for name in annexes:
            del stamps[name], stamps[name + _ANNEX]
        if missing := sorted(checksums.keys() - stamps.keys()):
            raise OSError(f"{folder.url}/{missing[0]} is not there. Do all workers share the output folder?")
        sums = read_checksums(folder, stamps.keys() - checksums.keys()) | checksums
        files = {name: [stamp, sums[name]] for name, stamp in stamps.items()}
        manifest = {"fingerprint": key, "stage": declaration, "summary": summary, "files": files, "annexes": annexes}
        folder[_manifest_of(annex)] = json.dumps(manifest).encode()
        return cls(folder, manifest)

    @classmethod
    def read(cls, folder: Folder, annex: str | None = None) -> "Version | None":
        manifest = folder.read_json(_manifest_of(annex))
        return cls(folder, manifest) if isinstance(manifest, dict) and "fingerprint" in manifest else None

    @property
    def key(self) -> str:
        return self.manifest["fingerprint"]

    @property
    def declaration(self) -> dict[str, Any] | None:
        return self.manifest.get("stage")

    @property
    def summary(self) -> dict[str, Any]:
        return self.manifest["summary"]

    @property
    def annexes(self) -> list[str]:
        return self.manifest.get("annexes", [])

    def damaged_annexes(self, *, read_all: bool) -> list[str]:
        versions = {name: Version.read(self.folder, name) for name in self.annexes}
        return [name for name, version in versions.items() if not version or version.damaged(read_all=read_all)]

    def damaged(self, *, read_all: bool, stores: Sequence[str] = ()) -> list[str]:
        """Missing or altered files, of these stores or of all.

        Without `read_all`, only those whose size or time changed are read.
        """
        parts = tuple(f"{store}.zarr/" for store in stores) or ("",)
        files = {name: entry for name, entry in self.manifest["files"].items() if name.startswith(parts)}
        if len(files) == 1:  # not worth listing a whole ensemble
            stamps = {name: stamp for name in files if (stamp := self.folder.stamp(name))}
        else:
            stamps = {part + name: stamp for part in parts for name, stamp in (self.folder / part).stamps().items()}
        known = self.folder.read_json(_DAMAGE) or []
        suspects = [n for n, (stamp, _) in files.items() if read_all or n in known or stamps.get(n) != stamp]
        sums = read_checksums(self.folder, stamps.keys() & suspects)
        return [name for name in suspects if sums.get(name) != files[name][1]]

    def note_damage(self, names: list[str]) -> None:
        """So that the next run looks at them, even if their size and time are unchanged."""
        self.folder.write_json(_DAMAGE, names)


def _manifest_of(annex: str | None) -> str:
    return annex + _ANNEX if annex else MANIFEST


def remove_version(version: Folder) -> None:
    """Once published, a folder may hold files that users put there. Those stay."""
    manifest = version.read_json(MANIFEST)
    if manifest is None and not version.get("removed"):
        version.clear()
    elif manifest is not None:
        annexes = [file for name in manifest.get("annexes", []) for file in (name, name + _ANNEX)]
        version.remove([*manifest["files"], *annexes, _DAMAGE])
        if set(version.stamps()) - {MANIFEST}:
            version["removed"] = b"The results that were here are gone. These files are not downscaler's.\n"
        version.remove([MANIFEST])
