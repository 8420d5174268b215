"""A scenario's temperature: each run's where its draws share it, and otherwise each member's own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler.core.calendars import on_time_axis
from downscaler.core.tasks import Tasks
from downscaler.grids.factor_uncertainty import scaled
from downscaler.model.members import RunMembers
from downscaler.model.temperature.members import RunTemperature, TemperatureSampler, run_temperature
from downscaler.stores.chunked import Chunks
from downscaler.workflow.projecting.preparing import Ensemble, Preparation
from downscaler.workflow.stages.base import NUMERICS, Cached, ensure
from downscaler.workflow.stages.keys import Input
from downscaler.workflow.workplace import Workplace


@dataclass(frozen=True)
class TemperaturePreparation(Cached[RunTemperature]):
    version, kind, libraries = 1, RunTemperature, NUMERICS

    preparation: Preparation
    temperature: str | None  # the digest of the run's

    @property
    def slot(self) -> str:
        return f"{self.preparation.slot} temperature"

    def build(self, workplace: Workplace) -> RunTemperature:
        prepared, model = ensure(self.preparation, workplace), self.preparation.model.value
        reader = self.preparation.run.value
        fields = reader.read(workplace)
        tas, extent = (
            reader.temperature(fields.reference, workplace),
            reader.temperature_range(fields.reference, workplace),
        )
        months = reduce(np.intersect1d, (field.months for field in (fields.pr, tas, extent) if field))
        sampler = RunMembers(model, prepared.weather, prepared.adjustment, model.recorded(months))
        return RunTemperature.fit(model, fields.pr, tas, extent, fields.reference, sampler)


def temperature_tasks(
    tasks: Tasks,
    ensemble: Ensemble,
    normal: NDArray | None,
    arrays: Delayed,
    prepared: list[Delayed],
    drawn: list[tuple[int, range, Delayed]],  # each block's run, draws and task
) -> tuple[list[Delayed | None], list[Delayed]]:
    """Each run's `RunTemperature` if its members draw their own, and the writes: by block if so, or else by run."""
    tasks, shared, runs = tasks.named("temperature"), tasks.shared(ensemble), range(len(prepared))
    if normal is None:
        return [None for _ in runs], []
    if ensemble.layout.shares_temperature:
        return [None for _ in runs], [
            tasks(_write_run, shared, tasks.shared(normal), run, arrays, kind="write") for run in runs
        ]
    of_runs = [tasks(_prepare, shared, run, prepared[run], kind="write") for run in runs]
    writes = [
        tasks(_write_members, shared, of_runs[run], run, draws, after, kind="write") for run, draws, after in drawn
    ]
    return [*of_runs], writes


def _prepare(ensemble: Ensemble, run: int, _prepared: object) -> RunTemperature:
    return ensure(
        TemperaturePreparation(ensemble.preparations[run], ensemble.temperature_digests[run]), ensemble.workplace
    )


def temperature_sampler(ensemble: Ensemble, of_run: RunTemperature, run: int, draw: int) -> TemperatureSampler:
    if ensemble.has_new_weather(draw):
        of_run = of_run.with_new_weather(
            ensemble.layout.runs[run].reference, ensemble.preparations[run].random_key, draw
        )
    return TemperatureSampler(ensemble.model, of_run.months, of_run)


def member_temperatures(ensemble: Ensemble, run: int) -> Input[Callable[[int, Iterable[NDArray]], Iterator[NDArray]]]:
    """From a draw and the stretches of its precipitation, in all the months that are drawn, to those of its `tas`."""
    preparation = TemperaturePreparation(ensemble.preparations[run], ensemble.temperature_digests[run])

    def stretches(draw: int, of_pr: Iterable[NDArray]) -> Iterator[NDArray]:
        sampler = temperature_sampler(ensemble, ensure(preparation, ensemble.workplace), run, draw)
        months = ensemble.months(run)
        for pr in of_pr:
            own, months = np.split(months, [len(pr)])
            weather = scaled(pr, own, ensemble.factors(run, draw), power=-1)
            yield sampler.draw(ensemble.key_of(run, draw), own, weather)[0] if len(pr) else pr

    return Input(preparation.key, stretches)


def _write_run(ensemble: Ensemble, normal: NDArray, run: int, _arrays: None) -> Chunks:
    layout, reference = ensemble.layout, ensemble.layout.runs[run].reference
    coarse = ensemble.preparations[run].run.value.temperature(reference, ensemble.workplace)
    stretches = (layout.months[rows] for rows in layout.pr.stretches)
    return _write(ensemble, run, ([run_temperature(ensemble.model, normal, coarse, reference, m)] for m in stretches))


def _write_members(ensemble: Ensemble, of_run: RunTemperature, run: int, draws: range, _drawn: object) -> Chunks:
    """Given the members' precipitation, which is in the store."""
    layout, pr = ensemble.layout, ensemble.layout.pr.open(ensemble.folder)

    def drawn(sampler: TemperatureSampler, draw: int, rows: slice) -> list[NDArray]:
        axis = layout.months[rows]
        has = np.isin(axis, ensemble.months(run))
        values = layout.sites.from_frame(pr.read((run * layout.draws + draw, rows)))[has]
        values = scaled(values, axis[has], ensemble.factors(run, draw), power=-1)  # they do not make it colder
        parts = sampler.draw(ensemble.key_of(run, draw), axis[has], values) if has.any() else (values, values)
        return [on_time_axis(part, axis[has], axis) for part in parts if part is not None]

    chunks: Chunks = {}
    for draw in draws:
        stretches = map(partial(drawn, temperature_sampler(ensemble, of_run, run, draw), draw), layout.pr.stretches)
        chunks |= _write(ensemble, run * layout.draws + draw, stretches)
    return chunks


def _write(ensemble: Ensemble, position: int, stretches: Iterable[list[NDArray]]) -> Chunks:
    """Each stretch has [month, site] values of the layout's temperatures."""
    layout, folder, means = ensemble.layout, ensemble.folder, []
    arrays = [layout.temperature_array(name).open(folder) for name in layout.temperatures]
    chunks: Chunks = {}
    for rows, parts in zip(layout.pr.stretches, stretches, strict=True):
        for array, values in zip(arrays, parts, strict=False):
            chunks |= array.write((position, rows), layout.sites.to_frame(values))
        means.append(layout.regions.mean(parts[0]))
    return chunks | layout.region_tas.open(folder).write(position, np.concatenate(means))
