"""The standardised precipitation index (McKee, Doesken and Kleist 1993).

SPI = Φ⁻¹(q + (1 - q) G(x)), where q is the share of totals that are zero and G the gamma distribution of the rest.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from downscaler.core.arrays import Array

DROUGHT = -1.0  # SPI below which a month is in drought
_SHAPES = np.geomspace(0.2, 2000, 400)
_STEP, _REACH = 0.004, 6.0  # of the look-up table, in approximate normal scores


def sums_for_fit(totals: NDArray) -> NDArray:
    """[year, ...] to [4, ...]: counts of all and of wet totals, and sums of those and their logarithms.

    Missing totals do not count. The sums of separate samples add.
    """
    wet = totals > 0
    counts = [flags.view(np.uint8).sum(axis=0, dtype=np.uint32) for flags in (np.isfinite(totals), wet)]
    positive = np.fmax(totals, 0)
    total = positive.sum(axis=0, dtype=float)
    positive += ~wet  # so that their logarithm is zero
    return np.array([*counts, total, np.log(positive, out=positive).sum(axis=0, dtype=float)])


@cache
def _table() -> NDArray:
    """[shape, step]: the gamma distribution's exact normal score, by its rough one.

    The rough score of x, for mean μ and shape α, is ((x / μ)^(1/3) - 1 + 1 / 9α) sqrt(9α)
    (Wilson and Hilferty 1931, doi:10.1073/pnas.17.12.684). It costs one cube root.
    """
    rough = np.arange(-_REACH, _REACH + _STEP, _STEP)
    shape = _SHAPES[:, None]
    cube_root = np.maximum(1 - 1 / (9 * shape) + rough / np.sqrt(9 * shape), 0)
    return special.ndtri(special.gammainc(shape, shape * cube_root**3)).clip(-5, 5).astype(np.float32)


@dataclass(frozen=True)
class Spi:
    """A gamma distribution with a mass at zero, for each calendar month and series: arrays are [12, series]."""

    dry_share: Array
    mean: Array  # of the wet totals
    shape: Array

    @classmethod
    def fit(cls, sums: NDArray) -> "Spi":
        """From `sums_for_fit`, by Thom's approximation to maximum likelihood (1958, Mon. Wea. Rev. 86, 117-122).

        shape = (1 + sqrt(1 + 4 A / 3)) / 4 A, where A = log(mean of x) - mean of log x over the wet totals.
        """
        count, wet, total, log_total = sums
        mean = np.maximum(total / np.maximum(wet, 1), 1e-9)
        gap = np.maximum(np.log(mean) - log_total / np.maximum(wet, 1), 1e-9)
        shape = ((1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)).clip(_SHAPES[0], _SHAPES[-1])
        return cls(1 - wet / np.maximum(count, 1), mean, shape)

    def select(self, series: slice | NDArray) -> "Spi":
        return Spi(self.dry_share[:, series], self.mean[:, series], self.shape[:, series])

    @cached_property
    def drought_threshold(self) -> NDArray:
        """Totals below this are droughts. A zero is one only if zeros are rare enough."""
        chance = special.ndtr(DROUGHT)
        of_wet = ((chance - self.dry_share) / np.maximum(1 - self.dry_share, 1e-9)).clip(0, 1)
        threshold = special.gammaincinv(self.shape, of_wet) * self.mean / self.shape
        return np.where(self.dry_share / 2 < chance, np.maximum(threshold, 1e-30), 0).astype(np.float32)

    @cached_property
    def _lookup(self) -> tuple[NDArray, ...]:
        """A total x has the table's flat index slope x^(1/3) + start + row."""
        root = np.sqrt(9 * self.shape)
        row = np.interp(np.log(self.shape), np.log(_SHAPES), np.arange(len(_SHAPES))).round().astype(np.intp)
        slope = root / np.cbrt(self.mean) / _STEP
        start = (_REACH - root + 1 / root) / _STEP + 0.5
        return slope.astype(np.float32), start.astype(np.float32), row * _table().shape[1]

    def index(self, totals: NDArray, wanted: NDArray) -> NDArray:
        """The SPI of [year, 12, series] totals where it is `wanted`, and zero elsewhere.

        A total of zero stands in the middle of the zero mass (Stagge et al. 2015, doi:10.1002/joc.4267).
        Missing totals must not be wanted.
        """
        places = np.flatnonzero(wanted)  # droughts are a sixth of all months, and cube roots are slow
        values, column = totals.take(places), places % self.mean.size
        slope, start, row = (part.take(column) for part in self._lookup)
        steps = (slope * np.cbrt(values) + start).clip(0, _table().shape[1] - 1)
        scores = _table().take(steps.astype(np.intp) + row)
        if (sometimes_dry := self.dry_share > 1e-3).any():
            mixed = np.flatnonzero(sometimes_dry.take(column))
            dry = self.dry_share.take(column[mixed])
            chance = np.where(values[mixed] > 0, dry + (1 - dry) * special.ndtr(scores[mixed]), dry / 2)
            scores[mixed] = special.ndtri(chance)
        index = np.zeros(totals.shape, dtype=np.float32)
        index.reshape(-1)[places] = scores
        return index
