"""The members' mean and share of dry months beside the observed, by site and calendar month."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler.core.calendars import SEASON_OF_MONTH, SEASONS, calendar_month, days_in, months_of
from downscaler.model.members import Sampler
from downscaler.model.trained import Model
from downscaler.products.skill.sums import Sums
from downscaler.stats.groups import area_mean

# A member keeps its draw of the fit's uncertainty, so many short ones give a surer mean than a few long ones.
BATCHES, _MEMBERS, _YEARS = 10, 4, 10
_LEVELS = (0, 0.05, 0.5, 0.95, 1)  # of the quantiles over sites and seasons
_DAYS = days_in(months_of((2001, 2001)))[:, None]


@dataclass(frozen=True)
class Climate:
    """Sums by calendar month, each [12, site] float32. A dry month has exactly no precipitation."""

    count: NDArray
    total: NDArray
    dry: NDArray

    @classmethod
    def of(cls, values: NDArray, months: NDArray, keep: NDArray | bool = True) -> "Climate":
        """Of the rows to `keep` of [month, site]. Missing values do not count."""
        sums = np.zeros((3, 12, values.shape[1]), np.float32)
        for month in range(12):
            part = values[(calendar_month(months) == month) & keep]
            sums[:, month] = np.isfinite(part).sum(axis=0), np.nansum(part, 0, float), (part == 0).sum(axis=0)
        return cls(*sums)

    def __add__(self, other: "Climate") -> "Climate":
        return Climate(self.count + other.count, self.total + other.total, self.dry + other.dry)

    @property
    def mean(self) -> NDArray:
        return _ratio(self.total, self.count)

    @property
    def dry_share(self) -> NDArray:
        return _ratio(self.dry, self.count)


def held_out_climates(sums: Sums) -> tuple[Climate, Climate]:
    """The members' and the observed, both over the values that were observed."""
    totals = sums.by_calendar_month
    return Climate(totals["count"], totals["x"], totals["dry_x"]), Climate(
        totals["count"], totals["y"], totals["dry_y"]
    )


def simulated_climate(model: Model, seed: int, batch: int) -> Climate:
    """Of one batch of the model's simulated present day."""

    def of_member(member: int) -> Climate:
        key = seed, "present-day climate", batch, member
        sampler = Sampler.present_day(model, _YEARS, *key)
        return Climate.of(sampler.draw(key), sampler.months)

    return sum(map(of_member, range(1, _MEMBERS)), of_member(0))


def relative_bias(members: Climate, observed: Climate) -> NDArray:
    """[12, site]: the members' mean over the observed, less one. NaN where nothing was observed to fall."""
    return _ratio(members.mean, observed.mean) - 1


def three_month_bias(members: Climate, observed: Climate) -> NDArray:
    """[12, site]: the relative bias of the total of each three months in a row, by the first of them."""

    def totals(climate: Climate) -> NDArray:
        return np.sum([np.roll(_DAYS * climate.mean, -later, axis=0) for later in range(3)], axis=0)

    return _ratio(totals(members), totals(observed)) - 1


def basin_bias(members: Climate, observed: Climate, area: NDArray) -> NDArray:
    """[12]: the relative bias of the area mean of the sites' means, over the sites that have observations."""
    basin = (area_mean(np.where(observed.count > 0, climate.mean, np.nan), area) for climate in (members, observed))
    return _ratio(*basin) - 1


def summarise(members: Climate, observed: Climate, area: NDArray) -> dict[str, Any]:
    """As skill.json holds it. Dry shares weigh each site and calendar month by its number of observations."""
    dry_share = {}
    for number, season in enumerate(SEASONS):
        rows = number == SEASON_OF_MONTH
        if count := observed.count[rows].sum(dtype=float):
            dry_share[season] = {
                name: float(np.nansum(climate.dry_share[rows] * observed.count[rows], dtype=float) / count)
                for name, climate in (("members", members), ("observed", observed))
            }
    return {
        "basin_relative_bias": basin_bias(members, observed, area).tolist(),
        "quantile_levels": list(_LEVELS),
        "three_month_bias": _quantiles(three_month_bias(members, observed)),
        "dry_share": dry_share,
    }


def summarise_simulation(batches: Sequence[Climate], observed: Climate, area: NDArray) -> dict[str, Any]:
    """With the standard errors that the simulation's length leaves: those of the mean of the batches."""

    def error(of_batches: list[NDArray]) -> NDArray:
        return np.std(of_batches, axis=0, ddof=1) / np.sqrt(len(batches))

    return summarise(pooled(batches), observed, area) | {
        "basin_relative_bias_error": error([basin_bias(batch, observed, area) for batch in batches]).tolist(),
        "three_month_bias_error": _quantiles(error([three_month_bias(batch, observed) for batch in batches])),
        "simulated_years": len(batches) * _MEMBERS * _YEARS,
    }


def pooled(batches: Sequence[Climate]) -> Climate:
    return sum(batches[1:], batches[0])


def _ratio(above: NDArray, below: NDArray) -> NDArray:
    return above / np.where(below > 0, below, np.nan)


def _quantiles(values: NDArray) -> list[float]:
    finite = values[np.isfinite(values)]
    return np.quantile(finite, _LEVELS).tolist() if len(finite) else [np.nan] * len(_LEVELS)
