"""`pls` and `pcr`: the regressions of Goyal and Ojha (2010)."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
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
    coefficients: Array  # [input, mode]
    found: dict[str, Any]

    def predict(self, features: Features) -> NDArray:
        return self.reduction.restore(self.reduction.inputs(features) @ self.coefficients, features)

    def describe(self) -> dict[str, Any]:
        return self.found


@dataclass(frozen=True)
class Pcr(_Linear):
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
        importance = [float(np.sqrt(len(groups) * (path.vip[g.columns] ** 2).sum() / x.shape[1])) for g in groups]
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
    """The quality indices have one entry for each number of components, up to the chosen."""

    coefficients: NDArray
    vip: NDArray  # [column]
    q2_cum: NDArray  # 1 - Π PRESS_h / RSS_(h-1)
    r2x_cum: NDArray
    r2y_cum: NDArray

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, blocks: list[NDArray], components: int | None) -> "PlsPath":
        """Without `components`, the number with the least held-out error."""
        most = min(components or _MOST_COMPONENTS, *(np.linalg.matrix_rank(x[~b] - x[~b].mean(axis=0)) for b in blocks))
        press = sum(
            _squared_errors(_pls(x[~b], y[~b], most), x[b] - x[~b].mean(axis=0), y[b] - y[~b].mean(axis=0))
            for b in blocks
        )
        count = most if components else int(np.argmin(press)) + 1
        pls, x, y = _pls(x, y, count), x - x.mean(axis=0), y - y.mean(axis=0)
        left = np.r_[(y**2).sum(), _squared_errors(pls, x, y)]
        explained, of_x = -np.diff(left), (pls.x_scores_**2).sum(axis=0) * (pls.x_loadings_**2).sum(axis=0)
        return cls(
            pls.x_rotations_ @ pls.y_loadings_.T,
            np.sqrt(x.shape[1] * pls.x_weights_**2 @ explained / explained.sum()),
            1 - np.cumprod(np.asarray(press)[:count] / left[:-1]),
            np.cumsum(of_x) / (x**2).sum(),
            1 - left[1:] / left[0],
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
