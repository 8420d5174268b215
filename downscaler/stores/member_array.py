"""A Zarr array that workers fill one member at a time, each member in chunks of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numcodecs import Blosc
from numpy.typing import NDArray

from downscaler.stores.folder import Folder
from downscaler.stores.publishing import checksum

# Only the cells outside a basin compress much, and they do so best and quickest unshuffled.
_CODEC = Blosc("lz4", clevel=1, shuffle=Blosc.NOSHUFFLE)
_CHUNK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class MemberArray:
    """Chunks are encoded here, so that their checksums are known and they can be moved as files."""

    name: str  # within its version folder, such as ensemble.zarr/pr
    months: int
    frame: tuple[int, ...]
    most_months: int | None = None  # per chunk

    @property
    def chunk_months(self) -> int:
        fitting = max(12, _CHUNK_BYTES // (4 * int(np.prod(self.frame))) // 12 * 12)
        return min(self.months, fitting, self.most_months or fitting)

    def placeholder(self, count: int, dims: tuple[str, ...], attrs: dict[str, Any]) -> xr.Variable:
        """For `write_store`, which writes its metadata and none of its chunks."""
        import dask.array

        chunks = (1, self.chunk_months, *self.frame)
        nothing = dask.array.empty((count, self.months, *self.frame), chunks=-1, dtype=np.float32)
        return xr.Variable(dims, nothing, attrs, {"chunks": chunks, "compressors": (_CODEC,), "_FillValue": np.nan})

    def chunk_names(self, member: int) -> list[str]:
        count = -(-self.months // self.chunk_months)
        return [f"{self.name}/{member}.{chunk}{'.0' * len(self.frame)}" for chunk in range(count)]

    def write(self, folder: Folder, member: int, values: NDArray, first_chunk: int = 0) -> dict[str, int]:
        """`values` are [month, *frame]. Returns the chunks' checksums by name."""
        sums, size = {}, self.chunk_months
        for name, start in zip(self.chunk_names(member)[first_chunk:], range(0, len(values), size), strict=False):
            part = np.ascontiguousarray(values[start : start + size], dtype=np.float32)
            if len(part) < size:
                part = np.concatenate([part, np.full((size - len(part), *self.frame), np.nan, np.float32)])
            folder[name] = content = _CODEC.encode(part)
            sums[name] = checksum(content)
        return sums

    def decode(self, chunks: list[bytes]) -> NDArray:
        raw = b"".join(_CODEC.decode(chunk) for chunk in chunks)
        return np.frombuffer(raw, np.float32).reshape(-1, *self.frame)[: self.months]
