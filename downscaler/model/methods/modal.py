"""The default method: local GPs under coarse precipitation, and otherwise a GP for each leading EOF."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.core.tasks import Tasks
from downscaler.model.gp.startup import start_tensorflow
from downscaler.model.methods.base import FunctionUncertainty, HeldOut, Regression, Training, predictable, year_blocks
from downscaler.model.methods.climatology import Climatology
from downscaler.model.methods.local import LocalGPs
from downscaler.model.predictors.features import Features
from downscaler.stats.cycles import cycle_basis, harmonics, mean_cycle
from downscaler.stats.kriging import matern32
from downscaler.stats.linear import fill_gaps, leading_patterns, matrix_power
from downscaler.stats.warp import Warp

MODE_COUNTS = (1, 2, 3, 5, 8, 12, 20, 30, 45, 60, 80, 100)
_SEASONAL_SCORES = 6  # of each predictor, the leading ones whose effect may vary with the season
_INDUCING_MONTHS = 32
_LENGTHSCALE = 2.0  # in typical distances from normal
_WORTH_IT = 0.99  # a richer structure must bring the held-out error below this share
_AS_GOOD = 1.002  # fewer modes win if they stay within this of the best


@dataclass(frozen=True)
class Structure:
    """What cross-validation chooses."""

    modes: int
    seasonal_scale: bool = False
    matern: bool = False


@dataclass(frozen=True)
class Modal(Regression):
    """z = mean + scale × Σ_k (φ · w_k) P_k, where φ is the month's basis and w_k is Gaussian.

    This is the weight-space view of a GP (Rasmussen and Williams 2006, chapter 2).
    """

    structure: Structure
    climatology: Climatology
    patterns: Annotated[Array, Dims("mode", "site")]  # P, scaled so that each mode's score has unit variance
    inducing: Annotated[Array | None, Dims("point", "feature")]  # of the Matérn term
    basis_cycle: Annotated[Array, Dims("calendar_month", "basis")]
    weights: Annotated[Array, Dims("mode", "basis")]  # their posterior mean
    weights_root: Annotated[Array, Dims("mode", "basis", "other_basis")]  # R, with their covariance R Rᵀ

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        """Cross-validation over blocks of years chooses the scale, the Matérn term and the modes."""
        if data.support and not options.modes:
            return LocalGPs.fit(data, options, tasks)
        counts = (options.modes,) if options.modes else MODE_COUNTS
        shared, blocks = tasks.shared(data), year_blocks(data.months)

        def tried(structure: Structure | Delayed) -> Delayed:
            folds = [tasks(_fold, structure, shared, block, kind="fit") for block in blocks]
            return tasks(_scored, structure, shared, counts, folds)

        plain = tried(Structure(counts[-1]))
        seasonal = tried(tasks(_richer, plain, counts, {"seasonal_scale": True}))
        matern = tried(tasks(_richer, plain, counts, {"matern": True}))
        both = tried(tasks(_both, plain, seasonal, counts))
        return tasks(cls.with_best, shared, plain, seasonal, matern, both, kind="fit")

    @classmethod
    def fit_warp(cls, precipitation: NDArray, months: NDArray, options: job.Method, *, has_coarse_pr: bool) -> Warp:
        """The likelihood's power suits whole anomalies. What coarse precipitation leaves is most even in cube roots."""
        warp = Warp.fit(precipitation, months)
        return replace(warp, power=1 / 3) if has_coarse_pr and not options.modes else warp

    @classmethod
    def other_forms(cls) -> tuple[type[Regression], ...]:
        return (LocalGPs,)

    @classmethod
    def with_best(
        cls, data: Training, plain: "_Trial", seasonal: "_Trial", matern: "_Trial", both: "_Trial | None"
    ) -> tuple[Self, HeldOut]:
        simpler, richer = (seasonal, both) if both else (plain, matern)
        best = richer if richer.beats(simpler) else simpler
        return cls.with_structure(best.structure, data), best.held_out

    @classmethod
    def with_structure(cls, structure: Structure, data: Training) -> Self:
        start_tensorflow()
        from downscaler.model.gp.modes import ModeGPs

        months = data.months
        free = len(months) - cycle_basis(months).shape[1]
        climatology = Climatology.fit(data, seasonal_scale=structure.seasonal_scale)
        anomalies = fill_gaps(climatology.remove(data.latent, months))
        patterns, spread = leading_patterns(anomalies, min(structure.modes, free))
        chosen = np.unique(np.linspace(0, len(months) - 1, _INDUCING_MONTHS).astype(int))
        inducing = data.features.values[chosen] if structure.matern else None
        blocks = basis_blocks(data.features, inducing)
        basis = np.hstack(blocks)
        # The target has lost its seasonal mean, so the basis must lose its own.
        basis_cycle = mean_cycle(basis, months)
        block_of_column = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        scores = anomalies @ patterns.T / spread
        gps = ModeGPs(basis - basis_cycle[calendar_month(months)], block_of_column, scores, free=free)
        posterior = gps.posterior(gps.optimise())
        return cls(
            structure=replace(structure, modes=len(patterns)),
            climatology=climatology,
            patterns=patterns * spread[:, None],
            inducing=inducing,
            basis_cycle=basis_cycle,
            weights=posterior.weights,
            weights_root=posterior.root.astype(np.float32),
        )

    def basis(self, features: Features) -> NDArray:
        """φ, [month, basis]."""
        return np.hstack(basis_blocks(features, self.inducing)) - self.basis_cycle[calendar_month(features.months)]

    def score_variances(self, basis: NDArray) -> NDArray:
        """[month, mode]: |φ R_k|²."""
        return np.column_stack([((basis @ root) ** 2).sum(axis=1) for root in self.weights_root])

    def predict(self, features: Features) -> NDArray:
        return self.climatology.restore(self.basis(features) @ self.weights.T @ self.patterns, features.months)

    def uncertainty(self, features: Features) -> FunctionUncertainty:
        return _Posterior(self, self.basis(features).astype(np.float32), features.months)

    def describe(self) -> dict[str, Any]:
        return vars(self.structure)


@dataclass(frozen=True)
class _Posterior(FunctionUncertainty):
    model: Modal
    basis: NDArray
    months: NDArray

    @cached_property
    def _scale(self) -> NDArray:
        scale = self.model.climatology.scale.astype(np.float32)
        return scale[calendar_month(self.months)] if self.model.structure.seasonal_scale else scale[0]

    def variance(self) -> NDArray:
        of_modes = self.model.score_variances(self.basis)
        return of_modes @ (self.model.patterns**2).astype(np.float32) * self._scale**2

    def draw(self, rng: np.random.Generator) -> NDArray:
        """Each mode's weights move by R_k e, with e standard normal."""
        white = rng.standard_normal((*self.model.weights.shape, 1), dtype=np.float32)
        scores = self.basis @ (self.model.weights_root @ white)[..., 0].T
        departure = scores @ self.model.patterns.astype(np.float32)
        departure *= self._scale
        return departure


def basis_blocks(features: Features, inducing: NDArray | None) -> list[NDArray]:
    """Per predictor a linear and a season × linear block; then the Matérn term, by Nyström.

    Each block is [month, column]. The last is K_xu K_uu^-½ for the inducing months u, so that its inner
    products are K_xu K_uu⁻¹ K_ux.
    """
    season = harmonics(2)[calendar_month(features.months)] / np.sqrt(2)
    blocks = []
    for group in features.groups:
        scores = features.values[:, group.columns]
        seasonal = scores[:, :_SEASONAL_SCORES, None] * season[:, None]
        blocks += [scores, seasonal.reshape(len(scores), -1)]
    if inducing is not None:
        lengthscale = _LENGTHSCALE * np.sqrt(len(features.groups))
        among, across = (matern32(cdist(x, inducing) / lengthscale) for x in (inducing, features.values))
        blocks.append(across @ matrix_power(among, -0.5))
    return blocks


@dataclass(frozen=True)
class _Fold:
    """One block of years, as predicted from the others with any number of the leading modes."""

    months: NDArray
    climatology: Climatology
    patterns: NDArray
    scores: NDArray  # [month, mode]
    variances: NDArray

    def mean(self, modes: int) -> NDArray:
        return self.climatology.restore(self.scores[:, :modes] @ self.patterns[:modes], self.months)

    def variance(self, modes: int) -> NDArray:
        scale = self.climatology.scale[calendar_month(self.months)]
        return self.variances[:, :modes] @ self.patterns[:modes] ** 2 * scale**2


@dataclass(frozen=True)
class _Trial:
    structure: Structure
    error: float
    held_out: HeldOut

    def beats(self, simpler: "_Trial") -> bool:
        return self.error < _WORTH_IT * simpler.error


def _richer(trial: _Trial, counts: tuple[int, ...], more: dict[str, Any]) -> Structure:
    """The trial's structure with more in it, and room for up to twice its modes."""
    modes = max(count for count in counts if count <= 2 * trial.structure.modes)
    return replace(trial.structure, modes=modes, **more)


def _both(plain: _Trial, seasonal: _Trial, counts: tuple[int, ...]) -> Structure | None:
    """None, for a trial that is passed over, unless the seasonal scale was worth it."""
    return _richer(seasonal, counts, {"matern": True}) if seasonal.beats(plain) else None


def _scored(structure: Structure | None, data: Training, counts: tuple[int, ...], folds: list[_Fold]) -> _Trial | None:
    """Modes are fitted independently, so one fit per fold scores every number of them."""
    if structure is None:
        return None
    counts = tuple(count for count in counts if count <= structure.modes)
    means = (np.concatenate([fold.mean(count) for fold in folds]) for count in counts)
    scored = np.isfinite(data.latent) & predictable(data)
    errors = np.array([np.sum((mean - data.latent)[scored] ** 2) for mean in means])
    chosen = int(np.argmax(errors <= _AS_GOOD * errors.min()))
    modes = counts[chosen]
    held_out = HeldOut(
        np.concatenate([f.mean(modes) for f in folds]), np.concatenate([f.variance(modes) for f in folds])
    )
    return _Trial(replace(structure, modes=modes), errors[chosen], held_out)


def _fold(structure: Structure | None, data: Training, block: NDArray) -> _Fold | None:
    if structure is None:
        return None
    model = Modal.with_structure(structure, data.during(~block))
    basis = model.basis(data.features.during(block))
    return _Fold(
        data.months[block], model.climatology, model.patterns, basis @ model.weights.T, model.score_variances(basis)
    )
