"""`svr`, `random-forest` and `mlp`: the learners of Xu et al. (2020), tuned by TPE."""

from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.tasks import Tasks
from downscaler.model.methods.base import Regression, Training, fit_with_folds, year_blocks
from downscaler.model.methods.estimators import Estimator, Forest, Perceptron, SupportVectors
from downscaler.model.methods.reduced import Reduction
from downscaler.model.predictors.features import Features

VARIANCE, FOLDS = 0.95, 10
_MODES = 12
_TRIALS_AT_ONCE = 4  # fixed, so that the search does not depend on the number of workers


@dataclass(frozen=True)
class Search:
    study: Any  # Optuna's
    pending: list[dict[str, Any]]  # the hyperparameters of its last trials, whose errors are not yet known


def _new_study() -> Any:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=8, constant_liar=True))
    optuna.logging.set_verbosity(verbosity)
    return study


def _told(search: Search, errors: list[list[float]]) -> Any:
    """The study, once it knows its pending trials' errors."""
    study = deepcopy(search.study)  # a task may run twice
    for number, parts in enumerate(errors, len(study.trials) - len(errors)):
        study.tell(number, sum(parts))
    return study


def _reduced(data: Training) -> tuple[NDArray, NDArray]:
    return Reduction.fit(data, modes=_MODES, variance=VARIANCE)[1:]


@dataclass(frozen=True)
class Learner(Regression):
    """From the features' principal components to the leading EOFs of the anomalies."""

    estimator_class: ClassVar[type[Estimator]]
    reduction: Reduction
    hyperparameters: dict[str, Any]
    estimator: Estimator

    @staticmethod
    @abstractmethod
    def suggest(trial: Any) -> None:
        """Draw the hyperparameters of an Optuna trial."""

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        reduced, blocks = tasks(_reduced, tasks.shared(data)), year_blocks(data.months, FOLDS)
        search: Delayed | None = None
        errors: list[list[Delayed]] = []
        for done in range(0, options.trials, _TRIALS_AT_ONCE):
            count = min(_TRIALS_AT_ONCE, options.trials - done)
            search = tasks(cls.ask, search, errors, count)
            # In halves, since some trials take ten times as long as others.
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
        """A pending trial's sum of squared errors, over blocks of years that are held out in turn."""
        x, y = reduced
        total = 0.0
        for block in blocks:
            estimator = cls.estimator_class.fit(x[~block], y[~block], search.pending[trial])
            total += float(((estimator.predict(x[block]) - y[block]) ** 2).sum())
        return total

    @classmethod
    def best_fit(cls, search: Search, errors: list[list[float]]) -> Callable[[Training], Self]:
        return partial(cls.on, _told(search, errors).best_params)

    @classmethod
    def on(cls, hyperparameters: dict[str, Any], data: Training) -> Self:
        reduction, x, y = Reduction.fit(data, modes=_MODES, variance=VARIANCE)
        return cls(reduction, hyperparameters, cls.estimator_class.fit(x, y, hyperparameters))

    def predict(self, features: Features) -> NDArray:
        return self.reduction.restore(self.estimator.predict(self.reduction.inputs(features)), features)

    def describe(self) -> dict[str, Any]:
        return {"principal_components": self.reduction.components.shape[1], **self.hyperparameters}


@dataclass(frozen=True)
class Svr(Learner):
    estimator_class = SupportVectors
    estimator: SupportVectors

    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_float("C", 0.05, 30, log=True)
        trial.suggest_float("gamma", 0.003, 1, log=True)
        trial.suggest_float("epsilon", 0.02, 0.5, log=True)


@dataclass(frozen=True)
class RandomForest(Learner):
    estimator_class = Forest
    estimator: Forest

    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_int("n_estimators", 30, 150, log=True)
        trial.suggest_int("max_depth", 3, 16)
        trial.suggest_int("min_samples_leaf", 1, 8, log=True)
        trial.suggest_float("max_features", 0.3, 1)


@dataclass(frozen=True)
class Mlp(Learner):
    estimator_class = Perceptron
    estimator: Perceptron

    @staticmethod
    def suggest(trial: Any) -> None:
        trial.suggest_int("width", 8, 64, log=True)
        trial.suggest_int("layers", 1, 2)
        trial.suggest_categorical("activation", ["tanh", "relu"])
        trial.suggest_float("alpha", 0.01, 10, log=True)
