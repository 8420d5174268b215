"""Counting extremes while members stream past, in memory that does not grow with them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array
from downscaler.core.calendars import Years
from downscaler.core.regions import Regions
from downscaler.products.extremes.thresholds import Thresholds, passes
from downscaler.products.extremes.years import YearTable
from downscaler.stats.spi import Spi

MOST_DRAWS = 20  # per tally; twelve months of them must fit a byte


@dataclass(frozen=True)
class Tally:
    """Draws of one run, reduced to periods. Every array ends in the place axis."""

    draws: int
    mean: dict[str, Array]  # [period, k, place]
    variance: dict[str, Array]  # of that mean, from the differences between years
    wettest: list[Array]  # per period [draw, year, place]: the wettest month, mm/day
    water_years: list[Array]  # per period [draw, year, place], mm

    def of_places(self, places: slice) -> "Tally":
        mean, variance = ({k: v[..., places] for k, v in part.items()} for part in (self.mean, self.variance))
        wettest, water_years = ([a[..., places] for a in part] for part in (self.wettest, self.water_years))
        return Tally(self.draws, mean, variance, wettest, water_years)


class Counter:
    """Draws share their run's weather, so they are summed year by year: years are the samples."""

    def __init__(
        self, thresholds: Thresholds, regions: Regions, extremes: job.Extremes, calendar_months: tuple[int, ...]
    ) -> None:
        self.thresholds, self.regions, self.extremes = thresholds, regions, extremes
        self.held = np.isin(np.arange(12), calendar_months)
        self.sums: dict[str, NDArray] = {}  # [year, k, place]
        self.samples: dict[str, NDArray] = {}  # [year, k]: how many one draw adds
        self.annual: dict[str, list[NDArray]] = defaultdict(list)
        self.draws = self.first_year = 0

    def add(self, table: YearTable, *, for_tails: bool) -> None:
        self.draws, self.first_year = self.draws + 1, table.first_year
        monthly = np.tile(self.held, (len(table.rate), 1))
        self._add("pr_mean", table.rate, monthly)
        for name, threshold in self.thresholds.monthly.items():
            self._add(f"p_{name}", passes(table.rate, threshold, above=name.startswith("wet")), monthly)
        for event in self.extremes.events:
            self._add_event(event, table.event_total(event))
        for span, totals in table.running_totals().items():
            self._add_droughts(span, totals, self.thresholds.spi[span])
        if for_tails:
            self.annual["wettest"].append(table.rate.max(axis=1))
            self.annual["water"].append(table.water_years(self.extremes.water_year_start))

    def yearly_probabilities(self) -> dict[str, NDArray]:
        """[year, region] for each event; for a monthly one, the share of the year's months."""
        regions = slice(-len(self.regions), None)
        return {
            name: self.sums[name][..., regions].sum(axis=1) / _or_nan(self.draws * samples.sum(axis=1))[:, None]
            for name, samples in self.samples.items()
            if name.startswith("p_")
        }

    def tally(self, periods: list[Years]) -> Tally:
        spans = [slice(first - self.first_year, last - self.first_year + 1) for first, last in periods]
        mean, variance = {}, {}
        for name, sums in self.sums.items():
            moments = [_over_years(sums[span], self.draws * self.samples[name][span]) for span in spans]
            mean[name], variance[name] = np.array(moments, dtype=np.float32).swapaxes(0, 1)

        def whole_years(name: str, span: slice) -> NDArray:
            if not self.annual[name]:
                return np.empty((0, 0, 0), dtype=np.float32)
            values = np.array(self.annual[name])[:, span]
            return values[:, np.isfinite(values[0, :, 0])]

        wettest, water = ([whole_years(name, span) for span in spans] for name in ("wettest", "water"))
        return Tally(self.draws, mean, variance, wettest, water)

    def _add(self, name: str, values: NDArray, samples: NDArray) -> None:
        values = values.view(np.uint8) if values.dtype == bool else values
        if name in self.sums:
            self.sums[name] += values
        else:
            self.sums[name], self.samples[name] = values.copy(), samples

    def _add_event(self, event: job.Event, totals: NDArray) -> None:
        happens = passes(totals, self.thresholds.events[event.name], above=event.above is not None)
        if event.area:
            sites = self.regions.area.shape[1]
            happens[:, sites:] = self.regions.mean(happens[:, :sites]) >= event.area - 1e-5
        whole = np.isfinite(totals[:, :1])
        for _ in range(event.years - 1):
            happens, whole = (part & _previous(part) for part in (happens, whole))
        self._add(f"p_{event.name}", happens[:, None], whole)

    def _add_droughts(self, span: int, totals: NDArray, spi: Spi) -> None:
        spanned = np.all([np.roll(self.held, lag) for lag in range(span)], axis=0)
        samples = (np.isfinite(totals[:, :, 0]) & spanned).sum(axis=1, keepdims=True)
        dry = totals < spi.drought_threshold * spanned[:, None]
        by_month = dry.reshape(-1, dry.shape[-1])
        onset = (by_month > _previous(by_month)).reshape(dry.shape)
        depth = -spi.index(totals, dry)
        for name, values in (("months", dry.view(np.uint8)), ("onsets", onset.view(np.uint8)), ("depth", depth)):
            self._add(f"spi{span}_{name}", values.sum(axis=1, keepdims=True, dtype=values.dtype), samples)


def _previous(flags: NDArray) -> NDArray:
    return np.concatenate([np.zeros_like(flags[:1]), flags[:-1]])


def _or_nan(counts: NDArray) -> NDArray:
    return np.where(counts > 0, counts, np.nan).astype(np.float32)


def _over_years(sums: NDArray, samples: NDArray) -> tuple[NDArray, NDArray]:
    """The mean per sample, and its variance, allowing for the likeness of consecutive years."""
    total, years = _or_nan(samples.sum(axis=0))[:, None], (samples > 0).sum(axis=0)[:, None]
    mean = sums.sum(axis=0, dtype=np.float32) / total
    departures = (sums - mean * samples[..., None].astype(np.float32)) / total
    same_year = np.einsum("ykp,ykp->kp", departures, departures)
    # Pooled over places, since one place's thirty years say little about it.
    next_year = np.einsum("ykp,ykp->k", departures[1:], departures[:-1]) / (same_year.sum(axis=1) + 1e-30)
    return mean, same_year * (1 + 2 * next_year.clip(0, None))[:, None] * years / np.maximum(years - 1, 1)
