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
from downscaler.products.extremes.tally import Counter
from downscaler.products.extremes.years import YearTable
from downscaler.stores.cache import recall, remember
from downscaler.stores.folder import Folder
from downscaler.stores.publishing import RECEIPTS, checksum
from downscaler.workflow.projecting.preparing import sampler_of
from downscaler.workflow.projecting.projection import Chunks, Projection
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.session import Session

_DRAWS_FOR_TAILS = 8  # per run; more add little, since they share its weather

Copies = list[tuple[Folder, Chunks]]  # where a member was written before


@dataclass(frozen=True)
class Block:
    run: int
    draws: range
    copies: dict[int, Copies]  # by draw


@dataclass(frozen=True)
class BlockSeries:
    series: Array  # [draw, month, region]
    yearly: dict[str, Array]  # [year, region]


@dataclass(frozen=True)
class Drawn:
    chunks: Chunks
    yearly: dict[str, NDArray]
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
    counter = Counter(projection.thresholds, layout.regions, job.extremes, projection.model.calendar_months)
    members = _Members(projection, block)
    series = []
    for draw in block.draws:
        values = members.provide(draw, needed=counted is None)
        if counted is None:
            table = YearTable.of(values, members.months, layout.regions)
            counter.add(table, for_tails=draw < _DRAWS_FOR_TAILS)
            series.append(on_time_axis(layout.regions.mean(values), members.months, layout.months))
    if counted is None:
        tally = counter.tally(projection.periods(block.run))
        for number, places in enumerate(projection.place_slices):
            remember(projection.work, f"{key}/{number}", tally.of_places(places))
        written = slice(layout.years[0] - counter.first_year, layout.years[1] - counter.first_year + 1)
        counted = BlockSeries(np.array(series), {n: p[written] for n, p in counter.yearly_probabilities().items()})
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
