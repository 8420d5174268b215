"""The GPs as stock GPflow `GPR`s. Those that would take hours are timed on a part, as each function says."""

from functools import reduce
from operator import add

import gpflow
import numpy as np
from gpflow.kernels import Linear, Matern32, Periodic, SquaredExponential
from sklearn.decomposition import PCA

from benchmarks.common import timed

BASIN_POINTS = 2000
_TIMED_FITS = 2


def optimised(x, y, kernel, **options):
    model = gpflow.models.GPR((x, y[:, None]), kernel)
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables, options=options)
    return model


def _seasonal():
    periodic = Periodic(SquaredExponential(active_dims=[0]), period=1.0)
    gpflow.set_trainable([periodic.period, periodic.base_kernel.variance], False)
    return periodic


def additive(x, y, *, spatial):
    """The columns are time, the features and, if `spatial`, latitude and longitude."""
    features = range(1, x.shape[1] - 2 * spatial)
    terms = [_seasonal() * Matern32(active_dims=[0]), *(Matern32(active_dims=[column]) for column in features)]
    terms += [Matern32(lengthscales=[1.0, 1.0], active_dims=[features.stop, features.stop + 1])] * spatial
    # Left to converge, the basin's fit runs for more than nine minutes; the limit favours it.
    return optimised(x, y, reduce(add, terms), **({"maxiter": 50} if spatial else {}))


def _columns(data):
    """[month, site, column]: time, coarse precipitation at the site, the other scores, and the place."""
    local = np.log(data.coarse_pr.values + 0.01)
    local = (local - local.mean(axis=0)) / local.std(axis=0)
    shared = [values[:, None] / values.std() for values in data.x[:, -7:].T]
    time = np.arange(len(local))[:, None] / 12
    return np.stack(np.broadcast_arrays(time, local, *shared, data.pr["lat"].values, data.pr["lon"].values), axis=-1)


def _linear(columns):
    features = list(range(1, columns))
    return Linear(active_dims=features) + _seasonal() * Linear(active_dims=features)


def mode_seconds(data):
    """One leading mode, in five folds and on all years."""
    x, scores = np.c_[np.arange(len(data.x)) / 12, data.x], PCA(_TIMED_FITS, whiten=True).fit_transform(data.y)
    return 6 * np.mean([timed(optimised, x, score, _linear(x.shape[1]))[0] for score in scores.T])


def modal_seconds(data):
    """A GP for each site, linear in its own cell, the coarse field's leading scores and the other predictors.

    Scaled from two sites to all, without held-out predictions.
    """
    x, sites = _columns(data), np.linspace(0, data.y.shape[1] - 1, _TIMED_FITS).astype(int)

    def seconds(site):
        inputs = np.c_[x[:, site, :-2], data.x[:, :12]]
        return timed(optimised, inputs, data.y[:, site], _linear(inputs.shape[1]))[0]

    return data.y.shape[1] * np.mean([seconds(site) for site in sites])


def single_location_seconds(data):
    """Scaled from two sites to all, without held-out predictions."""
    x, sites = _columns(data)[..., :-2], np.linspace(0, data.y.shape[1] - 1, _TIMED_FITS).astype(int)
    return data.y.shape[1] * np.mean([timed(additive, x[:, n], data.y[:, n], spatial=False)[0] for n in sites])


def basin_seconds(data):
    """On 2,000 of the values, and not scaled up."""
    rows = np.random.default_rng(0).choice(data.y.size, BASIN_POINTS, replace=False)
    return timed(additive, _columns(data).reshape(data.y.size, -1)[rows], data.y.ravel()[rows], spatial=True)[0]
