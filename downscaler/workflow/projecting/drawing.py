"""Drawing blocks of members into the store, and counting their extremes on the way."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import Years, months_of, on_time_axis
from downscaler.core.errors import FitError, RunError
from downscaler.core.regions import Regions
from downscaler.model.members import Sampler
from downscaler.products.extremes.blocks import PeriodStatistics, YearlyProbabilities
from downscaler.products.extremes.counting import MOST_DRAWS, Counter
from downscaler.products.extremes.pooling import site_slices
from downscaler.products.extremes.thresholds import Thresholds
from downscaler.stores.folder import Folder
from downscaler.stores.member_array import Chunks
from downscaler.stores.versions import checksum
from downscaler.workflow.projecting.preparing import Ensemble
from downscaler.workflow.stages.base import NUMERICS, Cached, ensure
from downscaler.workflow.stages.keys import Input, digest
from downscaler.workflow.workplace import Workplace

DRAWING_VERSION = 1  # raised when a prepared run gives other members
RECEIPTS = "receipts"  # in a version's folder: each written member's key, with its chunks
REGIONS = "regions"  # the part of a block's statistics that is no slice of the sites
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
        of_run = digest([DRAWING_VERSION, preparation.key, ensemble.years(run), layout.years, layout.pr.chunk_months])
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
        self.months = ensemble.model.months_of(ensemble.years(block.run))
        self.array = self.layout.pr.open(ensemble.folder)
        self.receipt: dict[str, Chunks] = {}
        self.newly_drawn = 0

    @cached_property
    def _sampler(self) -> Sampler:
        return self.ensemble.sampler(self.block.run)

    def number(self, draw: int) -> int:
        return self.block.run * self.layout.draws + draw

    def values(self, draw: int) -> NDArray:
        """[month, site]. The member is then in the store."""
        layout, stored = self.layout, self._is_stored(draw)
        if stored and self.ensemble.years(self.block.run) == layout.years:
            return layout.sites.from_frame(self.array.read(self.number(draw)))[np.isin(layout.months, self.months)]
        values = self._sampler.draw((*self.ensemble.preparations[self.block.run].random_key, draw))
        if not np.isfinite(values.sum()):
            raise FitError(f"Draw {draw} of {layout.runs[self.block.run]} is not finite. Nothing was published.")
        self.newly_drawn += 1
        if not stored:
            maps = layout.sites.to_frame(on_time_axis(values, self.months, layout.months))
            self.receipt[self.block.keys[self.block.draws.index(draw)]] = self.array.write(self.number(draw), maps)
        return values

    def store_all(self) -> None:
        for draw in self.block.draws:
            if not self._is_stored(draw):
                self.values(draw)

    def _is_stored(self, draw: int) -> bool:
        """After sharing the chunks of a copy that is still whole, if there is one."""
        position = self.block.draws.index(draw)
        key = self.block.keys[position]
        for source, chunks in [] if key in self.receipt else self.block.copies[position]:
            contents = [source.get(name) or b"" for name in chunks]
            if list(map(checksum, contents)) == list(chunks.values()):
                names = self.array.chunk_names(self.number(draw))
                for name, source_name, content in zip(names, chunks, contents, strict=True):
                    self.ensemble.folder.share(name, source, source_name, content)
                self.receipt[key] = dict(zip(names, chunks.values(), strict=True))
                break
        return key in self.receipt


@dataclass(frozen=True)
class BlockSeries:
    series: Array  # [draw, month, region]
    yearly: YearlyProbabilities


@dataclass(frozen=True)
class Counting(Cached[BlockSeries]):
    """Its statistics are kept beside it in parts, so that pooling reads only the sites that it needs."""

    version, kind, libraries = 1, BlockSeries, NUMERICS

    members: Input[Callable[[int], NDArray]]  # by draw
    draws: range
    months: NDArray
    written: Years
    periods: list[Years]
    thresholds: Input[Thresholds]
    regions: Input[Regions]
    extremes: job.Extremes
    scenario: str = field(compare=False)  # whose cache holds it

    @property
    def slot(self) -> str:
        return _part_slot(self.scenario, self.key, "series")

    def build(self, workplace: Workplace) -> BlockSeries:
        regions, axis = self.regions.value, months_of(self.written)
        counter = Counter(self.thresholds.value, regions, self.extremes, self.months)
        series = [on_time_axis(counter.add(self.members.value(draw), draw), self.months, axis) for draw in self.draws]
        statistics = counter.statistics(self.periods)
        parts = {str(n): statistics.sites.select(sites) for n, sites in enumerate(site_slices(regions.area.shape[1]))}
        for part, value in (parts | {REGIONS: statistics.regions}).items():
            workplace.results.kept.put(_part_slot(self.scenario, self.key, part), self.key, value)
        return BlockSeries(np.array(series), statistics.yearly)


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
    newly_drawn: int


def draw_block(
    ensemble: Ensemble, thresholds: Input[Thresholds], extremes: job.Extremes, block: Block, _prepared: object
) -> Drawn:
    """Bring a block's members into the store, drawing only those that were not written before."""
    layout, members = ensemble.layout, _Members(ensemble, block)
    counting = Counting(
        members=Input(digest(block.keys), members.values),
        draws=block.draws,
        months=members.months,
        written=layout.years,
        periods=ensemble.periods(block.run),
        thresholds=thresholds,
        regions=Input.of(layout.regions),
        extremes=extremes,
        scenario=ensemble.scenario,
    )
    counts = ensure(counting, ensemble.workplace)
    members.store_all()
    numbers = slice(members.number(block.draws.start), members.number(block.draws.stop))
    chunks = layout.region_pr.open(ensemble.folder).write(numbers, counts.series)
    chunks |= {name: crc for written in members.receipt.values() for name, crc in written.items()}
    ensemble.folder.write_json(f"{RECEIPTS}/{block.run}-{block.draws.start}.json", members.receipt)
    return Drawn(block.run, counting.key, chunks, counts.yearly, members.newly_drawn)
