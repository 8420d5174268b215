"""What counts as extreme: percentiles of a long simulation of the present day."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.regions import Regions
from downscaler.core.tasks import Map
from downscaler.model.members import Sampler
from downscaler.model.trained import Model
from downscaler.products.extremes.years import YearTable
from downscaler.stats.scores import in_order, quantile
from downscaler.stats.spi import Spi, sums_for_fit

# 4,000 years, in batches so that memory stays bounded, from 80 members so that the uncertainty of
# the fit is in the thresholds as it is in the ensemble.
_BATCHES, _MEMBERS, _YEARS = 10, 8, 50
SPI_MONTHS = (3, 6, 12)
_BLOM = 0.375  # the plotting position at which order statistics of batches average to a quantile


@dataclass(frozen=True)
class Thresholds:
    monthly: dict[str, Array]  # [12, place], mm/day
    events: dict[str, Array]  # [place], mm
    spi: dict[int, Spi]

    @classmethod
    def fit(
        cls, model: Model, regions: Regions, events: tuple[job.Event, ...], map_: Map, *, spi: bool = True
    ) -> "Thresholds":
        batches = map_(partial(_batch, model, regions, events, spi), range(_BATCHES))
        monthly, totals, sums = (
            {key: np.mean([part[key] for part in parts], axis=0) for key in parts[0]}
            for parts in zip(*batches, strict=True)
        )
        return cls(monthly, totals, {span: Spi.fit(total * _BATCHES) for span, total in sums.items()})


def passes(values: NDArray, threshold: NDArray, *, above: bool) -> NDArray:
    """Strictly, so that a tie with a threshold of zero is no drought."""
    return values > threshold if above else values < threshold


def _batch(
    model: Model, regions: Regions, events: tuple[job.Event, ...], spi: bool, batch: int
) -> tuple[dict, dict, dict]:
    rates, totals, sums = [], [], dict.fromkeys(SPI_MONTHS if spi else (), np.zeros(1))
    for member in range(_MEMBERS):
        sampler = Sampler.present_day(model, _YEARS, batch, member)
        table = YearTable.of(sampler.draw(("thresholds", batch, member)), sampler.months, regions)
        rates.append(table.rate)
        totals.append([table.event_total(event)[1:] for event in events])
        if spi:
            sums = {span: sums[span] + sums_for_fit(t) for span, t in table.running_totals().items()}
    ordered = in_order(np.concatenate(rates))
    monthly = {name: quantile(ordered, level, _BLOM) for name, level in job.PERCENTILE_EVENTS.items()}
    of_events = {}
    for event, parts in zip(events, zip(*totals, strict=True), strict=True):
        share, amount = event.level.percentile, np.full(ordered.shape[-1], event.level.mm)
        of_events[event.name] = quantile(in_order(np.concatenate(parts)), share / 100, _BLOM) if share else amount
    return monthly, of_events, sums
