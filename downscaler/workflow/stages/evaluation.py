"""`evaluation/`: the method's scores on years that it has not seen."""

from dataclasses import dataclass, field
from typing import Any

import xarray as xr
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import year_of
from downscaler.grids.weights import regridder_for
from downscaler.inputs.credits import Credits
from downscaler.model.observations import Observed
from downscaler.model.trained import Model
from downscaler.products.skill import scores
from downscaler.products.skill.datasets import hindcast_dataset, maps_dataset
from downscaler.stores import cf
from downscaler.stores.folder import Folder, without_nan
from downscaler.stores.member_array import MemberArray
from downscaler.workflow.running.workers import Phase
from downscaler.workflow.stages.base import Built, Published
from downscaler.workflow.stages.holding_out import HoldingOut
from downscaler.workflow.stages.keys import Input, licences
from downscaler.workflow.stages.training import Fit
from downscaler.workflow.workplace import Workplace

EVALUATION = "evaluation"


@dataclass(frozen=True)
class Evaluation(Published):
    version, name = 1, EVALUATION

    observations: Input[Observed]
    credits: Input[Credits]
    fit: Fit
    holding_out: HoldingOut
    attrs: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, job_: job.Job, observed: Input[Observed], folds: int | None) -> "Evaluation":
        credits = observed.value.credits
        attrs = cf.provenance(job_, credits, regridder_for(job_.reanalysis))
        holding_out = HoldingOut.of(job_, folds)
        holding_out.masks(observed.value.target.record.months)  # refuses too many folds before anything starts
        return cls(observed, licences(credits), Fit.of(job_), holding_out, attrs)

    @property
    def libraries(self) -> tuple[str, ...]:
        return self.fit.libraries

    def build(self, workplace: Workplace, folder: Folder) -> Built:
        observed, tasks = self.observations.value, self.tasks(workplace, "score", folder)
        sites = observed.target.record.sites
        hindcasts = self.holding_out.hindcasts(observed, self.fit, tasks, folder)
        array, months = self.holding_out.layout(observed)
        results = [
            tasks(scores.summarise, hindcasts.forecast, tasks.shared(sites)),
            tasks(scores.summarise, hindcasts.climatology, tasks.shared(sites)),
            tasks(
                _write_stores, hindcasts.forecast, hindcasts.models[-1], array, months, self.attrs, folder, kind="write"
            ),
            hindcasts.chosen,
        ]
        ((own, climatology, structure, chosen),) = workplace.workers.run(
            tasks, Phase(f"Evaluating {self.fit.method.name}", results)
        )
        skill = {
            "method": self.fit.method.name,
            "measures": self.holding_out.measures,
            "folds": self.holding_out.folds,
            "years": year_of(months[[0, -1]]).tolist(),
            "members": self.holding_out.members,
            "units": "mm day-1",
            "chosen": chosen,
            "scores": own,
            "baselines": {"climatology": climatology},
            "observed_structure": structure,
            "generated": self.attrs.get("generated"),
        }
        folder.write_json("skill.json", without_nan(skill))
        return Built({"folds": self.holding_out.folds})


def _write_stores(
    forecast: xr.Dataset, model: Model, array: MemberArray, months: NDArray, attrs: dict[str, Any], folder: Folder
) -> dict[str, Any]:
    """Returns how the observations hang together, to set beside the members."""
    sites = model.sites
    cf.write_store(hindcast_dataset(sites, array, months).assign_attrs(attrs), folder / array.store)
    maps = maps_dataset(sites, scores.site_scores(forecast), model.emulator.method.maps())
    cf.write_store(maps.assign_attrs(attrs), folder / "maps.zarr")
    return scores.structure(forecast["observed"].values[None], forecast["time"].values, sites)
