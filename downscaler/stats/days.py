"""Statistics of daily series, [day, place], by calendar year. The indices are those of Zhang et al. (2011,
doi:10.1002/wcc.147)."""

import numpy as np
from numpy.typing import NDArray

from downscaler.core.bands import in_stretches
from downscaler.stats.groups import area_mean

WET_DAY = 1.0  # mm, or more
LEAST_SHARE_OF_DAYS = 0.88  # for a gauge, or one of its years, to be scored
NINE = (
    "wet_day_share", "rx1day", "rx5day", "q999", "basin_rx1day", "basin_rx3day", "longest_dry_spell",
    "lag_1_correlation", "site_correlation",
)  # fmt: skip


def running_total(values: NDArray, days: int) -> NDArray:
    """Of each day and those before it. The first rows have fewer."""
    total = values.copy() if days > 1 else values
    for lag in range(1, days):
        total[lag:] += values[:-lag]
    return total


def dry_spell(pr: NDArray) -> NDArray:
    """How many days in a row, up to each, have had less than 1 mm. A missing day ends a spell."""
    count = np.arange(1, len(pr) + 1, dtype=np.int16)[:, None]
    return count - np.maximum.accumulate(count * ~(pr < WET_DAY), axis=0)


def nine_statistics(pr: NDArray, months: NDArray, area: NDArray) -> NDArray:
    """Those of `NINE`, from mm/day with gaps. Each is a mean over the sites, or their pairs, or of the basin's mean.

    A yearly figure is a mean over the years that have 88% of their days. One that is undefined is NaN.
    """
    rows, known = in_stretches(months, 1), np.isfinite(pr)
    basin, zeroed = area_mean(pr, area)[:, None], np.nan_to_num(pr)

    def yearly(values: NDArray, maxima: list[NDArray]) -> float:
        whole = np.array([np.isfinite(values[year]).mean(axis=0) >= LEAST_SHARE_OF_DAYS for year in rows])
        return _mean(_ratio(np.sum(maxima * whole, axis=0), whole.sum(axis=0)))

    def wettest(values: NDArray, days: int) -> float:
        total = running_total(np.nan_to_num(values), days)
        return yearly(values, [total[year].max(axis=0) for year in rows])

    anomalies = np.where(known, pr - _ratio(zeroed.sum(axis=0), known.sum(axis=0)), 0)
    scores = np.nan_to_num(_ratio(anomalies, np.sqrt(_ratio((anomalies**2).sum(axis=0), known.sum(axis=0)))))
    between = _ratio(scores.T @ scores, known.T.astype(np.float32) @ known)
    return np.array(
        [
            _mean(_ratio((pr >= WET_DAY).sum(axis=0), known.sum(axis=0))),
            wettest(pr, 1),
            wettest(pr, 5),
            _mean(
                np.array([np.quantile(site[has], 0.999) for site, has in zip(pr.T, known.T, strict=True) if has.any()])
            ),
            wettest(basin, 1),
            wettest(basin, 3),
            yearly(pr, [dry_spell(pr[year]).max(axis=0) for year in rows]),
            _mean(_ratio((scores[1:] * scores[:-1]).sum(axis=0), (known[1:] & known[:-1]).sum(axis=0))),
            _mean(between[np.triu_indices(len(between), 1)]),
        ]
    )


def mean_relative_error(found: NDArray, wanted: NDArray) -> float:
    """The mean of |found / wanted - 1| over the statistics that are defined."""
    return _mean(np.abs(_ratio(found - wanted, np.abs(wanted))))


def well_recorded(values: NDArray) -> NDArray:
    """[place]: those with 88% of the days, or else the most complete."""
    share = np.isfinite(values).mean(axis=0)
    return share >= min(LEAST_SHARE_OF_DAYS, share.max())


def _ratio(total: NDArray, count: NDArray) -> NDArray:
    return total / np.where(count > 0, count, np.nan).astype(np.float32)


def _mean(values: NDArray) -> float:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else np.nan
