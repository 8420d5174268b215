"""`pls` and `pcr`: the regressions of Goyal and Ojha (2010)."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import Regression, Training, fit_with_folds, year_blocks
from downscaler.model.methods.reduced import Reduction
from downscaler.model.predictors.features import Features

LEAST_VIP = 0.8
PCR_VARIANCE = 0.98
_MODES, _MOST_COMPONENTS = 100, 30


@dataclass(frozen=True)
class _Linear(Regression):
    reduction: Reduction
    coefficients: Annotated[Array, Dims("component", "mode")]
    diagnostics: dict[str, Any]

    def predict(self, features: Features) -> NDArray:
        return self.reduction.restore(self.reduction.inputs(features) @ self.coefficients, features)

    def describe(self) -> dict[str, Any]:
        return self.diagnostics


@dataclass(frozen=True)
class Pcr(_Linear):
    """Least squares on the features' principal components X: B = (XᵀX)⁻¹ XᵀY, for the anomalies Y at the sites."""

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        return fit_with_folds(cls.on, data, tasks)

    @classmethod
    def on(cls, data: Training) -> Self:
        reduction, x, y = Reduction.of_inputs(data, variance=PCR_VARIANCE)
        # Each component's map of coefficients is a pattern, so the target needs no EOFs.
        patterns = np.linalg.solve(x.T @ x, x.T @ y)
        return cls(replace(reduction, patterns=patterns), np.eye(len(patterns)), {"components": len(patterns)})


@dataclass(frozen=True)
class Pls(_Linear):
    """Partial least squares, from the features to the leading EOFs of the anomalies."""

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        return fit_with_folds(partial(cls.on, options.components), data, tasks)

    @classmethod
    def on(cls, components: int | None, data: Training) -> Self:
        """Fit on all predictors, keep those whose VIP is above 0.8, and fit again."""
        reduction, x, y = Reduction.fit(data, modes=_MODES, variance=None)
        blocks, groups = year_blocks(data.months), data.features.groups
        path = PlsPath.fit(x, y, blocks, components)
        # A predictor's VIP is that of all its columns, whose squares average one over the predictors.
        squares = [(path.vip[group.columns] ** 2).sum() for group in groups]
        importance = [float(np.sqrt(len(groups) * square / x.shape[1])) for square in squares]
        kept = np.repeat(np.array(importance) > LEAST_VIP, [group.count for group in groups])
        if not kept.all():
            path = PlsPath.fit(x[:, kept], y, blocks, components)
        coefficients = np.zeros((x.shape[1], y.shape[1]))
        coefficients[kept] = path.coefficients
        labelled = {group.label: value for group, value in zip(groups, importance, strict=True)}
        quality = {name: getattr(path, name).tolist() for name in ("q2_cum", "r2x_cum", "r2y_cum")}
        return cls(reduction, coefficients, {"components": len(path.q2_cum), "vip": labelled, **quality})


@dataclass(frozen=True)
class PlsPath:
    """A PLS fit of Y on p columns X, and its quality indices as in Goyal and Ojha (2010).

    Component h has the weights w_h, and brings the residual sum of squares from RSS_(h-1) to RSS_h.
    PRESS_h is that sum on held-out years. The indices have an entry for each h, up to the chosen.
    """

    coefficients: NDArray  # [column, mode]
    vip: NDArray  # [column]: sqrt(p Σ_h w²_h (RSS_(h-1) - RSS_h) / (RSS_0 - RSS_H))
    q2_cum: NDArray  # 1 - Π PRESS_h / RSS_(h-1)
    r2x_cum: NDArray  # the share of X's sum of squares that the components hold
    r2y_cum: NDArray  # 1 - RSS_h / RSS_0

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, blocks: list[NDArray], components: int | None) -> "PlsPath":
        """`x` is [month, column] and `y` [month, mode]. Without `components`, the number with the least PRESS."""
        rank = min(np.linalg.matrix_rank(x[~block] - x[~block].mean(axis=0)) for block in blocks)
        most = min(components or _MOST_COMPONENTS, rank)
        press = np.zeros(most)
        for block in blocks:
            x_seen, y_seen = x[~block], y[~block]
            pls = _pls(x_seen, y_seen, most)
            press += _squared_errors(pls, x[block] - x_seen.mean(axis=0), y[block] - y_seen.mean(axis=0))
        count = most if components else int(np.argmin(press)) + 1

        pls = _pls(x, y, count)
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
        rss = np.r_[(y**2).sum(), _squared_errors(pls, x, y)]
        of_y = -np.diff(rss)
        of_x = (pls.x_scores_**2).sum(axis=0) * (pls.x_loadings_**2).sum(axis=0)
        return cls(
            coefficients=pls.x_rotations_ @ pls.y_loadings_.T,
            vip=np.sqrt(x.shape[1] * pls.x_weights_**2 @ of_y / of_y.sum()),
            q2_cum=1 - np.cumprod(press[:count] / rss[:-1]),
            r2x_cum=np.cumsum(of_x) / (x**2).sum(),
            r2y_cum=1 - rss[1:] / rss[0],
        )


def _pls(x: NDArray, y: NDArray, count: int) -> Any:
    from sklearn.cross_decomposition import PLSRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # late components of nearly equal weight converge slowly
        return PLSRegression(count, scale=False, tol=1e-8).fit(x, y)


def _squared_errors(pls: Any, x: NDArray, y: NDArray) -> NDArray:
    """With 1, 2, ... components, for centred data. The components are nested, so one fit gives all."""
    steps = (x @ pls.x_rotations_).T[:, :, None] * pls.y_loadings_.T[:, None, :]
    return ((y - steps.cumsum(axis=0)) ** 2).sum(axis=(1, 2))
