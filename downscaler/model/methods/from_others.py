"""Any method, fitted so that no gauge predicts itself."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import HeldOut, Regression, Training
from downscaler.model.methods.registry import method_named
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.gauges import gauge_groups


@dataclass(frozen=True)
class FromOthers(Regression):
    """One fit for each group of gauges, on the coarse precipitation that all the other gauges make."""

    groups: list[NDArray]  # masks over the sites
    fits: list[Regression]

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        groups, fits = gauge_groups(data.sites), []
        for keep, features in zip(groups, data.features.without, strict=True):
            static = {name: values[keep] for name, values in data.static.items()}
            part = Training(
                data.latent[:, keep], features.for_sites(keep), data.sites.subset(keep), static, data.warp, data.support
            )
            fits.append(method_named(options.name).fit(part, options, tasks))
        return tasks(cls.joined, groups, fits)

    @classmethod
    def joined(cls, groups: list[NDArray], fits: list[tuple[Regression, HeldOut]]) -> tuple[Self, HeldOut]:
        held_out = _side_by_side(groups, [unseen.mean for _, unseen in fits])
        return cls(groups, [method for method, _ in fits]), HeldOut(held_out)

    @property
    def corrects_means(self) -> bool:
        return self.fits[0].corrects_means

    @property
    def needs_bias(self) -> bool:
        return self.fits[0].needs_bias

    def predict(self, features: Features) -> NDArray:
        parts = zip(self.groups, self.fits, features.without, strict=True)
        return _side_by_side(self.groups, [fit.predict(others.for_sites(keep)) for keep, fit, others in parts])

    def describe(self) -> dict[str, Any]:
        return self.fits[0].describe()


def _side_by_side(groups: list[NDArray], parts: list[NDArray]) -> NDArray:
    whole = np.empty((len(parts[0]), len(groups[0])))
    for keep, part in zip(groups, parts, strict=True):
        whole[:, keep] = part
    return whole
