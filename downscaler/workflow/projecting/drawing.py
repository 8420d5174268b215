"""Drawing blocks of members into the store, and tallying their extremes on the way."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import on_time_axis
from downscaler.core.errors import FitError
from downscaler.model.members import Sampler
from downscaler.products.extremes.blocks import YearlyProbabilities
from downscaler.products.extremes.counting import Counter
from downscaler.products.extremes.pooling import site_slices
from downscaler.stores.cache import recall, remember
from downscaler.stores.folder import Folder
from downscaler.stores.publishing import RECEIPTS, checksum
from downscaler.workflow.projecting.preparing import sampler_of
from downscaler.workflow.projecting.projection import Chunks, Projection
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.session import Session

Copies = list[tuple[Folder, Chunks]]  # where a member was written before


@dataclass(frozen=True)
class Block:
    run: int
    draws: range
    copies: dict[int, Copies]  # by draw


@dataclass(frozen=True)
class BlockSeries:
    series: Array  # [draw, month, region]
    yearly: YearlyProbabilities


@dataclass(frozen=True)
class Drawn:
    chunks: Chunks
    yearly: YearlyProbabilities
    newly_drawn: int


class _Members:
    def __init__(self, projection: Projection, block: Block) -> None:
        self.projection, self.block, self.layout = projection, block, projection.layout
        self.months = projection.model.months_of(projection.years(block.run))
        self.receipt: dict[str, Chunks] = {}
        self.newly_drawn = 0

    @cached_property
    def _sampler(self) -> Sampler:
        return sampler_of(self.projection, self.block.run)

    def provide(self, draw: int, *, needed: bool) -> NDArray:
        """See that the member is in the store. Its values [month, site] are returned if `needed`."""
        projection, layout, run = self.projection, self.layout, self.block.run
        member, key = run * layout.draws + draw, projection.member_key(run, draw)
        contents = self._reuse(draw, member, key)
        if contents and not needed:
            return np.empty(0)
        if contents and projection.years(run) == layout.years:
            return layout.sites.from_frame(layout.pr.decode(contents))[np.isin(layout.months, self.months)]
        values = self._sampler.draw((*projection.random_key(run), draw))
        if not np.isfinite(values.sum()):
            raise FitError(f"Draw {draw} of {layout.runs[run]} is not finite. Nothing was published.")
        self.newly_drawn += 1
        if not contents:
            maps = layout.sites.to_frame(on_time_axis(values, self.months, layout.months))
            self.receipt[key] = layout.pr.write(projection.folder, member, maps)
        return values

    def _reuse(self, draw: int, member: int, key: str) -> list[bytes]:
        for source, chunks in self.block.copies.get(draw, []):
            contents = [source.get(name) or b"" for name in chunks]
            if list(map(checksum, contents)) == list(chunks.values()):
                names = self.layout.pr.chunk_names(member)
                for name, source_name, content in zip(names, chunks, contents, strict=True):
                    self.projection.folder.share(name, source, source_name, content)
                self.receipt[key] = dict(zip(names, chunks.values(), strict=True))
                return contents
        return []


def _draw(projection: Projection, block: Block) -> Drawn:
    """Bring a block's members into the store, drawing only those that were not written before."""
    layout, key, job = projection.layout, projection.tally_key(block.run, block.draws), projection.reader.job
    counted = recall(projection.work, f"{key}/series", BlockSeries)
    members = _Members(projection, block)
    counter = Counter(projection.thresholds, layout.regions, job.extremes, members.months)
    series = []
    for draw in block.draws:
        values = members.provide(draw, needed=counted is None)
        if counted is None:
            series.append(on_time_axis(counter.add(values, draw), members.months, layout.months))
    if counted is None:
        statistics = counter.statistics(projection.periods(block.run))
        for number, sites in enumerate(site_slices(len(layout.sites))):
            remember(projection.work, f"{key}/{number}", statistics.sites.select(sites))
        remember(projection.work, f"{key}/regions", statistics.regions)
        counted = BlockSeries(np.array(series), statistics.yearly)
        remember(projection.work, f"{key}/series", counted)  # last, so that it vouches for the others
    chunks = {name: crc for written_chunks in members.receipt.values() for name, crc in written_chunks.items()}
    for draw, values in zip(block.draws, counted.series, strict=True):
        chunks |= layout.region_pr.write(projection.folder, block.run * layout.draws + draw, values)
    projection.folder.write_json(f"{RECEIPTS}/{block.run}-{block.draws.start}.json", members.receipt)
    return Drawn(chunks, counted.yearly, members.newly_drawn)


def draw_members(session: Session, projection: Projection) -> tuple[list[Block], list[Drawn]]:
    copies: dict[str, Copies] = defaultdict(list)
    for version in reversed(session.results.versions(gcms_of(session.job).scenario)):
        for name in (version / RECEIPTS).names():
            for key, chunks in (version.read_json(f"{RECEIPTS}/{name}") or {}).items():
                copies[key].append((version, chunks))
    blocks = [
        Block(run, draws, {draw: copies[projection.member_key(run, draw)] for draw in draws})
        for draws in projection.draw_ranges()
        for run in range(len(projection.runs))
    ]
    names = [f"draw {projection.runs[block.run].source_id}" for block in blocks]
    with session.progress.stage("Drawing members", projection.layout.count) as advance:
        return blocks, session.workers.gather(
            partial(_draw, projection), blocks, names, on_done=lambda b: advance(len(b.draws))
        )
