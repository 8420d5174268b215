"""Drawing blocks of members into the store, and counting their extremes on the way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.bands import Band, stretches_of
from downscaler.core.calendars import Years, on_time_axis
from downscaler.core.errors import FitError, RunError
from downscaler.core.regions import Regions
from downscaler.grids.factor_uncertainty import scaled
from downscaler.model.members import Sampler
from downscaler.products.extremes.banded import BandedMembers
from downscaler.products.extremes.blocks import PeriodStatistics, YearlyProbabilities
from downscaler.products.extremes.counting import MOST_DRAWS, Counter
from downscaler.products.extremes.memory import Correlations
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.stores.chunked import Chunks
from downscaler.stores.folder import Folder
from downscaler.stores.versions import checksum
from downscaler.workflow.projecting.preparing import Ensemble
from downscaler.workflow.projecting.temperature import member_temperatures
from downscaler.workflow.stages.base import NUMERICS, Cached, ensure
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace

DRAWING_VERSION = 2  # raised when a prepared run gives other members
RECEIPTS = "receipts"  # in a version's folder: each written member's key, with its chunks
REGIONS = "regions"  # the part of a block's statistics that is no band of the sites
Copies = list[tuple[Folder, Chunks]]  # where a member was written before


@dataclass(frozen=True)
class Block:
    run: int
    draws: range
    keys: tuple[str, ...]  # of its members
    copies: tuple[Copies, ...]


def blocks_of(ensemble: Ensemble, earlier: list[Folder]) -> list[Block]:
    """`earlier` are the scenario's other versions, finished or not."""
    layout = ensemble.layout
    copies: dict[str, Copies] = defaultdict(list)
    for version in reversed(earlier):
        for receipt in receipts_in(version):
            for key, chunks in receipt.items():
                copies[key].append((version, chunks))
    blocks = []
    for run, preparation in enumerate(ensemble.preparations):
        of_run = digest([DRAWING_VERSION, preparation.key, ensemble.years(run), layout.months, layout.pr.chunk_length])
        for first in range(0, layout.draws, MOST_DRAWS):
            draws = range(first, min(first + MOST_DRAWS, layout.draws))
            keys = tuple(f"{of_run}-{draw}" for draw in draws)
            blocks.append(Block(run, draws, keys, tuple(copies[key] for key in keys)))
    return blocks


def receipts_in(version: Folder) -> list[dict[str, Chunks]]:
    return [version.read_json(f"{RECEIPTS}/{name}") or {} for name in (version / RECEIPTS).names()]


class _Members:
    """A block's members: those that were written before are shared, and the others drawn."""

    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        self.ensemble, self.block, self.layout = ensemble, block, ensemble.layout
        self.months = ensemble.months(block.run)
        self.array = self.layout.pr.open(ensemble.folder)
        self.receipt: dict[str, Chunks] = {}
        self.newly_drawn = 0
        self.factors = lru_cache(1)(partial(ensemble.factors, block.run))  # by draw

    @cached_property
    def _sampler(self) -> Callable[[int], Sampler]:
        return self.ensemble.samplers(self.block.run, self.months)

    def number(self, draw: int) -> int:
        return self.block.run * self.layout.draws + draw

    def stretches(self, draw: int) -> Iterator[NDArray]:
        """[month, site] in consecutive stretches of years. After the last, the member is in the store."""
        layout, number, stored = self.layout, self.number(draw), self._is_stored(draw)
        reads = stored and self.ensemble.years(self.block.run) == layout.years
        self.newly_drawn += not reads
        written: Chunks = {}
        for rows, in_store in self._plan:
            if in_store is None:
                yield self._drawn(draw, rows)
            elif reads:
                values = layout.sites.from_frame(self.array.read((number, in_store)))
                yield values[np.isin(layout.months[in_store], self.months)]
            else:
                values = self._drawn(draw, rows)
                if not stored:
                    maps = layout.sites.to_frame(on_time_axis(values, self.months[rows], layout.months[in_store]))
                    written |= self.array.write((number, in_store), maps)
                yield values
        if not stored:
            self.receipt[self.block.keys[self.block.draws.index(draw)]] = written

    def store_all(self) -> None:
        for draw in self.block.draws:
            if not self._is_stored(draw):
                for _ in self.stretches(draw):
                    pass

    @cached_property
    def _plan(self) -> list[tuple[slice, slice | None]]:
        """Each stretch's rows of `months`, and of the store's time axis: one chunk, or none outside its years."""
        axis, sites = self.layout.months, len(self.layout.sites)

        def rows_of(months: NDArray) -> slice:
            return slice(*np.searchsorted(self.months, [months[0], months[-1] + 1]).tolist())

        before, after = self.months[self.months < axis[0]], self.months[self.months > axis[-1]]
        return [
            *((rows_of(before[part]), None) for part in stretches_of(before, sites)),
            *((rows_of(axis[part]), part) for part in self.layout.pr.stretches),
            *((rows_of(after[part]), None) for part in stretches_of(after, sites)),
        ]

    def _drawn(self, draw: int, rows: slice) -> NDArray:
        run = self.block.run
        if rows.start == rows.stop:  # between this run's time slices
            return np.empty((0, len(self.layout.sites)), dtype=np.float32)
        values = self._sampler(draw).draw(self.ensemble.key_of(run, draw), rows)
        if not np.isfinite(values.sum()):
            raise FitError(f"Draw {draw} of {self.layout.runs[run]} is not finite. Nothing was published.")
        return scaled(values, self.months[rows], self.factors(draw))

    def _is_stored(self, draw: int) -> bool:
        """After sharing the chunks of a copy that is still whole, if there is one."""
        position = self.block.draws.index(draw)
        key = self.block.keys[position]
        for source, chunks in [] if key in self.receipt else self.block.copies[position]:
            if all(checksum(source.get(name) or b"") == crc for name, crc in chunks.items()):
                pairs = dict(zip(self.array.chunk_names(self.number(draw)), sorted(chunks), strict=True))
                for name, source_name in pairs.items():
                    self.ensemble.folder.share(name, source, source_name)
                self.receipt[key] = {name: chunks[source_name] for name, source_name in pairs.items()}
                break
        return key in self.receipt


@dataclass(frozen=True)
class BlockSeries:
    series: Array  # [draw, month, region]
    yearly: YearlyProbabilities
    correlations: Correlations  # for the variances in the parts


@dataclass(frozen=True)
class Counting(Cached[BlockSeries]):
    """Its statistics are kept beside it in parts, so that pooling reads only the sites that it needs."""

    version, kind, libraries = 3, BlockSeries, NUMERICS

    members: Input[Callable[[int], Iterator[NDArray]]]  # a draw's stretches
    temperatures: Input[Callable[[int, Iterable[NDArray]], Iterator[NDArray]]] | None  # given those, if an event asks
    bands: list[Band]
    draws: range
    months: NDArray
    written: NDArray  # the months of the store
    periods: list[Years]
    since: int
    thresholds: Input[Thresholds]
    regions: Input[Regions]
    extremes: job.Extremes
    scenario: str = field(compare=False)  # whose cache holds it
    factors: Callable[[int], NDArray | None] = field(compare=False)  # those that a draw's stretches carry

    @property
    def slot(self) -> str:
        return _part_slot(self.scenario, self.key, "series")

    def build(self, workplace: Workplace) -> BlockSeries:
        regions = self.regions.value
        counter = Counter(
            self.thresholds.value,
            regions,
            self.extremes,
            draws=len(self.draws),
            months=self.months,
            periods=self.periods,
            since=self.since,
            factors=[self.factors(draw) for draw in self.draws],
        )

        def keep(part: str, statistics: PeriodStatistics) -> None:
            workplace.results.kept.put(_part_slot(self.scenario, self.key, part), self.key, statistics)

        with BandedMembers(self.bands, regions) as members, BandedMembers(self.bands, regions) as warmth:
            for draw in self.draws:
                members.add(self.members.value(draw))
                if self.temperatures:
                    warmth.add(self.temperatures.value(draw, members.last_stretches()))
            for number, band in enumerate(self.bands):
                tas = warmth.in_band(number) if self.temperatures else None
                keep(str(number), counter.at_sites(band.sites, members.in_band(number), tas))
        in_regions, yearly = counter.in_regions(members.region_means, warmth.region_means)
        keep(REGIONS, in_regions)
        series = [on_time_axis(means, self.months, self.written) for means in members.region_means]
        return BlockSeries(np.array(series), yearly, counter.correlations())


def _part_slot(scenario: str, key: str, part: str) -> str:
    return f"cache/{scenario}/{key}/{part}"


def counted(workplace: Workplace, scenario: str, key: str, part: str) -> PeriodStatistics:
    """One part of the statistics that the `Counting` with this key left."""
    kept = workplace.results.kept
    statistics = kept.get(_part_slot(scenario, key, part), key, PeriodStatistics)
    if statistics is None:
        folder = kept.folder / _part_slot(scenario, key, "")
        folder.clear()
        raise RunError(f"{folder.url} was damaged and has been removed. Run the job again.")
    return statistics


@dataclass(frozen=True)
class Drawn:
    run: int
    key: str  # of its `Counting`
    chunks: Chunks
    yearly: YearlyProbabilities
    correlations: Correlations
    newly_drawn: int


def draw_block(
    ensemble: Ensemble, thresholds: Input[Thresholds], extremes: job.Extremes, block: Block, _prepared: object
) -> Drawn:
    """Bring a block's members into the store, drawing only those that were not written before."""
    layout, members = ensemble.layout, _Members(ensemble, block)
    counting = Counting(
        members=Input(digest(block.keys), members.stretches),
        temperatures=member_temperatures(ensemble, block.run) if extremes.needs_temperature else None,
        bands=layout.bands,
        draws=block.draws,
        months=members.months,
        written=layout.months,
        periods=ensemble.counted_periods(block.run),
        since=ensemble.since,
        thresholds=thresholds,
        regions=Input.of(layout.regions),
        extremes=extremes,
        scenario=ensemble.scenario,
        factors=members.factors,
    )
    counts = ensure(counting, ensemble.workplace)
    members.store_all()
    numbers = slice(members.number(block.draws.start), members.number(block.draws.stop))
    chunks = layout.region_pr.open(ensemble.folder).write(numbers, counts.series)
    chunks |= {name: crc for written in members.receipt.values() for name, crc in written.items()}
    ensemble.folder.write_json(f"{RECEIPTS}/{block.run}-{block.draws.start}.json", members.receipt)
    return Drawn(block.run, counting.key, chunks, counts.yearly, counts.correlations, members.newly_drawn)
