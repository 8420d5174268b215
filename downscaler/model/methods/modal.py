"""The default method: a GP for each leading EOF of the target's anomalies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import calendar_month
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import (
    FunctionUncertainty,
    HeldOut,
    Regression,
    Seasons,
    Training,
    predictable,
    year_blocks,
)
from downscaler.model.predictors.features import Features
from downscaler.stats.cycles import cycle_basis, harmonics, mean_cycle
from downscaler.stats.linear import fill_gaps, leading_patterns, matrix_power

MODE_COUNTS = (1, 2, 3, 5, 8, 12, 20, 30, 45, 60, 80, 100)
_SEASONAL_SCORES = 6  # of each predictor, the leading ones whose effect may vary with the season
_INDUCING_MONTHS = 32
_LENGTHSCALE = 2.0  # in typical distances from normal
_WORTH_IT = 0.99  # a richer setting must bring the held-out error below this share
_AS_GOOD = 1.002  # fewer modes win if they stay within this of the best


@dataclass(frozen=True)
class Settings:
    modes: int
    seasonal_scale: bool = False
    matern: bool = False


@dataclass(frozen=True)
class Modal(Regression):
    settings: Settings
    seasons: Seasons
    patterns: Array  # [mode, site], scaled so that each mode's score has unit variance
    inducing: Array | None  # [point, feature], of the Matérn term
    basis_cycle: Array  # [12, basis]
    weights: Array  # [mode, basis]
    weights_root: Array  # [mode, basis, basis], R with covariance R Rᵀ

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        """Cross-validation over blocks of years chooses the scale, the Matérn term and the modes."""
        counts = (options.modes,) if options.modes else MODE_COUNTS
        shared, blocks = tasks.shared(data), year_blocks(data.months)

        def tried(settings: Settings | Delayed) -> Delayed:
            folds = [tasks(_fold, settings, shared, block, kind="fit") for block in blocks]
            return tasks(_scored, settings, shared, counts, folds)

        plain = tried(Settings(counts[-1]))
        seasonal = tried(tasks(_richer, plain, counts, {"seasonal_scale": True}))
        matern = tried(tasks(_richer, plain, counts, {"matern": True}))
        both = tried(tasks(_both, plain, seasonal, counts))
        return tasks(cls.with_best, shared, plain, seasonal, matern, both, kind="fit")

    @classmethod
    def with_best(
        cls, data: Training, plain: "_Trial", seasonal: "_Trial", matern: "_Trial", both: "_Trial | None"
    ) -> tuple[Self, HeldOut]:
        simpler, richer = (seasonal, both) if both else (plain, matern)
        best = richer if richer.beats(simpler) else simpler
        return cls.with_settings(best.settings, data), best.held_out

    @classmethod
    def with_settings(cls, settings: Settings, data: Training) -> Self:
        from downscaler.model.gp.modes import ModeGPs

        months = data.months
        free = len(months) - cycle_basis(months).shape[1]
        seasons = Seasons.fit(data, seasonal_scale=settings.seasonal_scale)
        anomalies = fill_gaps(seasons.remove(data.latent, months))
        patterns, spread = leading_patterns(anomalies, min(settings.modes, free))
        chosen = np.unique(np.linspace(0, len(months) - 1, _INDUCING_MONTHS).astype(int))
        inducing = data.features.values[chosen] if settings.matern else None
        blocks = basis_blocks(data.features, inducing)
        basis = np.hstack(blocks)
        # The target has lost its seasonal mean, so the basis must lose its own.
        basis_cycle = mean_cycle(basis, months)
        block_of_column = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        model = ModeGPs(
            basis - basis_cycle[calendar_month(months)], block_of_column, anomalies @ patterns.T / spread, free=free
        )
        model.optimise()
        weights, root, _ = model.posterior()
        return cls(
            replace(settings, modes=len(patterns)), seasons, patterns * spread[:, None], inducing,
            basis_cycle, weights, root.astype(np.float32),
        )  # fmt: skip

    def basis(self, features: Features) -> NDArray:
        return np.hstack(basis_blocks(features, self.inducing)) - self.basis_cycle[calendar_month(features.months)]

    def score_variances(self, basis: NDArray) -> NDArray:
        return np.column_stack([((basis @ root) ** 2).sum(axis=1) for root in self.weights_root])

    def predict(self, features: Features) -> NDArray:
        return self.seasons.restore(self.basis(features) @ self.weights.T @ self.patterns, features.months)

    def uncertainty(self, features: Features) -> FunctionUncertainty:
        return _Posterior(self, self.basis(features).astype(np.float32), features.months)

    def describe(self) -> dict[str, Any]:
        return vars(self.settings)


@dataclass(frozen=True)
class _Posterior(FunctionUncertainty):
    model: Modal
    basis: NDArray
    months: NDArray

    @cached_property
    def _scale(self) -> NDArray:
        scale = self.model.seasons.scale.astype(np.float32)
        return scale[calendar_month(self.months)] if self.model.settings.seasonal_scale else scale[0]

    def variance(self) -> NDArray:
        of_modes = self.model.score_variances(self.basis)
        return of_modes @ (self.model.patterns**2).astype(np.float32) * self._scale**2

    def draw(self, rng: np.random.Generator) -> NDArray:
        white = rng.standard_normal((*self.model.weights.shape, 1), dtype=np.float32)
        scores = self.basis @ (self.model.weights_root @ white)[..., 0].T
        departure = scores @ self.model.patterns.astype(np.float32)
        departure *= self._scale
        return departure


def basis_blocks(features: Features, inducing: NDArray | None) -> list[NDArray]:
    """Per predictor a linear and a season × linear block; then the Matérn term, by Nyström."""
    season = harmonics(2)[calendar_month(features.months)] / np.sqrt(2)
    blocks = []
    for group in features.groups:
        scores = features.values[:, group.columns]
        blocks += [scores, (scores[:, :_SEASONAL_SCORES, None] * season[:, None]).reshape(len(scores), -1)]
    if inducing is not None:
        lengthscale = _LENGTHSCALE * np.sqrt(len(features.groups))
        among, across = (matern32(cdist(x, inducing) / lengthscale) for x in (inducing, features.values))
        blocks.append(across @ matrix_power(among, -0.5))
    return blocks


@dataclass(frozen=True)
class _Fold:
    months: NDArray
    seasons: Seasons
    patterns: NDArray
    scores: NDArray  # [month, mode]
    variances: NDArray

    def mean(self, modes: int) -> NDArray:
        return self.seasons.restore(self.scores[:, :modes] @ self.patterns[:modes], self.months)

    def variance(self, modes: int) -> NDArray:
        return (
            self.variances[:, :modes]
            @ self.patterns[:modes] ** 2
            * self.seasons.scale[calendar_month(self.months)] ** 2
        )


@dataclass(frozen=True)
class _Trial:
    settings: Settings
    error: float
    held_out: HeldOut

    def beats(self, simpler: "_Trial") -> bool:
        return self.error < _WORTH_IT * simpler.error


def _richer(trial: _Trial, counts: tuple[int, ...], more: dict[str, Any]) -> Settings:
    return replace(trial.settings, modes=max(count for count in counts if count <= 2 * trial.settings.modes), **more)


def _both(plain: _Trial, seasonal: _Trial, counts: tuple[int, ...]) -> Settings | None:
    """None, for a trial that is passed over, unless the seasonal scale was worth it."""
    return _richer(seasonal, counts, {"matern": True}) if seasonal.beats(plain) else None


def _scored(settings: Settings | None, data: Training, counts: tuple[int, ...], folds: list[_Fold]) -> _Trial | None:
    """Modes are fitted independently, so one fit per fold scores every number of them."""
    if settings is None:
        return None
    counts = tuple(count for count in counts if count <= settings.modes)
    means = (np.concatenate([fold.mean(count) for fold in folds]) for count in counts)
    scored = np.isfinite(data.latent) & predictable(data)
    errors = np.array([np.sum((mean - data.latent)[scored] ** 2) for mean in means])
    chosen = int(np.argmax(errors <= _AS_GOOD * errors.min()))
    modes = counts[chosen]
    held_out = HeldOut(
        np.concatenate([f.mean(modes) for f in folds]), np.concatenate([f.variance(modes) for f in folds])
    )
    return _Trial(replace(settings, modes=modes), errors[chosen], held_out)


def _fold(settings: Settings | None, data: Training, block: NDArray) -> _Fold | None:
    if settings is None:
        return None
    model = Modal.with_settings(settings, data.during(~block))
    basis = model.basis(data.features.during(block))
    return _Fold(
        data.months[block], model.seasons, model.patterns, basis @ model.weights.T, model.score_variances(basis)
    )


def matern32(distance: NDArray) -> NDArray:
    """GPflow's kernel in NumPy, so that drawing needs no TensorFlow. `distance` is in lengthscales."""
    scaled = np.sqrt(3) * distance
    return (1 + scaled) * np.exp(-scaled)
