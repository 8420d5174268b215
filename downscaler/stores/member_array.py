"""A Zarr array that workers fill one member at a time, each member in chunks of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from downscaler.stores import cf
from downscaler.stores.folder import Folder
from downscaler.stores.versions import checksum

# Only the cells outside a basin compress much, and they do so best and quickest unshuffled.
_CODEC = Blosc("lz4", clevel=1, shuffle=Blosc.NOSHUFFLE)
_CHUNK_BYTES = 32 * 2**20

Chunks = dict[str, int]  # checksums, by name within the version's folder


@dataclass(frozen=True)
class MemberArray:
    store: str  # such as ensemble.zarr
    name: str
    dims: tuple[str, ...]  # the members', time, then the frame's
    shape: tuple[int, ...]
    most_months: int | None = None  # per chunk

    @property
    def chunk_months(self) -> int:
        years = max(1, _CHUNK_BYTES // (4 * 12 * int(np.prod(self.shape[2:]))))
        return min(self.shape[1], 12 * years, self.most_months or self.shape[1])

    def placeholder(self, attrs: dict[str, Any]) -> xr.Variable:
        """For `write_store`, which writes its metadata and none of its chunks."""
        import dask.array

        encoding = {"chunks": (1, self.chunk_months, *self.shape[2:]), "compressors": (_CODEC,), "_FillValue": np.nan}
        return xr.Variable(self.dims, dask.array.empty(self.shape, chunks=-1, dtype=np.float32), attrs, encoding)

    def create(self, folder: Folder) -> None:
        """The bare array, so that members can be written before the rest of its store is known."""
        cf.write_store(xr.Dataset({self.name: self.placeholder({})}), folder / self.store)

    def open(self, folder: Folder) -> "OpenMembers":
        return OpenMembers(folder / self.store / self.name, f"{self.store}/{self.name}")


class OpenMembers:
    def __init__(self, folder: Folder, name: str) -> None:
        inner = LocalStore(folder.path()) if folder.is_local else FsspecStore.from_url(folder.url)
        self._store, self._name = _Checksummed(inner), name
        found: Any = zarr.open_array(self._store, mode="r+", zarr_format=2)
        # An unwritten chunk and one that is all NaN must not look alike.
        self._array = zarr.Array(zarr.AsyncArray(found.metadata, found.store_path, {"write_empty_chunks": True}))

    def write(self, where: Any, values: NDArray) -> Chunks:
        """`where` indexes members, or members and months. It must cover whole chunks."""
        self._store.checksums = {}
        self._array[where] = values
        return {f"{self._name}/{key}": crc for key, crc in sorted(self._store.checksums.items())}

    def read(self, member: int) -> NDArray:
        return np.asarray(self._array[member])

    def chunk_names(self, member: int) -> list[str]:
        """In the order in which `write` gives them."""
        indices = np.ndindex(self._array.cdata_shape[1:])
        return sorted(f"{self._name}/{self._array.metadata.encode_chunk_key((member, *index))}" for index in indices)


class _Checksummed(WrapperStore):
    """Notes each chunk's checksum as Zarr writes it, so that publishing need not read the ensemble again."""

    checksums: Chunks

    async def set(self, key: str, value: Any) -> None:
        self.checksums[key] = checksum(value.as_numpy_array().data)
        await super().set(key, value)
