"""What counts as extreme: percentiles of a long simulation of the present day."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Final

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.bands import Selection, bands_of, joined, stretches_of
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.model.members import Sampler
from downscaler.model.trained import Model
from downscaler.products.extremes.banded import BandedMembers
from downscaler.products.extremes.events import GivenThresholds
from downscaler.products.extremes.years import SPI_MONTHS, YearTable
from downscaler.stats.scores import sample_quantiles
from downscaler.stats.spi import Spi, sums_for_fit

# 4,000 years, in batches so that memory stays bounded, from 80 members so that the uncertainty of
# the fit is in the thresholds as it is in the ensemble.
_BATCHES, _MEMBERS, _YEARS = 10, 8, 50
_BATCHES_WITHOUT_SPI = 3  # a Brier score compares forecasts at one threshold, which need not be exact
_BLOM: Final = "normal_unbiased"  # the plotting position at which order statistics of batches average to a quantile


@dataclass(frozen=True)
class SeriesThresholds:
    """Of one set of series: the sites, or the regions."""

    monthly: dict[str, Array]  # by built-in event, [12, series] in mm/day
    events: dict[str, Array]  # by the job's event, [series] in mm
    spi: dict[int, Spi]  # by months spanned
    warmth: dict[str, Array] = field(default_factory=dict)  # by the job's event, [series] in K

    @classmethod
    def of_simulated(cls, members: NDArray, months: NDArray, events: tuple[job.Event, ...]) -> "SeriesThresholds":
        """From `Thresholds.simulated`, as `Thresholds.fit` finds them."""
        batches = np.split(members, len(members) // _MEMBERS)
        sums = _Sums.combined([_estimate(batch, months, events, True) for batch in batches], partial(np.sum, axis=0))
        return sums.thresholds(len(batches))

    def with_given(self, given: GivenThresholds) -> "SeriesThresholds":
        return replace(self, events=self.events | given.mm, warmth=given.kelvin)

    def select(self, series: Selection) -> "SeriesThresholds":
        return SeriesThresholds(
            {name: values[:, series] for name, values in self.monthly.items()},
            {name: values[series] for name, values in self.events.items()},
            {span: spi.select(series) for span, spi in self.spi.items()},
            {name: values[series] for name, values in self.warmth.items()},
        )


@dataclass(frozen=True)
class Thresholds:
    sites: SeriesThresholds
    regions: SeriesThresholds
    months: Array | None = None  # of the simulation
    simulated: Array | None = None  # [member, month, region]

    def with_given(self, at_sites: GivenThresholds, in_regions: GivenThresholds) -> "Thresholds":
        """All that counting needs, and no more."""
        return Thresholds(self.sites.with_given(at_sites), self.regions.with_given(in_regions))

    @classmethod
    def fit(
        cls, model: Model | Delayed, regions: Regions, events: tuple[job.Event, ...], tasks: Tasks, *, spi: bool = True
    ) -> Delayed:
        """A task for the thresholds of the model's present day. Without `spi` they rest on 1,200 years.

        Of the events, it has those whose level is a percentile.
        """
        model = model if isinstance(model, Delayed) else tasks.shared(model)
        count = _BATCHES if spi else _BATCHES_WITHOUT_SPI
        batches = [tasks(_simulate, model, tasks.shared(regions), events, spi, batch) for batch in range(count)]
        # Summed as they come, so that the cluster never holds them all.
        return tasks(_thresholds, reduce(partial(tasks, _added), batches), count)


@dataclass(frozen=True)
class _Sums:
    """Over batches, of their estimates for one set of series. The series are each array's last axis."""

    monthly: dict[str, NDArray]
    events: dict[str, NDArray]
    spi: dict[int, NDArray]

    @classmethod
    def combined(cls, parts: Sequence["_Sums"], combine: Callable[[list[NDArray]], NDArray]) -> "_Sums":
        def each(groups: list[dict]) -> dict:
            return {name: combine([group[name] for group in groups]) for name in groups[0]}

        return cls(each([p.monthly for p in parts]), each([p.events for p in parts]), each([p.spi for p in parts]))

    def thresholds(self, batches: int) -> SeriesThresholds:
        return SeriesThresholds(
            monthly={name: total / batches for name, total in self.monthly.items()},
            events={name: total / batches for name, total in self.events.items()},
            spi={span: Spi.fit(sums) for span, sums in self.spi.items()},
        )


@dataclass(frozen=True)
class _Batches:
    sums: list[_Sums]  # at the sites, and in the regions
    months: NDArray
    region_means: list[NDArray]


def _simulate(model: Model, regions: Regions, events: tuple[job.Event, ...], spi: bool, batch: int) -> _Batches:
    sites = len(model.sites)
    bands = bands_of(model.sites)
    with BandedMembers(bands, regions) as members:
        for member in range(_MEMBERS):
            sampler = Sampler.present_day(model, _YEARS, batch, member)
            months, key = sampler.months, ("thresholds", batch, member)
            members.add(sampler.draw(key, rows) for rows in stretches_of(months, sites))
        by_band = [_estimate(members.in_band(number), months, events, spi) for number in range(len(bands))]
    at_sites = _Sums.combined(by_band, partial(joined, bands))
    return _Batches([at_sites, _estimate(members.region_means, months, events, spi)], months, members.region_means)


def _estimate(members: Iterable[NDArray], months: NDArray, events: tuple[job.Event, ...], spi: bool) -> _Sums:
    tables = [YearTable.of(values, months) for values in members]
    rates = np.concatenate([table.rate for table in tables])
    levels = {event.name: event.level for event in job.PERCENTILE_EVENTS}
    monthly = dict(zip(levels, sample_quantiles(rates, list(levels.values()), _BLOM), strict=True))
    of_events = {}
    for event in events:
        if event.level.percentile is not None:
            # A member's first year may lack the event's first months.
            totals = np.concatenate([table.event_total(event)[1:] for table in tables])
            (of_events[event.name],) = sample_quantiles(totals, [event.level.percentile / 100], _BLOM)
    spi_sums = {}
    if spi:
        spi_sums = {span: np.zeros((4, *rates.shape[1:])) for span in SPI_MONTHS}
        for table in tables:
            for span, totals in table.running_totals().items():
                spi_sums[span] += sums_for_fit(totals)
    return _Sums(monthly, of_events, spi_sums)


def _added(earlier: _Batches, later: _Batches) -> _Batches:
    sums = [_Sums.combined(pair, lambda both: np.add(*both)) for pair in zip(earlier.sums, later.sums, strict=True)]
    return _Batches(sums, earlier.months, earlier.region_means + later.region_means)


def _thresholds(all_batches: _Batches, count: int) -> Thresholds:
    at_sites, in_regions = (part.thresholds(count) for part in all_batches.sums)
    return Thresholds(at_sites, in_regions, all_batches.months, np.array(all_batches.region_means))
