"""Bayesian model averaging (Raftery et al. 2005, doi:10.1175/MWR2906.1)."""

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS, _TOLERANCE = 5000, 1e-9


def bma_weights(forecasts: NDArray, observed: NDArray) -> NDArray:
    """The w that maximise the likelihood of Σ w_k N(y | f_k, σ_k²), by expectation-maximisation.

    `forecasts` are [model, sample] and `observed` [sample], both finite; the result is [model].
    Each step takes z_k, model k's share of the density at each sample, and sets

        w_k = mean of z_k,   σ_k² = Σ z_k (y - f_k)² / Σ z_k.
    """
    squares = (forecasts - observed) ** 2
    floor = 1e-4 * observed.var() + 1e-12  # or one lucky month could take a model's whole weight
    weights = np.full(len(forecasts), 1 / len(forecasts))
    variance = squares.mean(axis=1) + floor
    previous = -np.inf
    for _ in range(_MOST_STEPS):
        density = (weights / np.sqrt(variance))[:, None] * np.exp(-0.5 * squares / variance[:, None]) + 1e-300
        share = density / density.sum(axis=0)
        weights = share.mean(axis=1)
        variance = np.maximum((share * squares).sum(axis=1) / share.sum(axis=1), floor)
        log_likelihood = np.log(density.sum(axis=0)).mean()
        if log_likelihood - previous < _TOLERANCE:
            break
        previous = log_likelihood
    return weights


def precipitation_weights(forecasts: NDArray, observed: NDArray) -> NDArray:
    """Model averaging on cube roots, which are nearly Gaussian, with each model's mean scaled out.

    `forecasts` are [model, sample] and `observed` [sample], both finite.
    """
    scaled = forecasts * observed.mean() / forecasts.mean(axis=1, keepdims=True)
    return bma_weights(np.cbrt(scaled), np.cbrt(observed))
