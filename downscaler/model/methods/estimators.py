"""scikit-learn's fitted estimators as plain arrays, since a pickle could run code.

Each maps inputs x, [month, component], to scores y, [month, mode].
"""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from downscaler.core.arrays import Array, Dims


class Estimator(Protocol):
    @classmethod
    def fit(cls, x: NDArray, y: NDArray, hyperparameters: dict[str, Any]) -> Self: ...

    def predict(self, x: NDArray) -> NDArray: ...


@dataclass(frozen=True)
class SupportVectors:
    """y(x) = Σ_i weights_i exp(-γ |x - points_i|²) + intercepts, by one ε-SVR for each mode."""

    gamma: float
    points: Annotated[Array, Dims("point", "component")]
    weights: Annotated[Array, Dims("point", "mode")]  # zero where a point does not support the mode
    intercepts: Annotated[Array, Dims("mode")]

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, hyperparameters: dict[str, Any]) -> Self:
        from sklearn.svm import SVR

        gamma = hyperparameters["gamma"]
        kernel = np.exp(-gamma * cdist(x, x, "sqeuclidean"))
        weights, intercepts = np.zeros_like(y), np.zeros(y.shape[1])
        for mode, size in enumerate(y.std(axis=0) + 1e-12):
            svr = SVR(kernel="precomputed", C=hyperparameters["C"], epsilon=hyperparameters["epsilon"])
            svr.fit(kernel, y[:, mode] / size)
            weights[svr.support_, mode] = svr.dual_coef_[0] * size
            intercepts[mode] = svr.intercept_[0] * size
        return cls(gamma, x, weights, intercepts)

    def predict(self, x: NDArray) -> NDArray:
        return np.exp(-self.gamma * cdist(x, self.points, "sqeuclidean")) @ self.weights + self.intercepts


@dataclass(frozen=True)
class Forest:
    """y(x) is the mean, over the trees, of the value of the leaf that x reaches.

    A leaf is its own child, so that all trees can be walked for the same number of steps.
    """

    depth: int
    roots: Annotated[Array, Dims("tree")]
    children: Annotated[Array, Dims("node", "side")]  # the second is for inputs above the threshold
    split_on: Annotated[Array, Dims("node")]  # the input's column; negative at a leaf
    threshold: Annotated[Array, Dims("node")]
    value: Annotated[Array, Dims("node", "mode")]

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, hyperparameters: dict[str, Any]) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(random_state=0, **hyperparameters).fit(x, _one_or_many(y))
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.c_[tree.children_left, tree.children_right]
            itself = np.arange(tree.node_count)[:, None]
            children.append(root + np.where(pairs < 0, itself, pairs))
        return cls(
            depth=int(max(tree.max_depth for tree in trees)),
            roots=roots,
            children=np.concatenate(children),
            split_on=np.concatenate([tree.feature for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            value=np.concatenate([tree.value[:, :, 0] for tree in trees]),
        )

    def predict(self, x: NDArray) -> NDArray:
        x = x.astype(np.float32)  # as scikit-learn compares them
        nodes = np.tile(self.roots, (len(x), 1))  # [month, tree]
        for _ in range(self.depth):
            inputs = np.take_along_axis(x, self.split_on[nodes].clip(0), 1)
            nodes = self.children[nodes, (inputs > self.threshold[nodes]).astype(int)]
        return self.value[nodes].mean(axis=1)


@dataclass(frozen=True)
class Layer:
    weights: Annotated[Array, Dims("input", "output")]
    intercepts: Annotated[Array, Dims("output")]


@dataclass(frozen=True)
class Perceptron:
    """Each layer gives h @ weights + intercepts, and the activation acts between the layers."""

    activation: Literal["tanh", "relu"]
    layers: tuple[Layer, ...]

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, hyperparameters: dict[str, Any]) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        mlp = MLPRegressor(
            hidden_layer_sizes=[hyperparameters["width"]] * hyperparameters["layers"],
            activation=hyperparameters["activation"],
            alpha=hyperparameters["alpha"] / y.shape[1],
            solver="lbfgs",
            max_iter=150,
            random_state=0,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the limit on steps is meant
            mlp.fit(x, _one_or_many(y))
        return cls(hyperparameters["activation"], tuple(map(Layer, mlp.coefs_, mlp.intercepts_)))

    def predict(self, x: NDArray) -> NDArray:
        *hidden, last = self.layers
        for layer in hidden:
            x = x @ layer.weights + layer.intercepts
            x = np.tanh(x) if self.activation == "tanh" else np.maximum(x, 0)
        return x @ last.weights + last.intercepts


def _one_or_many(y: NDArray) -> NDArray:
    """scikit-learn wants a single output flat."""
    return y[:, 0] if y.shape[1] == 1 else y
