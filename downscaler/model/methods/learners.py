"""`svr`, `random-forest` and `mlp`: the learners of Xu et al. (2020), tuned by TPE.

scikit-learn fits them. Only their arrays are kept, since a pickle could run code.
"""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import Regression, Training, fit_with_folds, year_blocks
from downscaler.model.methods.reduced import Reduction
from downscaler.model.predictors.features import Features

VARIANCE, FOLDS = 0.95, 10
_MODES = 12
_TRIALS_AT_ONCE = 4  # fixed, so that the search does not depend on the number of workers

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Search:
    study: Any  # Optuna's
    pending: list[dict[str, Any]]  # the settings of its last trials, whose errors are not yet known


def _new_study() -> Any:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=8, constant_liar=True))
    optuna.logging.set_verbosity(verbosity)
    return study


def _told(search: Search, errors: list[list[float]]) -> Any:
    study = deepcopy(search.study)  # a task may run twice
    for number, parts in enumerate(errors, len(study.trials) - len(errors)):
        study.tell(number, sum(parts))
    return study


def _reduced(data: Training) -> tuple[NDArray, NDArray]:
    return Reduction.fit(data, modes=_MODES, variance=VARIANCE)[1:]


@dataclass(frozen=True)
class Learner(Regression):
    reduction: Reduction
    settings: dict[str, Any]
    arrays: Arrays

    @staticmethod
    @abstractmethod
    def suggest(trial: Any) -> None:
        """Draw the settings of an Optuna trial."""

    @staticmethod
    @abstractmethod
    def learn(x: NDArray, y: NDArray, settings: dict[str, Any]) -> Arrays: ...

    @staticmethod
    @abstractmethod
    def apply(arrays: Arrays, x: NDArray) -> NDArray: ...

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        reduced, blocks = tasks(_reduced, tasks.shared(data)), year_blocks(data.months, FOLDS)
        search: Delayed | None = None
        errors: list[list[Delayed]] = []
        for done in range(0, options.trials, _TRIALS_AT_ONCE):
            count = min(_TRIALS_AT_ONCE, options.trials - done)
            search = tasks(cls.ask, search, errors, count)
            # In halves, since some settings take ten times as long as others.
            errors = [
                [tasks(cls.error, reduced, search, trial, blocks[half::2]) for half in (0, 1)] for trial in range(count)
            ]
        return fit_with_folds(tasks(cls.best_fit, search, errors), data, tasks)

    @classmethod
    def ask(cls, search: Search | None, errors: list[list[float]], count: int) -> Search:
        study = _told(search, errors) if search else _new_study()
        trials = [study.ask() for _ in range(count)]
        for trial in trials:
            cls.suggest(trial)
        return Search(study, [trial.params for trial in trials])

    @classmethod
    def error(cls, reduced: tuple[NDArray, NDArray], search: Search, trial: int, blocks: list[NDArray]) -> float:
        (x, y), settings = reduced, search.pending[trial]
        return float(sum(((cls.apply(cls.learn(x[~b], y[~b], settings), x[b]) - y[b]) ** 2).sum() for b in blocks))

    @classmethod
    def best_fit(cls, search: Search, errors: list[list[float]]) -> Callable[[Training], Self]:
        return partial(cls.on, _told(search, errors).best_params)

    @classmethod
    def on(cls, settings: dict[str, Any], data: Training) -> Self:
        reduction, x, y = Reduction.fit(data, modes=_MODES, variance=VARIANCE)
        return cls(reduction, settings, cls.learn(x, y, settings))

    def predict(self, features: Features) -> NDArray:
        return self.reduction.restore(self.apply(self.arrays, self.reduction.inputs(features)), features)

    def describe(self) -> dict[str, Any]:
        return {"principal_components": self.reduction.components.shape[1], **self.settings}


def _one_or_many(y: NDArray) -> NDArray:
    """scikit-learn wants a single output flat."""
    return y[:, 0] if y.shape[1] == 1 else y


@dataclass(frozen=True)
class Svr(Learner):
    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_float("C", 0.05, 30, log=True)
        trial.suggest_float("gamma", 0.003, 1, log=True)
        trial.suggest_float("epsilon", 0.02, 0.5, log=True)

    @staticmethod
    def learn(x: NDArray, y: NDArray, settings: dict[str, Any]) -> Arrays:
        from sklearn.svm import SVR

        kernel, sizes = np.exp(-settings["gamma"] * cdist(x, x, "sqeuclidean")), y.std(axis=0) + 1e-12
        weights, intercepts = np.zeros_like(y), np.zeros(y.shape[1])
        for mode, size in enumerate(sizes):
            svr = SVR(kernel="precomputed", C=settings["C"], epsilon=settings["epsilon"]).fit(kernel, y[:, mode] / size)
            weights[svr.support_, mode], intercepts[mode] = (svr.dual_coef_[0] * size, svr.intercept_[0] * size)
        return {"points": x, "gamma": np.array(settings["gamma"]), "weights": weights, "intercepts": intercepts}

    @staticmethod
    def apply(arrays: Arrays, x: NDArray) -> NDArray:
        return (
            np.exp(-arrays["gamma"] * cdist(x, arrays["points"], "sqeuclidean")) @ arrays["weights"]
            + arrays["intercepts"]
        )


@dataclass(frozen=True)
class RandomForest(Learner):
    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_int("n_estimators", 30, 150, log=True)
        trial.suggest_int("max_depth", 3, 16)
        trial.suggest_int("min_samples_leaf", 1, 8, log=True)
        trial.suggest_float("max_features", 0.3, 1)

    @staticmethod
    def learn(x: NDArray, y: NDArray, settings: dict[str, Any]) -> Arrays:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(random_state=0, **settings).fit(x, _one_or_many(y))
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        # A leaf is its own child, so that all trees can be walked for the same number of steps.
        children = [
            root
            + np.where(
                t.children_left[:, None] < 0, np.arange(t.node_count)[:, None], np.c_[t.children_left, t.children_right]
            )
            for root, t in zip(roots, trees, strict=False)
        ]
        joined = {
            name: np.concatenate([getattr(tree, name) for tree in trees]) for name in ("feature", "threshold", "value")
        }
        depth = np.array(max(tree.max_depth for tree in trees))
        return joined | {"roots": roots[:-1], "children": np.concatenate(children), "depth": depth}

    @staticmethod
    def apply(arrays: Arrays, x: NDArray) -> NDArray:
        nodes, x = np.tile(arrays["roots"], (len(x), 1)), x.astype(np.float32)
        for _ in range(arrays["depth"]):
            values = np.take_along_axis(x, arrays["feature"][nodes].clip(0), 1)
            nodes = arrays["children"][nodes, (values > arrays["threshold"][nodes]).astype(int)]
        return arrays["value"][nodes, :, 0].mean(axis=1)


@dataclass(frozen=True)
class Mlp(Learner):
    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_int("width", 8, 64, log=True)
        trial.suggest_int("layers", 1, 2)
        trial.suggest_categorical("activation", ["tanh", "relu"])
        trial.suggest_float("alpha", 0.01, 10, log=True)

    @staticmethod
    def learn(x: NDArray, y: NDArray, settings: dict[str, Any]) -> Arrays:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        mlp = MLPRegressor(
            hidden_layer_sizes=[settings["width"]] * settings["layers"], activation=settings["activation"],
            alpha=settings["alpha"] / y.shape[1], solver="lbfgs", max_iter=150, random_state=0,
        )  # fmt: skip
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the limit on steps is meant
            mlp.fit(x, _one_or_many(y))
        layers = {f"layer {n}": np.vstack(pair) for n, pair in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True))}
        return layers | {"tanh": np.array(settings["activation"] == "tanh")}

    @staticmethod
    def apply(arrays: Arrays, x: NDArray) -> NDArray:
        for number in range(len(arrays) - 1):
            if number:
                x = np.tanh(x) if arrays["tanh"] else np.maximum(x, 0)
            x = x @ arrays[f"layer {number}"][:-1] + arrays[f"layer {number}"][-1]
        return x
