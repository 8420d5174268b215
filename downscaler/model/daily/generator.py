"""The model of days: a library of real weather, and how it is fitted to a member's months."""

from dataclasses import dataclass, replace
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
from downscaler.model.daily.amounts import LatentDays, fitted_to_totals, sharpened
from downscaler.model.daily.months import at_sites, in_month, table_of
from downscaler.model.daily.observed import ObservedDays, daily_variables
from downscaler.model.daily.storms import PER_KELVIN
from downscaler.model.daily.stretches import Stretches
from downscaler.model.daily.temperature import TemperatureDays
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.stats.days import mean_relative_error, nine_statistics, well_recorded
from downscaler.stats.groups import monthly_mean

_SITES_SAMPLED = 64  # for choosing stretches and settings
_SHIFTED_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_TRIALS = 2  # draws of the record, for each of those
_DRIZZLE = 0.01  # mm/day; keeps the ratio of two nearly dry months near one
_TRIAL_WARMING = 3.0  # K, at which the sharpening is solved for
_MOST_SHARPENING = 0.15  # where months have only a storm or two, no power can make them much larger
NO_DAY = np.float32(-1e3)  # a latent value that no shift makes wet


@dataclass(frozen=True)
class DayModel:
    sites: Sites
    latent: LatentDays
    temperature: TemperatureDays | None
    stretches: Stretches
    sample: Annotated[Array, Dims("sampled_site")]
    factor: Annotated[Array, Dims("calendar_month", "site")]  # the monthly target's precipitation over the days'
    normal_tas: Annotated[Array, Dims("calendar_month", units="K")]  # of the sample; zero without temperature
    shifted_share: float = 0.5
    sharpening: float = 0.0  # the logarithm of the power, per kelvin

    @property
    def variables(self) -> tuple[str, ...]:
        temperature = self.temperature
        return daily_variables(mean=temperature is not None, extent=bool(temperature and temperature.log_range))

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
        wetness = z.mean(axis=1) / (z.mean(axis=1).std() + 1e-9)
        stretches = Stretches.fit(months, recorded, np.maximum(z, 0) ** 2, anomaly, wetness, wanted)
        model = cls(sites, latent, temperature, stretches, sample, _factor(pr, months, of_pr.of_site, record), normal)
        trial = _Trial(model, pr, months, anomaly)
        return replace(model, shifted_share=min(_SHIFTED_SHARES, key=trial.error), sharpening=trial.sharpening())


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


class _Trial:
    """The record's own months at the sampled sites, each made from the stretches of other years."""

    def __init__(self, model: DayModel, pr: NDArray, month_of_day: NDArray, anomaly: NDArray) -> None:
        self.model, self.columns = model, model.latent.of_site[model.sample]
        self.z = model.latent.z[:, self.columns]
        months, starts, lengths = np.unique(month_of_day, return_index=True, return_counts=True)
        served = np.isin(calendar_month(months), model.stretches.calendar)
        # A month of 30 days in the record's calendar may be February.
        self.months, self.starts = months[served], starts[served]
        self.lengths = np.where(calendar_month(self.months) == 1, np.minimum(lengths[served], 29), lengths[served])
        self.inside = in_month(self.lengths)
        self.own = np.maximum(self._latent(self.starts), 0) ** 2
        self.totals = self.own.sum(axis=1)
        tas = np.sum(table_of(anomaly, self.starts) * self.inside, axis=1)
        means = self.totals / self.lengths[:, None], tas / self.lengths
        nearest = model.stretches.nearest(self.months, *means, own_rows=self.starts)
        self.draws = [
            model.stretches.joined(self.months, self.lengths, nearest, stream("trial", n)) for n in range(_TRIALS)
        ]
        real = table_of(pr[:, self.columns], self.starts)[self.inside]
        self.scored = well_recorded(real)
        self.gaps = np.isnan(real[:, self.scored])
        self.wanted = self._statistics(self.own)

    def error(self, shifted_share: float) -> float:
        usual = self.model.latent.usual_amount[self.columns]
        drawn = (fitted_to_totals(self._latent(starts), self.totals, usual, shifted_share) for starts in self.draws)
        return mean_relative_error(np.mean([self._statistics(table) for table in drawn], axis=0), self.wanted)

    def sharpening(self) -> float:
        """That under which the record's mean yearly wettest day grows by `PER_KELVIN`."""

        def wettest(rate: float) -> float:
            days = sharpened(self.own.copy(), np.exp([rate * _TRIAL_WARMING], dtype=np.float32)).max(axis=1)
            return np.mean([days[year].max(axis=0) for year in in_stretches(self.months, 1)])

        wanted = wettest(0) * (1 + PER_KELVIN) ** _TRIAL_WARMING
        if wettest(_MOST_SHARPENING) <= wanted:
            return _MOST_SHARPENING
        return float(brentq(lambda rate: wettest(rate) - wanted, 0, _MOST_SHARPENING, xtol=1e-4))

    def _latent(self, starts: NDArray) -> NDArray:
        return np.where(self.inside[..., None], table_of(self.z, starts), NO_DAY)

    def _statistics(self, table: NDArray) -> NDArray:
        pr = np.where(self.gaps, np.nan, table[self.inside][:, self.scored])
        return nine_statistics(
            pr, np.repeat(self.months, self.lengths), self.model.sites.area[self.model.sample][self.scored]
        )
