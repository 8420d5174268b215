"""The model of days: a library of real weather, and how it is fitted to a member's months."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from downscaler.core.arrays import Array, Dims
from downscaler.core.bands import in_stretches
from downscaler.core.calendars import calendar_month
from downscaler.core.randomness import stream
from downscaler.core.sites import Sites
from downscaler.inputs.target import Record
from downscaler.model.daily.amounts import LatentDays, sharpened
from downscaler.model.daily.analogues import Analogues
from downscaler.model.daily.months import at_sites, in_month, table_of
from downscaler.model.daily.observed import ObservedDays, daily_variables
from downscaler.model.daily.storms import PER_KELVIN
from downscaler.model.daily.temperature import TemperatureDays
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.groups import monthly_mean

_SITES_SAMPLED = 64  # for choosing analogues
_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one
_TRIAL_WARMING = 3.0  # K, at which the sharpening is solved for
_MOST_SHARPENING = 0.15  # where months have only a storm or two, no power can make them much larger


@dataclass(frozen=True)
class DayModel:
    sites: Sites
    latent: LatentDays
    temperature: TemperatureDays | None
    analogues: Analogues
    sample: Annotated[Array, Dims("sampled_site")]
    factor: Annotated[Array, Dims("calendar_month", "site")]  # the monthly target's precipitation over the days'
    normal_tas: Annotated[Array, Dims("calendar_month", units="K")]  # of the sample; zero without temperature
    sharpening: float  # the logarithm of the power, per kelvin

    @property
    def variables(self) -> tuple[str, ...]:
        temperature = self.temperature
        return daily_variables(mean=temperature is not None, extent=bool(temperature and temperature.root_range))

    @classmethod
    def fit(cls, observed: ObservedDays, record: Record, monthly_tas: SiteTemperature | None) -> "DayModel":
        """All three hold the years to fit on and no others. `record` is corrected."""
        months, sites, wanted = observed.months, record.sites, np.unique(calendar_month(record.months))
        sample, (of_pr, of_tas) = sampled(len(sites), _SITES_SAMPLED), observed.columns(sites, wanted)
        pr = observed.pr.values.take(of_pr.used, axis=1)
        latent, recorded = LatentDays.fit(pr, months, of_pr), np.isfinite(pr).any(axis=1)
        temperature, anomaly, normal = None, np.zeros(len(months)), np.zeros(12)
        if observed.tas and of_tas and monthly_tas:
            temperature = TemperatureDays.fit(observed, of_tas)
            recorded &= np.isfinite(observed.tas.values)[:, of_tas.used].any(axis=1)
            anomaly = temperature.mean.values[:, of_tas.of_site[sample]].mean(axis=1)
            normal = np.nan_to_num(monthly_mean(monthly_tas.values[:, sample].mean(axis=1), monthly_tas.months))
        z = latent.z[:, latent.of_site[sample]]
        amounts, factor = np.maximum(z, 0) ** 2, _factor(pr, months, of_pr.of_site, record)
        analogues = Analogues.fit(months, recorded, amounts, anomaly, z.mean(axis=1), wanted)
        sharpening = _sharpening(amounts * recorded[:, None], months)
        return cls(sites, latent, temperature, analogues, sample, factor, normal, sharpening)


def sampled(count: int, most: int) -> NDArray:
    return np.sort(stream("sampled sites").permutation(count)[:most])


def _factor(pr: NDArray, month_of_day: NDArray, of_site: NDArray, record: Record) -> NDArray:
    """[12, site], over the months that both have. It is one where the target is the days' own mean."""
    months, starts, lengths = np.unique(month_of_day, return_index=True, return_counts=True)
    means = at_sites(np.add.reduceat(pr, starts) / lengths[:, None], of_site)
    common, in_days, in_record = np.intersect1d(months, record.months, return_indices=True)
    own, wanted = means[in_days], record.values[in_record]
    both = np.isfinite(own + wanted)
    own, wanted = (monthly_mean(np.where(both, values, np.nan), common) + _DRIZZLE for values in (own, wanted))
    return np.nan_to_num(wanted / own, nan=1).astype(np.float32)


def _sharpening(pr: NDArray, month_of_day: NDArray) -> float:
    """That under which the mean yearly wettest day of the record, [day, site], grows by `PER_KELVIN`."""
    months, starts, lengths = np.unique(month_of_day, return_index=True, return_counts=True)
    table = table_of(pr, starts) * in_month(lengths)[..., None]

    def wettest(rate: float) -> float:
        days = sharpened(table.copy(), np.exp([rate * _TRIAL_WARMING], dtype=np.float32)).max(axis=1)
        return np.mean([days[year].max(axis=0) for year in in_stretches(months, 1)])

    wanted = wettest(0) * (1 + PER_KELVIN) ** _TRIAL_WARMING
    if wettest(_MOST_SHARPENING) <= wanted:
        return _MOST_SHARPENING
    return float(brentq(lambda rate: wettest(rate) - wanted, 0, _MOST_SHARPENING, xtol=1e-4))
