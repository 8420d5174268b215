"""Preparing each run: its features, its tie to the present day and its temperature."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month, within
from downscaler.core.randomness import stream
from downscaler.model.change import Adjustment, fit_adjustment
from downscaler.model.members import Sampler
from downscaler.model.predictors.features import Features
from downscaler.model.temperature import run_temperature
from downscaler.products.extremes.weights import model_weights
from downscaler.stats.groups import area_mean
from downscaler.stores.cache import cached
from downscaler.workflow.projecting.projection import Chunks, Projection
from downscaler.workflow.reading.candidates import gcms_of
from downscaler.workflow.session import Session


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


def _prepare(projection: Projection, run: int) -> RunSeries:
    prepared, layout, reference = _prepared(projection, run), projection.layout, projection.layout.runs[run].reference
    features = prepared.features
    over_basin = prepared.own_pr @ np.bincount(projection.model.cells[1], layout.regions.basin)
    drawn = within(features.months, projection.years(run))
    extrapolated = features.beyond(projection.model.features.limits)
    series = RunSeries(features.months[drawn], over_basin[drawn], extrapolated[drawn], None, {})
    if projection.normal_temperature is None:
        return series
    coarse = projection.reader.temperature(projection.runs[run], reference)
    tas = run_temperature(projection.model, projection.normal_temperature, coarse, reference, layout.months)
    chunks = layout.tas.write(projection.folder, run, layout.sites.to_frame(tas))
    return replace(series, tas=layout.regions.mean(tas), chunks=chunks)


def _prepared(projection: Projection, run: int) -> Prepared:
    def prepare() -> Prepared:
        model, fields = projection.model, projection.reader.read(projection.runs[run])
        rng = stream(*projection.random_key(run), "unresolved")
        features = model.features.of_gcm(fields.predictors, fields.reference, rng)
        held = np.isin(calendar_month(features.months), model.calendar_months)
        features, own_pr = features.during(held), fields.pr.values[held][:, model.cells[0]]
        adjustment = fit_adjustment(model, features, own_pr, fields.reference)
        return Prepared(features, adjustment, own_pr)

    return cached(projection.work, f"{projection.run_keys[run]}/prepared", Prepared, prepare)


def sampler_of(projection: Projection, run: int) -> Sampler:
    prepared = _prepared(projection, run)
    features = prepared.features
    wanted = within(features.months, projection.years(run))
    return prepared.adjustment.sampler(projection.model, features.during(wanted))


def prepare_runs(session: Session, projection: Projection) -> tuple[Projection, list[RunSeries]]:
    """The projection comes back with its models' weights."""
    runs, record = projection.layout.runs, session.observations.target
    with session.progress.stage("Preparing runs", len(runs)) as advance:
        names = [f"prepare {run.source_id}" for run in runs]
        series = session.workers.gather(
            partial(_prepare, projection), range(len(runs)), names, on_done=lambda _: advance(1)
        )
    present = record.during(within(record.months, session.job.periods.present))
    weights = model_weights(
        gcms_of(session.job).weights,
        [run.source_id for run in runs],
        [s.own_pr[within(s.months, run.reference)] for run, s in zip(runs, series, strict=True)],
        area_mean(present.values, projection.layout.regions.basin),
        present.months,
    )
    return replace(projection, layout=replace(projection.layout, model_weights=weights)), series
