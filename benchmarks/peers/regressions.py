"""Each regression by scikit-learn or xsdba: tuned, fitted, and predicting each of five blocks of years unseen."""

import warnings

import numpy as np
import optuna
import xsdba
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from downscaler.job import Method
from downscaler.model.methods.registry import method_named

_ERROR = "neg_mean_squared_error"
_LEARNERS = {
    "svr": lambda **settings: MultiOutputRegressor(SVR(**settings)),
    "random-forest": lambda **settings: RandomForestRegressor(random_state=0, **settings),
    "mlp": lambda width, layers, activation, alpha: MLPRegressor(
        hidden_layer_sizes=[width] * layers, activation=activation, alpha=alpha / 12, solver="lbfgs", max_iter=150,
        random_state=0,
    ),
}  # fmt: skip


def fitted(model, data):
    """The held-out predictions."""
    model.fit(data.x, data.y)
    return cross_val_predict(model, data.x, data.y, cv=KFold(5), n_jobs=2)


def modes(count):
    return PCA(count, random_state=0)


def pcr(data):
    return fitted(make_pipeline(PCA(0.98), LinearRegression()), data)


def pls(data):
    count = min(100, data.y.shape[1], len(data.y) // 2)
    search = GridSearchCV(
        PLSRegression(scale=False), {"n_components": range(1, data.x.shape[1] + 1)}, scoring=_ERROR, n_jobs=2
    )
    search.fit(data.x, modes(count).fit_transform(data.y))
    return fitted(
        TransformedTargetRegressor(search.best_estimator_, transformer=modes(count), check_inverse=False), data
    )


def learner(name, data):
    """The same space, sampler, trials and folds as ours."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    x, y = PCA(0.95).fit_transform(data.x), modes(12).fit_transform(data.y)
    x, y = (part / np.sqrt(part.var(axis=0).sum()) for part in (x, y))
    sizes, folds = y.std(axis=0) if name == "svr" else 1, KFold(min(10, len(set(data.years))))

    def score(trial):
        method_named(name).suggest(trial)
        return -cross_val_score(
            _LEARNERS[name](**trial.params), x, y / sizes, cv=folds, scoring=_ERROR, n_jobs=2
        ).mean()

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=8))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        study.optimize(score, Method().trials)
        best = make_pipeline(PCA(0.95), _LEARNERS[name](**study.best_params))
        return fitted(TransformedTargetRegressor(best, transformer=modes(12), check_inverse=False), data)


def trained_qdm(data):
    ref, hist = (part.reset_coords(drop=True).assign_attrs(units="mm/d") for part in (data.pr, data.coarse_pr))
    return xsdba.QuantileDeltaMapping.train(ref, hist, nquantiles=20, kind="*", group="time.month")


def qdm(data):
    trained_qdm(data)
    parts = []
    for block in np.array_split(np.unique(data.years), 5):
        unseen = np.isin(data.years, block)
        coarse = data.coarse_pr[unseen].reset_coords(drop=True).assign_attrs(units="mm/d")
        parts.append(trained_qdm(data.during(~unseen)).adjust(coarse).transpose("time", ...).values)
    return np.nan_to_num(np.concatenate(parts))


def bcsd(data):
    """The ratio of coarse precipitation at the site to its normal, times the site's, with held-out predictions."""

    def factors(rows):
        observed, coarse = (part[rows].groupby("time.month").mean() for part in (data.pr, data.coarse_pr))
        return observed / coarse

    factors(slice(None))
    years = np.unique(data.years)
    blocks = (np.isin(data.years, block) for block in np.array_split(years, 5))
    return np.concatenate([data.coarse_pr[block].groupby("time.month") * factors(~block) for block in blocks])
