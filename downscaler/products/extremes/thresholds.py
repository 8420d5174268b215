"""What counts as extreme: percentiles of a long simulation of the present day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.model.members import Sampler
from downscaler.model.trained import Model
from downscaler.products.extremes.years import SPI_MONTHS, YearTable
from downscaler.stats.scores import in_order, quantile
from downscaler.stats.spi import Spi, sums_for_fit

# 4,000 years, in batches so that memory stays bounded, from 80 members so that the uncertainty of
# the fit is in the thresholds as it is in the ensemble.
_BATCHES, _MEMBERS, _YEARS = 10, 8, 50
_BLOM = 0.375  # the plotting position at which order statistics of batches average to a quantile


@dataclass(frozen=True)
class SeriesThresholds:
    """Of one set of series: the sites, or the regions."""

    monthly: dict[str, Array]  # by built-in event, [12, series] in mm/day
    events: dict[str, Array]  # by the job's event, [series] in mm
    spi: dict[int, Spi]  # by months spanned


@dataclass(frozen=True)
class Thresholds:
    sites: SeriesThresholds
    regions: SeriesThresholds

    @classmethod
    def fit(
        cls, model: Model | Delayed, regions: Regions, events: tuple[job.Event, ...], tasks: Tasks, *, spi: bool = True
    ) -> Delayed:
        """A task for the thresholds of the model's present day."""
        model = model if isinstance(model, Delayed) else tasks.shared(model)
        batches = [tasks(_simulate, model, tasks.shared(regions), events, spi, batch) for batch in range(_BATCHES)]
        return tasks(_combine, batches)


def passes(values: NDArray, threshold: NDArray, *, above: bool) -> NDArray:
    """Strictly, so that a tie with a threshold of zero is no drought."""
    return values > threshold if above else values < threshold


@dataclass(frozen=True)
class _Batch:
    """One batch's estimates for one set of series."""

    monthly: dict[str, NDArray]
    events: dict[str, NDArray]
    spi_sums: dict[int, NDArray]


def _simulate(
    model: Model, regions: Regions, events: tuple[job.Event, ...], spi: bool, batch: int
) -> tuple[_Batch, _Batch]:
    """At the sites, and in the regions."""
    at_sites, in_regions = [], []
    for member in range(_MEMBERS):
        sampler = Sampler.present_day(model, _YEARS, batch, member)
        values = sampler.draw(("thresholds", batch, member))
        at_sites.append(YearTable.of(values, sampler.months))
        in_regions.append(YearTable.of(regions.mean(values), sampler.months))
    return _estimate(at_sites, events, spi), _estimate(in_regions, events, spi)


def _estimate(tables: Sequence[YearTable], events: tuple[job.Event, ...], spi: bool) -> _Batch:
    rates = in_order(np.concatenate([table.rate for table in tables]))
    monthly = {event.name: quantile(rates, event.level, _BLOM) for event in job.PERCENTILE_EVENTS}
    of_events = {}
    for event in events:
        if event.level.percentile is None:
            of_events[event.name] = np.full(rates.shape[-1], event.level.mm)
        else:
            # A member's first year may lack the event's first months.
            totals = np.concatenate([table.event_total(event)[1:] for table in tables])
            of_events[event.name] = quantile(in_order(totals), event.level.percentile / 100, _BLOM)
    spi_sums = {}
    if spi:
        spi_sums = {span: np.zeros((4, *rates.shape[1:])) for span in SPI_MONTHS}
        for table in tables:
            for span, totals in table.running_totals().items():
                spi_sums[span] += sums_for_fit(totals)
    return _Batch(monthly, of_events, spi_sums)


def _combine(batches: Sequence[tuple[_Batch, _Batch]]) -> Thresholds:
    at_sites, in_regions = zip(*batches, strict=True)
    return Thresholds(_over_batches(at_sites), _over_batches(in_regions))


def _over_batches(batches: Sequence[_Batch]) -> SeriesThresholds:
    first = batches[0]
    return SeriesThresholds(
        monthly={name: np.mean([batch.monthly[name] for batch in batches], axis=0) for name in first.monthly},
        events={name: np.mean([batch.events[name] for batch in batches], axis=0) for name in first.events},
        spi={span: Spi.fit(np.sum([batch.spi_sums[span] for batch in batches], axis=0)) for span in first.spi_sums},
    )
