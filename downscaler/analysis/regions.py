"""The basin, its sub-basins and its elevation bands, as weights on the sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.errors import InputError
from downscaler.inputs import outlines
from downscaler.inputs.sites import Sites
from downscaler.storage import Array

MOST_REGIONS = 2000


@dataclass(frozen=True)
class Regions:
    names: tuple[str, ...]  # the basin first
    kinds: tuple[str, ...]
    area: Array  # [region, site], km² of each cell within each region
    coverage: Array  # [region], the share of the outline that has cells; NaN for gauges

    @classmethod
    def whole(cls, sites: Sites) -> "Regions":
        return cls(("basin",), ("basin",), sites.area[None], np.ones(1))

    @classmethod
    def of(cls, region: job.Region, sites: Sites) -> "Regions":
        def row(name: str, kind: str, outline: object) -> tuple[str, str, NDArray, float]:
            area = sites.area * outlines.share_inside(outline, sites)
            if not area.any():
                raise InputError(f"{region.subbasins}: '{name}' holds no site. Remove it, or widen the target.")
            return (name, kind, area, np.nan if sites.are_gauges else min(area.sum() / outlines.area_of(outline), 1))

        rows = [
            row("basin", "basin", outlines.read_outline(region.outline))
            if region.outline
            else ("basin", "basin", sites.area, 1.0)
        ]
        subbasins = outlines.read_outlines(region.subbasins) if region.subbasins else {}
        if len(subbasins) > MOST_REGIONS:
            raise InputError(f"{region.subbasins}: more than {MOST_REGIONS} sub-basins. Merge some.")
        rows += [row(name, "subbasin", outline) for name, outline in subbasins.items()]
        bands = np.floor(sites.elevation / region.elevation_bands)
        for band in np.unique(bands[np.isfinite(bands)]):
            name = f"{band * region.elevation_bands:g} to {(band + 1) * region.elevation_bands:g} m"
            rows.append((name, "elevation_band", rows[0][2] * (bands == band), rows[0][3]))
        names, kinds, areas, coverage = zip(*rows, strict=True)
        if len(set(names)) < len(names):
            raise InputError(
                f"{region.subbasins}: 'basin' and elevation bands' names are taken. Rename that sub-basin."
            )
        return cls(names, kinds, np.array(areas), np.array(coverage))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def weights(self) -> NDArray:
        """[site, region], summing to one over the sites."""
        return (self.area / self.area.sum(axis=1, keepdims=True)).T.astype(np.float32)
