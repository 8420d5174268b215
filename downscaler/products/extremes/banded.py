"""Members that come a stretch of years at a time, and are read back a band of sites at a time.

A draw must cover all sites of a month, and a site's statistics need all its months.
"""

import errno
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from downscaler.core.bands import Band, joined
from downscaler.core.errors import RunError
from downscaler.core.regions import Regions

MOST_BYTES = 64 * 2**20  # in memory; more goes to a temporary file, which has no name and ends with its process


class BandedMembers:
    def __init__(self, bands: Sequence[Band], regions: Regions) -> None:
        self.region_means: list[NDArray] = []  # by member, [month, region]
        self._bands, self._regions = bands, regions
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES)  # noqa: SIM115 - closed on exit
        self._stretches: list[list[tuple[int, int]]] = []  # by member: each one's first byte, and its months

    def __enter__(self) -> "BandedMembers":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, stretches: Iterable[NDArray]) -> None:
        """One member, as consecutive [month, site] arrays."""
        places, means = [], []
        for values in stretches:
            places.append((self._append(values), len(values)))
            means.append(self._regions.mean(values))
        self._stretches.append(places)
        self.region_means.append(np.concatenate(means))

    def in_band(self, number: int) -> Iterator[NDArray]:
        """Each member's [month, site] float32 at the sites of this band."""
        return (self._read(number, places) for places in self._stretches)

    def last_stretches(self) -> Iterator[NDArray]:
        """Those of the member that was added last, as they came."""
        for place in self._stretches[-1]:
            yield joined(self._bands, [self._read(number, [place]) for number in range(len(self._bands))])

    def _read(self, number: int, places: list[tuple[int, int]]) -> NDArray:
        sites_before = sum(band.size for band in self._bands[:number])
        values = np.empty((sum(months for _, months in places), self._bands[number].size), dtype=np.float32)
        row = 0
        for first_byte, months in places:
            self._file.seek(first_byte + values.itemsize * months * sites_before)
            self._file.readinto(values[row : row + months].data)
            row += months
        return values

    def _append(self, values: NDArray) -> int:
        """Band after band, so that each can be read in one piece. Returns the first byte."""
        try:
            first_byte = self._file.seek(0, 2)
            for band in self._bands:
                self._file.write(np.ascontiguousarray(values[:, band.sites], dtype=np.float32).data)
            self._file.flush()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise RunError(
                f"A worker's temporary folder, {tempfile.gettempdir()}, is full. Set TMPDIR to a larger one."
            ) from error
        return first_byte
