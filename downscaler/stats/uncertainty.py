"""Splitting the spread of projections by its source (after Hawkins and Sutton 2009, doi:10.1175/2009BAMS2607.1)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

DECADE = 10


def split_variance(annual: NDArray, model_of_run: NDArray) -> dict[str, NDArray]:
    """Variances of ten-year means, [year - 9], from `annual` [scenario, run, draw, year].

    A model's forced response is a cubic through its runs' mean. All values must be finite.

    - scenario: the variance over scenarios of the models' mean response.
    - model: the variance over models of their responses, averaged over scenarios.
    - weather: the mean square of the runs' departures from their model's response, the same in all years.
    - downscaling: the variance over a run's draws, averaged over runs and scenarios.
    """
    of_runs = annual.mean(axis=2)
    models, model_of_run = np.unique(model_of_run, return_inverse=True)
    of_models = np.stack([of_runs[:, model_of_run == number].mean(axis=1) for number in range(len(models))], axis=1)
    cubic = np.vander(np.linspace(-1, 1, annual.shape[-1]), 4)
    forced = of_models @ cubic @ np.linalg.pinv(cubic)  # [scenario, model, year]

    draws = annual.shape[2]
    downscaling = _decadal(annual).var(axis=2, ddof=min(1, draws - 1)).mean(axis=(0, 1))
    weather = (_decadal(of_runs - forced[:, model_of_run]) ** 2).mean()
    return {
        "scenario": _decadal(forced).mean(axis=1).var(axis=0),
        "model": _decadal(forced).var(axis=1).mean(axis=0),
        "weather": np.full_like(downscaling, weather),
        "downscaling": downscaling,
    }


def _decadal(annual: NDArray) -> NDArray:
    return sliding_window_view(annual, DECADE, axis=-1).mean(axis=-1)
