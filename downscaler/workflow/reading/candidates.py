"""The runs that the catalog offers a job, before any is read."""

from dataclasses import dataclass

from downscaler import job
from downscaler.core.errors import InputError
from downscaler.core.variables import DERIVED_FROM, PRECIPITATION, TASMAX, TASMIN, TEMPERATURE
from downscaler.inputs.catalog.opening import open_catalog
from downscaler.inputs.catalog.runs import Run, Selection, holds, require_runs, select_runs
from downscaler.inputs.indices import is_index_file
from downscaler.model.predictors.sources import INDEX_SOURCES
from downscaler.workflow.stages.keys import signatures


@dataclass(frozen=True)
class Candidates:
    gcms: job.Gcms
    selection: Selection
    signatures: dict[str, str]  # by file

    @property
    def have_temperature(self) -> bool:
        return all(map(_has_temperature, self.selection.runs))

    def storm_change(self, daily: job.Daily) -> str:
        """`daily.change`, with its default settled. Raises `InputError` if the runs lack what it needs."""
        lacking = [str(run) for run in self.selection.runs if not run.days]
        change = daily.change or ("warming" if lacking else "gcm")
        if change == "gcm" and lacking:
            raise InputError(
                f"{self.gcms.catalog}: `daily.change: gcm` needs pr of the table `day`, which {lacking[0]} lacks. "
                "Add it, or choose `warming`."
            )
        if change == "warming" and not self.have_temperature:
            raise InputError(
                f"{self.gcms.catalog}: storms change with each run's daily pr or with its tas, and the runs have "
                "neither. Add one of them, or set `daily.change: none` to keep today's storms."
            )
        return change


def _has_temperature(run: Run) -> bool:
    return all(holds(files, TEMPERATURE) for files in run.files.values())


def gcms_of(job_: job.Job) -> job.Gcms:
    if job_.gcms is None:
        raise InputError("The job has no `gcms:` section. Add one with `catalog:` and `scenario:`.")
    for predictor in job_.predictors:
        if predictor.index == "nao" and predictor.path and is_index_file(predictor.path):
            raise InputError(
                f"{predictor.path}: NOAA defines its NAO otherwise than it can be computed from a "
                "GCM, so it serves hindcasts only. Remove `path:` to compute it from psl."
            )
    return job_.gcms


def needed_variables(job_: job.Job) -> list[str]:
    names = (INDEX_SOURCES[p.index][0] if p.index else p.variable for p in job_.predictors)
    return list(dict.fromkeys([PRECIPITATION, *filter(None, names)]))


def search(job_: job.Job, *, strict: bool = True) -> Selection:
    """Each run keeps only the files that the job reads."""
    gcms, needed = gcms_of(job_), needed_variables(job_)
    catalog = open_catalog(gcms.catalog)
    is_target = job_.temperature or (job_.temperature_is_target and job_.ensemble.temperature)
    optional = [TEMPERATURE] if job_.ensemble.temperature or is_target or job_.daily else []
    if job_.periods.warming_levels and not gcms.global_temperature:
        optional = [TEMPERATURE]
    if is_target:
        optional += [TASMAX, TASMIN]
    selection = select_runs(catalog, gcms, needed, optional)
    # One model's lack must not take temperature from all.
    if job_.temperature or (job_.daily and any(map(_has_temperature, selection.runs))):
        selection = select_runs(catalog, gcms, list(dict.fromkeys([*needed, TEMPERATURE])), optional)
    if strict:
        require_runs(selection, catalog, gcms)
    change = job_.daily.change if job_.daily else "none"
    reads_days = change == "gcm" or (change is None and all(run.days for run in selection.runs))
    for run in selection.runs:
        if not reads_days:
            run.days.clear()
        for files in run.files.values():
            for derived in DERIVED_FROM.keys() & files.keys():
                for part in set(DERIVED_FROM[derived]) - set(needed):
                    files.pop(part, None)
    return selection


def find_candidates(job_: job.Job) -> Candidates:
    selection = search(job_)
    return Candidates(gcms_of(job_), selection, signatures(path for run in selection.runs for path in run.paths))
