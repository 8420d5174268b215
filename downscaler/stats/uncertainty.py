"""Splitting the spread of projections by its source (after Hawkins and Sutton 2009)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

DECADE = 10


def split_variance(annual: NDArray, model_of_run: NDArray) -> dict[str, NDArray]:
    """Variances of ten-year means, [year - 9], from `annual` [scenario, run, draw, year].

    A model's forced response is a cubic through its runs' mean. Weather is the runs' departure
    from it, and downscaling the draws' departure from their run.
    """
    time = np.linspace(-1, 1, annual.shape[-1])
    basis = np.vander(time, 4)
    of_runs = annual.mean(axis=2)
    models, model_of_run = np.unique(model_of_run, return_inverse=True)
    of_models = np.stack([of_runs[:, model_of_run == number].mean(axis=1) for number in range(len(models))], axis=1)
    forced = of_models @ basis @ np.linalg.pinv(basis)

    def decadal(values: NDArray) -> NDArray:
        return sliding_window_view(values, DECADE, axis=-1).mean(axis=-1)

    draws = annual.shape[2]
    downscaling = decadal(annual).var(axis=2, ddof=min(1, draws - 1)).mean(axis=(0, 1))
    weather = (decadal(of_runs - forced[:, model_of_run]) ** 2).mean()
    return {
        "scenario": decadal(forced).mean(axis=1).var(axis=0),
        "model": decadal(forced).var(axis=1).mean(axis=0),
        "weather": np.full_like(downscaling, weather),
        "downscaling": downscaling,
    }
