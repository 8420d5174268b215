"""Pilot draws, by which a margin is solved under any weather with no formula for its mean."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from downscaler.core.randomness import Key
from downscaler.model.emulator import Emulator
from downscaler.model.margins import threshold_for
from downscaler.model.predictors.features import Features


class Pilots:
    """Draws of one calendar month at a time, with stratified noise. They are [pilot, year, site].

    The second half of `weathers` mirrors the first, as the noise does, so that all that is linear cancels.
    """

    def __init__(self, emulator: Emulator, weathers: Sequence[Features], key: Key = ()) -> None:
        self.emulator, self.weathers = emulator, weathers
        self._white = cache(partial(emulator.residuals.noise.stratified, key=key))

    def _features(self, rows: NDArray) -> Features:
        return Features.stacked([weather.during(rows) for weather in self.weathers])

    def latent(self, rows: NDArray) -> NDArray:
        given = self.emulator.given(self._features(rows))
        white = self._white(len(self.weathers) // 2, int(rows.sum()))
        latent = given.spread.reshape(white.shape)
        latent *= white
        latent += given.mean.reshape(white.shape)
        return latent

    def threshold(self, latent: NDArray, dry_share: NDArray) -> NDArray:
        """[site]."""
        return threshold_for(dry_share, latent.reshape(-1, latent.shape[2]), self.emulator.residuals.warp)

    def expected(self, latent: NDArray, rows: NDArray, threshold: NDArray) -> NDArray:
        """[year, site] mean precipitation. `latent` is used up, and `threshold` is [12, site]."""
        drawn = self.emulator.precipitation(latent.reshape(-1, latent.shape[2]), self._features(rows), threshold)
        return drawn.reshape(latent.shape).mean(axis=0)


def factor_for(wanted: NDArray, found: NDArray) -> NDArray:
    """Their ratio, and 0 where nothing is drawn."""
    return np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
