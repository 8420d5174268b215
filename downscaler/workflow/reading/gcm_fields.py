"""One variable of one experiment of a GCM run. A download is kept apart from its regridding, and outlives it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from downscaler.core.arrays import Array
from downscaler.core.errors import InputError
from downscaler.core.sites import Sites
from downscaler.grids import weights
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.own_cells import OwnCells
from downscaler.grids.regrid import CoarseField, coarsen
from downscaler.inputs.credits import Credits
from downscaler.inputs.files import is_remote
from downscaler.inputs.gridded.derived import read_variable
from downscaler.inputs.gridded.fields import list_paths
from downscaler.inputs.gridded.request import Request
from downscaler.inputs.quality.summary import Summary
from downscaler.workflow.reading.target import Files
from downscaler.workflow.stages.base import Cached, ensure
from downscaler.workflow.stages.keys import digest
from downscaler.workflow.workplace import Workplace

_SAME_PLACE = 3  # km


@dataclass(frozen=True)
class NativeField:
    """On the GCM's own grid, cut to a box."""

    months: Array
    values: Array  # [month, row, column]
    lat: Array
    lon: Array
    lone_widths: tuple[float, float]
    credits: Credits = field(compare=False)
    summary: Summary = field(compare=False)

    def labelled(self) -> xr.DataArray:
        dims = ("lat", "lon") if self.lat.ndim == 1 else ("y", "x")
        axes = {name: (name if axis.ndim == 1 else dims, axis) for name, axis in (("lat", self.lat), ("lon", self.lon))}
        attrs = {"lone_widths": self.lone_widths, "credits": self.credits}
        return xr.DataArray(self.values, axes | {"time": self.months}, ("time", *dims), attrs=attrs)


class RunFiles:
    """Of a stage that reads a run's files, which `check` may do only if they are local."""

    files: dict[str, Files]

    @property
    def paths(self) -> list[str]:
        return [path for files in self.files.values() for path in files.value]

    @property
    def is_cheap(self) -> bool:
        return not any(map(is_remote, self.paths))


@dataclass(frozen=True)
class FieldReading(RunFiles, Cached[NativeField]):
    """It declares no library, since no upgrade is worth a download."""

    version, kind = 2, NativeField

    experiment: str  # with its run's name
    request: Request
    files: dict[str, Files]  # of the variable, or of those that it is derived from

    @property
    def slot(self) -> str:
        return f"cache/downloads/{digest([self.experiment, self.request])}"

    def lock(self, workplace: Workplace) -> AbstractContextManager:
        """Scenarios that run side by side fetch their history once."""
        return workplace.lock(self.slot)

    def why_not_current(self, workplace: Workplace) -> str:
        return f"{self.experiment} has to be fetched"

    def build(self, workplace: Workplace) -> NativeField:
        read = read_variable(lambda name: self.files[name].value if name in self.files else (), self.request)
        if not len(read):
            raise InputError(
                f"{list_paths(self.paths)}: {self.request} has no values in the job's box and years. Replace the file."
            )
        axes = read["lat"].values, read["lon"].values
        return NativeField(
            read["time"].values,
            read.values,
            *axes,
            *(read.attrs[name] for name in ("lone_widths", "credits", "summary")),
        )


@dataclass(frozen=True)
class Regridded:
    coarse: CoarseField
    own: OwnCells | None
    points: Array  # [cell, 3], of the model's own grid
    summary: Summary = field(compare=False)

    def shares_grid_with(self, other: "Regridded") -> bool:
        """Judged in the middle, since one may have been cut to a smaller area before it was saved."""
        middle = min(self.points, other.points, key=len).mean(axis=0)
        for one, two in ((self.points, other.points), (other.points, self.points)):
            central = one[np.linalg.norm(one - middle, axis=1).argsort()[: min(4, len(two))]]
            if KDTree(two).query(central)[0].max() > _SAME_PLACE:
                return False
        return True


@dataclass(frozen=True)
class Regridding(Cached[Regridded]):
    version, kind = 3, Regridded

    reading: FieldReading
    grid: CoarseGrid
    regridder: str
    keeps_own_cells: bool

    @property
    def slot(self) -> str:
        return f"cache/fields/{digest([self.reading.slot, self.grid])}"

    @property
    def libraries(self) -> tuple[str, ...]:
        return weights.LIBRARIES[self.regridder]

    def build(self, workplace: Workplace) -> Regridded:
        # A local file is its own copy.
        read = self.reading.build(workplace) if self.reading.is_cheap else ensure(self.reading, workplace)
        native = read.labelled()
        coarse = coarsen(native, self.grid, self.regridder, quantity=str(self.reading.request))
        own = OwnCells.of(native, self.grid, self.regridder) if self.keeps_own_cells else None
        return Regridded(coarse, own, Sites.of_grid(read.lat, read.lon).points, read.summary)
