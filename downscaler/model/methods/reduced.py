"""Regressions from features to the leading EOFs of the target's seasonal anomalies."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.model.methods.base import Training
from downscaler.model.methods.climatology import Climatology
from downscaler.model.predictors.features import Features
from downscaler.stats.cycles import mean_cycle
from downscaler.stats.linear import fill_gaps, leading_patterns


@dataclass(frozen=True)
class Reduction:
    """Both sides without their seasonal cycle, and on few axes.

    The inputs are x = (features - cycle) @ components, [month, component]. From scores y, [month, mode],
    the latent values are z = mean + scale × (y @ patterns). The variances of each side sum to one.
    """

    climatology: Climatology
    patterns: Annotated[Array, Dims("mode", "site")]
    cycle: Annotated[Array, Dims("calendar_month", "feature")]
    components: Annotated[Array, Dims("feature", "component")]

    @classmethod
    def of_inputs(cls, data: Training, *, variance: float | None) -> tuple["Reduction", NDArray, NDArray]:
        """Still without patterns. Also returns the inputs, and the anomalies [month, site].

        `variance` is the share that the features' principal components keep; None keeps the features themselves.
        """
        from sklearn.decomposition import PCA

        climatology, values = Climatology.fit(data), data.features.values
        cycle = mean_cycle(values, data.months)
        centred = values - cycle[calendar_month(data.months)]
        components = np.eye(values.shape[1])
        if variance:
            components = PCA(variance, svd_solver="full").fit(centred).components_.T
            components = components / np.sqrt((centred @ components).var(axis=0).sum())
        anomalies = fill_gaps(climatology.remove(data.latent, data.months))
        return cls(climatology, np.empty((0, len(data.sites))), cycle, components), centred @ components, anomalies

    @classmethod
    def fit(cls, data: Training, *, modes: int, variance: float | None) -> tuple["Reduction", NDArray, NDArray]:
        """Also returns the inputs, and the scores of the leading modes."""
        reduction, x, anomalies = cls.of_inputs(data, variance=variance)
        patterns, spread = leading_patterns(anomalies, modes)
        size = np.linalg.norm(spread)
        return replace(reduction, patterns=patterns * size), x, anomalies @ patterns.T / size

    def inputs(self, features: Features) -> NDArray:
        return (features.values - self.cycle[calendar_month(features.months)]) @ self.components

    def restore(self, scores: NDArray, features: Features) -> NDArray:
        return self.climatology.restore(scores @ self.patterns, features.months)
