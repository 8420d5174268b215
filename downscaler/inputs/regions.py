"""The basin, its sub-basins and its elevation bands, from a job's outlines."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.inputs import outlines

MOST_REGIONS = 2000


def read_regions(region: job.Region, sites: Sites) -> Regions:
    names: list[str] = []
    kinds, areas, coverages = [], [], []

    def add(name: str, kind: str, area: NDArray, coverage: float) -> None:
        if name in names:
            raise InputError(
                f"{region.subbasins}: 'basin' and elevation bands' names are taken. Rename that sub-basin."
            )
        names.append(name)
        kinds.append(kind)
        areas.append(sparse.csr_array(area[None]))
        coverages.append(coverage)

    def within(name: str, outline: object) -> tuple[NDArray, float]:
        area = sites.area * outlines.share_inside(outline, sites)
        if not area.any():
            raise InputError(f"{region.subbasins}: '{name}' holds no site. Remove it, or widen the target.")
        return area, np.nan if sites.are_gauges else min(area.sum() / outlines.area_of(outline), 1)

    basin, covered = within("basin", outlines.read_outline(region.outline)) if region.outline else (sites.area, 1.0)
    add("basin", "basin", basin, covered)
    subbasins = outlines.read_outlines(region.subbasins) if region.subbasins else {}
    if len(subbasins) > MOST_REGIONS:
        raise InputError(f"{region.subbasins}: more than {MOST_REGIONS} sub-basins. Merge some.")
    for name, outline in subbasins.items():
        add(name, "subbasin", *within(name, outline))
    height = region.elevation_bands
    bands = np.floor(sites.elevation / height)
    for band in np.unique(bands[np.isfinite(bands)]):
        add(f"{band * height:g} to {(band + 1) * height:g} m", "elevation_band", basin * (bands == band), covered)
    return Regions(tuple(names), tuple(kinds), sparse.csr_array(sparse.vstack(areas)), np.array(coverages))
