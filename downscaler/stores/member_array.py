"""A Zarr array that workers fill one member at a time, each member in chunks of its own."""

import math
from dataclasses import dataclass
from typing import Any

import xarray as xr
from numcodecs import Blosc

from downscaler.core.bands import years_in_a_stretch
from downscaler.stores import cf
from downscaler.stores.chunked import OpenArray, placeholder
from downscaler.stores.folder import Folder

# Only the cells outside a basin compress much, and they do so best and quickest unshuffled.
_CODEC = Blosc("lz4", clevel=1, shuffle=Blosc.NOSHUFFLE)


@dataclass(frozen=True)
class MemberArray:
    store: str  # such as ensemble.zarr
    name: str
    dims: tuple[str, ...]  # the members', time, then the frame's
    shape: tuple[int, ...]
    most_months: int | None = None  # per chunk

    @property
    def chunk_length(self) -> int:
        years = years_in_a_stretch(math.prod(self.shape[2:]))
        return min(self.shape[1], 12 * years, self.most_months or self.shape[1])

    @property
    def stretches(self) -> list[slice]:
        """Each chunk's rows of the time axis."""
        months, step = self.shape[1], self.chunk_length
        return [slice(first, min(first + step, months)) for first in range(0, months, step)]

    def placeholder(self, attrs: dict[str, Any]) -> xr.Variable:
        return placeholder(self.dims, self.shape, (1, self.chunk_length, *self.shape[2:]), attrs, compressors=(_CODEC,))

    def create(self, folder: Folder) -> None:
        """The bare array, so that members can be written before the rest of its store is known."""
        cf.write_store(xr.Dataset({self.name: self.placeholder({})}), folder / self.store)

    def open(self, folder: Folder) -> OpenArray:
        return OpenArray(folder, f"{self.store}/{self.name}")
