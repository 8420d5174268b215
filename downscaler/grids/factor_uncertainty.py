"""How far a correction's factors may be off, and each member's own draw of that."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy import special

from downscaler.core.arrays import Array, Dims
from downscaler.core.bands import Selection
from downscaler.core.calendars import calendar_month
from downscaler.core.randomness import Key, stream
from downscaler.core.regions import Regions

_DRAWS = 400  # behind the spread of a region's total
_ENDS = np.array([0.05, 0.95])


@dataclass(frozen=True)
class FactorUncertainty:
    """The error of the log factor: e[m, s] = spread[m, s] (seasons Z patterns)[m, s], with Z standard normal.

    The rows of `seasons` and the columns of `patterns` have length one, so that e has exactly that spread.
    """

    spread: Annotated[Array, Dims("calendar_month", "site")]
    seasons: Annotated[Array, Dims("calendar_month", "season_mode")]
    patterns: Annotated[Array, Dims("mode", "site")]
    normal: Annotated[Array, Dims("calendar_month", "site", units="mm")]  # corrected; zero where there is no record
    # Where a range was stated: the basin's weights, and its equally likely totals over their mean, ascending.
    basin: Annotated[Array | None, Dims("site")] = None
    totals: Annotated[Array | None, Dims("quantile")] = None

    def draw(self, run: Key, draw: int) -> NDArray:
        """[12, site] float32: a member's lasting factors on the corrected precipitation, exp(e - spread² / 2).

        Their expectation is one. Draws 0 and 1, 2 and 3, ... have opposite e, so that a few already average near it.
        Under a stated range they are scaled to one of `totals`, which a linear condition on e would overshoot.
        """
        rng, sign = stream(*run, "correction", draw // 2), -1 if draw % 2 else 1
        white = rng.standard_normal((self.seasons.shape[1], len(self.patterns)))
        error = self.spread * ((sign * self.seasons @ white).astype(np.float32) @ self.patterns)
        factors = np.exp(error - self.spread**2 / 2)
        if self.basin is not None and self.totals is not None:
            total = self.totals[::sign][rng.integers(len(self.totals))]
            factors *= total / np.average(factors, weights=self.normal * self.basin)
        return factors.astype(np.float32)

    def of_totals(self, regions: Regions, run: Key = ("any run",), draws: int = _DRAWS) -> NDArray:
        """[draw, region]: what members' factors do to the regions' yearly totals."""
        totals = [regions.mean((self.draw(run, draw) * self.normal).sum(axis=0)) for draw in range(draws)]
        return (np.array(totals) + 1e-9) / (regions.mean(self.normal.sum(axis=0)) + 1e-9)

    def of_months(self, regions: Regions, run: Key, draws: int) -> NDArray:
        """[draw, 12, region]: the same for their monthly means."""
        means = [regions.mean(self.draw(run, draw) * self.normal) for draw in range(draws)]
        return (np.array(means) + 1e-9) / (regions.mean(self.normal) + 1e-9)

    def interval_in(self, regions: Regions) -> NDArray:
        """[2, region]: the 90% interval of that."""
        return np.quantile(self.of_totals(regions), _ENDS, axis=0)

    def interval_at(self, sites: Selection) -> NDArray:
        """[2, site]: the same, with a site's total taken as log-normal. Its months count by their precipitation."""
        shares = self.normal[:, sites] + 1e-9
        spread = np.linalg.norm(self.seasons.T @ (self.spread[:, sites] * shares / shares.sum(axis=0)), axis=0)
        return np.exp(special.ndtri(_ENDS)[:, None] * spread - spread**2 / 2)


def scaled(values: NDArray, months: NDArray, factors: NDArray | None, *, power: int = 1) -> NDArray:
    """[month, site] with a member's [12, site] factors, if it has any; or, at the power -1, without them."""
    return values if factors is None else values * (factors**power)[calendar_month(months)]


def unit_columns(patterns: NDArray) -> NDArray:
    return (patterns / np.linalg.norm(patterns, axis=0)).astype(np.float32)
