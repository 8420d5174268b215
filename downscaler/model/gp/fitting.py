"""A GP of GPflow's kernels and parameters that is optimised with one retry, and whose parameters can travel."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from downscaler.core.errors import FitError


class Parameterised(gpflow.Module):
    """`gpflow.Module` finds the parameters in a subclass's kernels."""

    def get_parameters(self) -> list[NDArray]:
        return [variable.numpy() for variable in self.trainable_variables]

    def set_parameters(self, values: list[NDArray]) -> None:
        for variable, value in zip(self.trainable_variables, values, strict=True):
            variable.assign(value)


class Trainable(Parameterised, ABC):
    @abstractmethod
    def log_marginal_likelihood(self) -> Any: ...

    def minimise(self, name: str, **options: float) -> None:
        """Minimise -log p(y | θ) + ½ Σ ((θ - μ) / s)² by L-BFGS-B, over the unconstrained parameters θ.

        It runs eagerly: each compiled model would stay in memory, and its tracing costs more than it saves.
        """
        start = self.get_parameters()
        # Every prior is normal on an unconstrained variable. GPflow's general form of them would take
        # longer than a small model's likelihood.
        normals = [
            (p.unconstrained_variable, p.prior.loc, p.prior.scale)
            for p in self.trainable_parameters
            if p.prior is not None
        ]

        def loss() -> Any:
            penalty = sum(tf.nn.l2_loss((variable - mean) / spread) for variable, mean, spread in normals)
            return penalty - self.log_marginal_likelihood()

        for shift in (0.0, -0.7):
            self.set_parameters([value + shift for value in start])
            with suppress(tf.errors.InvalidArgumentError):
                tf.debugging.check_numerics(loss(), name)
                result = gpflow.optimizers.Scipy().minimize(
                    loss,
                    self.trainable_variables,
                    compile=False,
                    options=options,
                    bounds=[(-14, 9)] * sum(map(np.size, start)),
                )
                if np.isfinite(result.fun) and np.isfinite(result.jac).all():
                    return
        raise FitError(f"The fit of {name} diverged from both starts.")
