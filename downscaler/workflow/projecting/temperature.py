"""Writing a run's temperature, a stretch of years at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from downscaler.stores.chunked import Chunks
from downscaler.stores.folder import Folder
from downscaler.stores.scenario import Layout


def write_temperature(
    layout: Layout, folder: Folder, run: int, in_months: Callable[[NDArray], NDArray]
) -> tuple[NDArray, Chunks]:
    """`in_months` gives [month, site]. Returns the [month, region] means, and the chunks that were written."""
    array, means = layout.tas.open(folder), []
    chunks: Chunks = {}
    for rows in layout.tas.stretches:
        tas = in_months(layout.months[rows])
        chunks |= array.write((run, rows), layout.sites.to_frame(tas))
        means.append(layout.regions.mean(tas))
    return np.concatenate(means), chunks
