"""Many small GPs at once, each with its own kernel: periodic × Matérn in time plus a Matérn per input.

A site's parameters are logarithms: the time term's variance, periodic and Matérn lengthscales, the
noise variance, then each input's variance, then each input's lengthscale.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from downscaler.model.gp.algebra import inverse_and_log_determinant
from downscaler.model.gp.device import compiled, memory_for_batches
from downscaler.model.gp.kernels import UNIT_GAUSSIAN, matern_and_slope

_MOST_STEPS, _TOLERANCE, _LONGEST_STEP = 30, 0.05, 1.5
_LOWEST, _HIGHEST = -13.0, 8.0


def _time_kernel(parameters: Any, years: Any, other_years: Any) -> tuple[Any, Any, Any]:
    """k(τ) = σ² exp(-sin²(πτ) / 2ℓ²) Matérn(τ / ℓ'), for months τ years apart, as [site, month, month].

    Also returns the factors that turn k into its derivatives by log ℓ and log ℓ'.
    """
    variance, periodic, slow = (tf.exp(parameters[:, index, None, None]) for index in range(3))
    phases = [tf.stack([tf.cos(2 * np.pi * t), tf.sin(2 * np.pi * t)], -1) for t in (years, other_years)]
    sine_squared = (1 - tf.matmul(*phases, transpose_b=True)) * (0.5 / periodic**2)
    decay, by_slow = matern_and_slope(tf.abs(years[:, :, None] - other_years[:, None, :]) / slow)
    return variance * UNIT_GAUSSIAN.K_r2(sine_squared) * decay, sine_squared, by_slow


def _input_kernels(parameters: Any, inputs: Any, other_inputs: Any) -> tuple[Any, Any]:
    """[site, input, month, month], without their variances."""
    scale = tf.exp(-parameters[:, 4 + tf.shape(inputs)[1] :, None])
    return matern_and_slope(tf.abs((inputs * scale)[..., None] - (other_inputs * scale)[..., None, :]))


def _solve(parameters: Any, time: Any, kernels: Any, present: Any) -> tuple[Any, Any]:
    """K⁻¹, with zeros for the padding, and log |K|."""
    sites, count, months, _ = tf.unstack(tf.shape(kernels), 4)
    variances, noise = tf.exp(parameters[:, None, 4 : 4 + count]), tf.exp(parameters[:, 3:4])
    summed = tf.reshape(variances @ tf.reshape(kernels, (sites, count, -1)), (sites, months, months))
    both = present[:, :, None] * present[:, None, :]
    covariance = (time + summed) * both + tf.linalg.diag(noise * present + 1 - present)
    inverse, log_determinant = inverse_and_log_determinant(covariance)
    return inverse * both, log_determinant


@compiled([2, 2, 3, 2])
def _inverse(parameters: Any, years: Any, inputs: Any, present: Any) -> Any:
    time, kernels = _time_kernel(parameters, years, years)[0], _input_kernels(parameters, inputs, inputs)[0]
    return _solve(parameters, time, kernels, present)[0]


def step(parameters: Any, years: Any, inputs: Any, values: Any, present: Any) -> tuple[Any, Any, Any, Any]:
    """Each site's loss, its gradient ½ tr((K⁻¹ - α αᵀ) ∂K), the average information, and α.

    The loss is ½ (yᵀα + log |K| + n log 2π) with α = K⁻¹ y (Rasmussen and Williams 2006, chapter 5). The
    average information, ½ (∂_i K α)ᵀ K⁻¹ (∂_j K α), stands in for its Hessian.

    `inputs` are [site, input, month]; the rest are [site, month], with `present` zero for padding.
    """
    sites, count, months = tf.unstack(tf.shape(inputs), 3)
    variances, noise = tf.exp(parameters[:, 4 : 4 + count]), tf.exp(parameters[:, 3:4])
    time, by_periodic, by_slow = _time_kernel(parameters, years, years)
    kernels, by_lengthscale = _input_kernels(parameters, inputs, inputs)
    inverse, log_determinant = _solve(parameters, time, kernels, present)
    alpha = tf.linalg.matvec(inverse, values)
    loss = 0.5 * (tf.reduce_sum(values * alpha + present * np.log(2 * np.pi), 1) + log_determinant)
    flat_inverse = tf.reshape(inverse, (sites, -1, 1))
    traces, pushes = [], []  # tr(K⁻¹ ∂K) and ∂K α
    derivatives = (
        time[:, None],
        (time * by_periodic)[:, None],
        (time * by_slow)[:, None],
        kernels,
        kernels * by_lengthscale,
    )
    sizes = (1.0, 1.0, 1.0, variances[..., None], variances[..., None])  # the input kernels lack their variances
    for derivative, size in zip(derivatives, sizes, strict=True):
        traces.append(size * (tf.reshape(derivative, (sites, -1, months * months)) @ flat_inverse))
        pushed = tf.reshape(derivative, (sites, -1, months)) @ alpha[..., None]
        pushes.append(size * tf.reshape(pushed, (sites, -1, months)))
    # The noise is the fourth parameter, and its ∂K is σ² I.
    traces.insert(3, (noise * tf.linalg.trace(inverse)[:, None])[..., None])
    pushes.insert(3, (noise * alpha)[:, None])
    push = tf.concat(pushes, 1)
    gradient = 0.5 * (tf.concat(traces, 1)[..., 0] - tf.linalg.matvec(push, alpha))
    return loss, gradient, 0.5 * tf.matmul(push @ inverse, push, transpose_b=True), alpha


_step = compiled([2, 2, 3, 2, 2])(step)


@compiled([2, 2, 3, 2, 2, 3])
def _terms(parameters: Any, years: Any, inputs: Any, alpha: Any, new_years: Any, grids: Any) -> tuple[Any, Any]:
    variances = tf.exp(parameters[:, 4 : 4 + tf.shape(inputs)[1], None])
    time = tf.linalg.matvec(_time_kernel(parameters, new_years, years)[0], alpha)
    return time, variances * tf.linalg.matvec(_input_kernels(parameters, grids, inputs)[0], alpha[:, None])


@dataclass(frozen=True)
class Prior:
    """Normal on the log parameters; a precision of zero is none."""

    mean: NDArray
    precision: NDArray | float


@dataclass(frozen=True)
class SiteData:
    """Each site's months with values come first, so that a sparse record costs what it holds."""

    rows: NDArray  # [site, month], into the full record
    years: NDArray
    inputs: NDArray
    values: NDArray
    present: NDArray

    @classmethod
    def of(cls, target: NDArray, months: NDArray, inputs: list[NDArray]) -> "SiteData":
        missing = np.isnan(target.T)
        rows = missing.argsort(axis=1, kind="stable")[:, : (~missing).sum(axis=1).max()]
        stacked = np.stack([np.take_along_axis(np.broadcast_to(v, target.shape).T, rows, 1) for v in inputs], axis=1)
        values = np.take_along_axis(target.T, rows, 1)
        return cls(rows, months[rows] / 12, stacked, np.nan_to_num(values), 1.0 * np.isfinite(values))

    def batches(self) -> list["SiteData"]:
        sites, inputs, months = self.inputs.shape
        size = max(1, memory_for_batches() // (8 * months**2 * (4 * inputs + 12)))
        return [
            SiteData(*(part[first : first + size] for part in vars(self).values())) for first in range(0, sites, size)
        ]

    def step(self, parameters: NDArray) -> list[NDArray]:
        return [part.numpy() for part in _step(parameters, self.years, self.inputs, self.values, self.present)]

    def inverse(self, parameters: NDArray) -> NDArray:
        return _inverse(parameters, self.years, self.inputs, self.present).numpy()

    def terms(self, parameters: NDArray, alpha: NDArray, months: NDArray, grids: NDArray) -> tuple[NDArray, NDArray]:
        """The posterior mean's time term [site, month] and input terms [site, input, point]."""
        copies = len(parameters)
        time, curves = _terms(
            parameters,
            self.years,
            self.inputs,
            alpha,
            np.tile(months / 12, (copies, 1)),
            np.tile(grids, (copies, 1, 1)),
        )
        return time.numpy(), curves.numpy()


def minimise(evaluate: Any, start: NDArray, prior: Prior) -> list[NDArray]:
    """Levenberg-Marquardt steps, -(information + λ I)⁻¹ gradient, for each row of `start`, [site, parameter].

    `evaluate` gives the loss, gradient and information, and may give more. Returns the parameters, then the
    loss and that more at them.
    """

    def penalised(parameters: NDArray) -> list[NDArray]:
        loss, gradient, information, *more = evaluate(parameters)
        pull = prior.precision * (parameters - prior.mean)
        curvature = np.diag(np.broadcast_to(prior.precision, start.shape[1:]))
        return [
            loss + 0.5 * (pull * (parameters - prior.mean)).sum(axis=1),
            gradient + pull,
            information + curvature,
            *more,
        ]

    parameters, damping = start, np.full(len(start), 0.3)
    state = penalised(parameters)
    active = np.isfinite(state[0])
    for _ in range(_MOST_STEPS):
        loss, gradient, information = map(np.nan_to_num, state[:3])
        damped = information + damping[:, None, None] * np.eye(start.shape[1])
        move = -np.linalg.solve(damped, gradient[..., None])[..., 0]
        active &= -(gradient * move).sum(axis=1) > _TOLERANCE
        if not active.any():
            break
        trial = (parameters + move.clip(-_LONGEST_STEP, _LONGEST_STEP)).clip(_LOWEST, _HIGHEST)
        found = penalised(trial)
        better = active & (found[0] < loss)
        damping = np.where(better, np.maximum(damping / 3, 0.02), damping * 6)
        parameters = np.where(better[:, None], trial, parameters)
        state = [np.where(better, new.T, old.T).T for new, old in zip(found, state, strict=True)]
    return [parameters, state[0], *state[3:]]
