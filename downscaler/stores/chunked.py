"""Arrays of a Zarr store that are declared first and filled later, some whole chunks at a time."""

from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from downscaler.stores.folder import Folder
from downscaler.stores.versions import checksum

Chunks = dict[str, int]  # checksums, by name within the version's folder


def placeholder(
    dims: tuple, shape: tuple[int, ...], chunks: tuple[int, ...], attrs: dict[str, Any], **encoding: Any
) -> xr.Variable:
    """A float32 variable for `write_store`, which writes its metadata and none of its chunks."""
    import dask.array

    values = dask.array.empty(shape, chunks=-1, dtype=np.float32)
    return xr.Variable(dims, values, attrs, {"chunks": chunks, "_FillValue": np.nan, **encoding})


class OpenArray:
    def __init__(self, version: Folder, name: str) -> None:
        """`name` is such as ensemble.zarr/pr."""
        folder = version / name
        inner = LocalStore(folder.path()) if folder.is_local else FsspecStore.from_url(folder.url)
        self._store, self._name = _Checksummed(inner), name
        found: Any = zarr.open_array(self._store, mode="r+", zarr_format=2)
        # An unwritten chunk and one that is all NaN must not look alike.
        self._array = zarr.Array(zarr.AsyncArray(found.metadata, found.store_path, {"write_empty_chunks": True}))

    def write(self, where: Any, values: NDArray) -> Chunks:
        """`where` must cover whole chunks."""
        self._store.checksums = {}
        self._array[where] = values
        return {f"{self._name}/{key}": crc for key, crc in self._store.checksums.items()}

    def read(self, where: Any) -> NDArray:
        return np.asarray(self._array[where])

    def chunk_names(self, first: int) -> list[str]:
        """Sorted, of the chunks with this index along the first axis."""
        indices = np.ndindex(self._array.cdata_shape[1:])
        return sorted(f"{self._name}/{self._array.metadata.encode_chunk_key((first, *index))}" for index in indices)


class _Checksummed(WrapperStore):
    """Notes each chunk's checksum as Zarr writes it, so that publishing need not read it again."""

    checksums: Chunks

    async def set(self, key: str, value: Any) -> None:
        self.checksums[key] = checksum(value.as_numpy_array().data)
        await super().set(key, value)
