"""All that training sees: the target, and its predictors from the reanalysis or, under `mos`, from GCMs."""

import numpy as np

from downscaler.core.errors import Problems
from downscaler.grids.coarse import CoarseGrid, coarse_grid_over
from downscaler.grids.correction import in_words
from downscaler.inputs.quality.summary import distinct
from downscaler.inputs.target import Record
from downscaler.job import Job
from downscaler.model.observations import Observed, TargetData
from downscaler.workflow.reading.mos import MosReading
from downscaler.workflow.reading.reanalysis import ReanalysisReading
from downscaler.workflow.reading.summaries import say_remarks
from downscaler.workflow.reading.target import TargetReading, files_of
from downscaler.workflow.reading.weather import ObservedWeather, WeatherReading
from downscaler.workflow.stages.base import ensure
from downscaler.workflow.workplace import Workplace


def read_observed(job: Job, workplace: Workplace, target: TargetData | None = None) -> Observed:
    target = target or read_target_data(job, workplace)
    record, grid = fitted_record(job, target), coarse_grid_over(target.record.sites, job)
    stage = (
        MosReading.of(job, grid, record)
        if job.mos
        else ReanalysisReading.of(job, job.changing_predictors, grid, record)
    )
    problems, weather = Problems(), ObservedWeather()
    with problems.collect():
        data = ensure(stage, workplace)
    if job.temperature_is_target:
        with problems.collect():
            weather = ensure(WeatherReading.of(job, record), workplace)
    problems.raise_any()
    predictors = tuple(predictor.anywhere for predictor in job.changing_predictors)
    of_gauges = target.gauges.pairs.summary if target.gauges else None
    summaries = distinct([target.record.summary, of_gauges, *weather.summaries, *data.summaries])
    if workplace.writes:
        say_remarks(summaries, workplace)
    return Observed(target, predictors, data, grid, weather.temperature, weather.days, summaries)


def read_target_data(job: Job, workplace: Workplace) -> TargetData:
    """If the target cannot be read, the error also names the faults of the predictors that have a box without it."""
    problems = Problems()
    with problems.collect():
        target = ensure(TargetReading.of(job), workplace)
        if target.correction and target.basin_totals:
            workplace.progress.say(
                in_words(target.basin_totals, target.correction.fit), basin_total=target.basin_totals
            )
        return target
    for predictor in () if job.mos else job.changing_predictors:
        with problems.collect():
            files_of([*job.reanalysis.paths, predictor.path])
            if box := predictor.extent or job.region.extent:
                grid = CoarseGrid(box, job.reanalysis.resolution)
                ensure(ReanalysisReading.of(job, (predictor,), grid, None), workplace.looking())
    raise problems.error()


def training_years(job: Job) -> np.ndarray:
    return np.arange(job.periods.train[0], job.periods.train[1] + 1)


def fitted_record(job: Job, target: TargetData) -> Record:
    """The target as the published model sees it."""
    return target.corrected(training_years(job))[0]
