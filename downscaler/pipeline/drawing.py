"""The workers' part of a projection: prepare each run, draw blocks of members, pool their tallies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from downscaler.analysis.change import Adjustment, fit_adjustment
from downscaler.analysis.members import Sampler
from downscaler.analysis.model import Model
from downscaler.analysis.pooling import pool
from downscaler.analysis.tally import MOST_DRAWS, Counter, Tally
from downscaler.analysis.temperature import run_temperature
from downscaler.analysis.thresholds import Thresholds
from downscaler.analysis.years import YearTable
from downscaler.errors import FitError
from downscaler.inputs.runs import Run
from downscaler.months import Years, within
from downscaler.outputs.folder import Folder
from downscaler.outputs.member_array import on_time_axis
from downscaler.outputs.results import RECEIPTS, checksum
from downscaler.outputs.scenario_stores import Layout
from downscaler.pipeline.fingerprints import fingerprint
from downscaler.pipeline.gcm_runs import RunReader, drawn_years
from downscaler.predictors.features import Features
from downscaler.randomness import stream
from downscaler.storage import Array, cached, recall, remember

_DRAWS_FOR_TAILS = 8  # per run; more add little, since they share its weather
_MOST_PLACES = 1024  # pooled in one task

Chunks = dict[str, int]  # checksums by name
Copies = list[tuple[Folder, Chunks]]  # where a member was written before


@dataclass(frozen=True)
class Prepared:
    features: Features
    adjustment: Adjustment
    own_pr: Array  # [month, cell], the run's own


@dataclass(frozen=True)
class RunSeries:
    months: NDArray  # all those that are drawn
    own_pr: NDArray  # over the basin
    extrapolated: NDArray
    tas: NDArray | None  # [month, region], on the ensemble's time axis
    chunks: Chunks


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


@dataclass(frozen=True)
class Projection:
    model: Model
    layout: Layout
    reader: RunReader
    runs: tuple[Run, ...]
    run_keys: tuple[str, ...]
    thresholds: Thresholds
    thresholds_key: str
    normal_temperature: NDArray | None  # [12, site]
    folder: Folder
    work: Folder  # this scenario's cache

    def periods(self, run: int) -> list[Years]:
        return [self.layout.runs[run].reference, *self.reader.job.horizons]

    def years(self, run: int) -> Years:
        return drawn_years(self.reader.job, self.layout.runs[run].reference)

    def member_key(self, run: int, draw: int) -> str:
        return fingerprint(self.run_keys[run], draw, self.years(run), self.layout.years)

    def tally_key(self, run: int, draws: range) -> str:
        extremes = self.reader.job.extremes
        return fingerprint(self.member_key(run, 0), draws, self.periods(run), extremes, self.thresholds_key)

    def draw_ranges(self) -> list[range]:
        return [
            range(first, min(first + MOST_DRAWS, self.layout.draws))
            for first in range(0, self.layout.draws, MOST_DRAWS)
        ]

    @cached_property
    def place_slices(self) -> list[slice]:
        places = len(self.layout.sites) + len(self.layout.regions)
        size = -(-places // max(2, -(-places // _MOST_PLACES)))
        return [slice(first, first + size) for first in range(0, places, size)]

    def prepare(self, run: int) -> RunSeries:
        prepared, layout, reference = (self._prepared(run), self.layout, self.layout.runs[run].reference)
        features = prepared.features
        over_basin = prepared.own_pr @ np.bincount(self.model.cells[1], layout.regions.weights[:, 0])
        drawn = within(features.months, self.years(run))
        series = [
            part[drawn] for part in (features.months, over_basin, features.beyond(self.model.setting.features.limits))
        ]
        if self.normal_temperature is None:
            return RunSeries(series[0], series[1], series[2], None, {})
        coarse = self.reader.temperature(self.runs[run], reference)
        tas = run_temperature(self.model, self.normal_temperature, coarse, reference, layout.months)
        chunks = layout.tas.write(self.folder, run, layout.sites.to_frame(tas))
        return RunSeries(series[0], series[1], series[2], tas @ layout.regions.weights, chunks)

    def _prepared(self, run: int) -> Prepared:
        def prepare() -> Prepared:
            model, fields = self.model, self.reader.read(self.runs[run])
            rng = stream(*self.random_key(run), "unresolved")
            features = model.setting.features.of_gcm(fields.predictors, fields.reference, rng)
            held = np.isin(features.months % 12, model.setting.calendar_months)
            features, own_pr = features.during(held), fields.pr.values[held][:, model.cells[0]]
            adjustment = fit_adjustment(model, features, own_pr, fields.reference)
            return Prepared(features, adjustment, own_pr)

        return cached(self.work, f"{self.run_keys[run]}/prepared", Prepared, prepare)

    def random_key(self, run: int) -> tuple[int, str, str]:
        return self.reader.job.ensemble.seed, self.runs[run].source_id, self.runs[run].variant_label

    def sampler(self, run: int) -> Sampler:
        prepared = self._prepared(run)
        features = prepared.features
        wanted = within(features.months, self.years(run))
        return prepared.adjustment.sampler(self.model, features.during(wanted))

    def draw(self, block: Block) -> Drawn:
        """Bring a block's members into the store, drawing only those that were not written before."""
        layout, key, job = self.layout, self.tally_key(block.run, block.draws), self.reader.job
        counted = recall(self.work, f"{key}/series", BlockSeries)
        counter = Counter(self.thresholds, layout.regions, job.extremes, self.model.setting.calendar_months)
        members = _Members(self, block)
        series = []
        for draw in block.draws:
            values = members.provide(draw, needed=counted is None)
            if counted is None:
                table = YearTable.of(values, members.months, layout.regions)
                counter.add(table, for_tails=draw < _DRAWS_FOR_TAILS)
                series.append(on_time_axis(values @ layout.regions.weights, members.months, layout.months))
        if counted is None:
            tally = counter.tally(self.periods(block.run))
            for number, places in enumerate(self.place_slices):
                remember(self.work, f"{key}/{number}", tally.of_places(places))
            written = slice(layout.years[0] - counter.first_year, layout.years[1] - counter.first_year + 1)
            counted = BlockSeries(np.array(series), {n: p[written] for n, p in counter.yearly_probabilities().items()})
            remember(self.work, f"{key}/series", counted)  # last, so that it vouches for the others
        chunks = {name: crc for written_chunks in members.receipt.values() for name, crc in written_chunks.items()}
        for draw, values in zip(block.draws, counted.series, strict=True):
            chunks |= layout.region_pr.write(self.folder, block.run * layout.draws + draw, values)
        self.folder.write_json(f"{RECEIPTS}/{block.run}-{block.draws.start}.json", members.receipt)
        return Drawn(chunks, counted.yearly, members.newly_drawn)

    def pool(self, years: NDArray, number: int) -> xr.Dataset:
        def tallies(run: int) -> list[Tally]:
            keys = [self.tally_key(run, draws) for draws in self.draw_ranges()]
            found = [recall(self.work, f"{key}/{number}", Tally) for key in keys]
            for key, tally in zip(keys, found, strict=True):
                if tally is None:
                    (self.work / key).clear()
                    raise FitError(f"{self.work.url}/{key} was damaged and has been removed. Run the job again.")
            return [tally for tally in found if tally]

        weights = self.layout.model_weights
        models = ((name, [tallies(n) for n, run in enumerate(self.runs) if run.source_id == name]) for name in weights)
        return pool(models, np.array(list(weights.values())), years)


class _Members:
    def __init__(self, projection: Projection, block: Block) -> None:
        self.projection, self.block, self.layout = projection, block, projection.layout
        self.months = projection.model.months_of(projection.years(block.run))
        self.receipt: dict[str, Chunks] = {}
        self.newly_drawn = 0

    @cached_property
    def _sampler(self) -> Sampler:
        return self.projection.sampler(self.block.run)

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
