"""`model/`: a fit on every year of `train` and `test`."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years
from downscaler.core.tasks import Tasks
from downscaler.inputs.credits import Credits, is_generated
from downscaler.model.observations import Observations, Observed
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.model.trained import Model
from downscaler.stores.folder import Folder
from downscaler.stores.model_files import save_model
from downscaler.workflow.reading.summaries import write_summaries
from downscaler.workflow.stages.base import NUMERICS, Built, Published
from downscaler.workflow.stages.keys import Input, digest, licences
from downscaler.workflow.workplace import Workplace

MODEL = "model"


@dataclass(frozen=True)
class Fit:
    """How a model is fitted, as each stage that fits one declares it."""

    method: job.Method
    change: str
    version: tuple[int, int]  # of what all methods share, and of this one

    @classmethod
    def of(cls, job_: job.Job, method: job.Method | None = None) -> "Fit":
        method = method or job_.method
        return cls(method, job_.change, (Training.version, job.METHODS[method.name].version))

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*NUMERICS, *job.METHODS[self.method.name].libraries)

    def model(
        self,
        observations: Observations,
        years: NDArray,
        reference: Years,
        tasks: Tasks,
        *,
        hindcasts: bool = True,
        temperature: SiteTemperature | None = None,
    ) -> Delayed:
        return Model.fit(
            observations,
            years,
            reference=reference,
            method=self.method,
            change=self.change,
            tasks=tasks,
            hindcasts=hindcasts,
            temperature=temperature,
        )


@dataclass(frozen=True)
class Training(Published):
    version, name = 3, MODEL

    observations: Input[Observed]
    credits: Input[Credits]
    fit: Fit
    train: Years
    test: Years | None
    reference: Years

    @classmethod
    def of(cls, job_: job.Job, observed: Input[Observed]) -> "Training":
        periods = job_.periods
        return cls(
            observed, licences(observed.value.credits), Fit.of(job_), periods.train, periods.test, periods.present
        )

    @property
    def libraries(self) -> tuple[str, ...]:
        return self.fit.libraries

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        observations = self.observations.value.calibrated(np.arange(self.train[0], self.train[1] + 1), by_group=False)
        years = np.array(job.Periods(train=self.train, test=self.test).fitted)
        tasks, method = self.tasks(workplace, "train"), self.fit.method.name
        temperature = self.observations.value.temperature
        fitting = self.fit.model(observations, years, self.reference, tasks, hindcasts=False, temperature=temperature)
        model = workplace.workers.compute(tasks, fitting, f"Training {method}")
        save_model(model, folder)
        write_summaries(folder, self.observations.value.summaries)
        groups = zip(model.features.groups, model.features.encoders, strict=True)
        unused = {group.label: len(encoder.left_out) for group, encoder in groups if len(encoder.left_out)}
        for label, count in unused.items():
            workplace.progress.say(
                f"Left out {count} coarse cells of {label} that are below ground or missing at times"
            )
        return Built(
            {
                "method": method,
                "digest": digest(model),  # a model that is trained again to the same arrays keeps its members
                "sites": len(model.sites),
                "months": len(observations.target.months),
                "chosen": model.emulator.method.describe(),
                "coarse_cells_left_out": unused,
                "basin_total": self.observations.value.target.basin_totals,
                "generated": is_generated(model.credits),
            }
        )
