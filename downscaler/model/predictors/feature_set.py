"""All of a job's predictors, fitted on the reanalysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, within
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.model.predictors.climate import FeatureClimate
from downscaler.model.predictors.encoder import Encoder
from downscaler.model.predictors.features import Features, Group
from downscaler.model.predictors.precipitation import CoarsePrecipitation, coarse_pr_among
from downscaler.model.predictors.sources import sources_of
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class ObservedPredictor:
    predictor: job.Predictor
    field: CoarseField
    above_ground: NDArray | bool = True  # [cell]
    cell_weights: sparse.csr_array | None = None  # [cell, site], for precipitation
    without: tuple[CoarseField, ...] = ()  # the field without each group of gauges, if it is made from them


@dataclass(frozen=True)
class FeatureSet:
    """Its climate is that of the state: the other predictors' scores, then the EOFs of `precipitation`."""

    encoders: tuple[Encoder, ...]
    groups: tuple[Group, ...]
    climate: FeatureClimate
    limits: Annotated[Array, Dims("predictor")]  # the furthest from normal that training went
    precipitation: CoarsePrecipitation | None  # where the plain field over the sites is a predictor

    @classmethod
    def fit(
        cls,
        observed: Sequence[ObservedPredictor],
        sites: Sites,
        coarse_grid: CoarseGrid,
        warp: Warp,
        *,
        months: NDArray,
        reference: Years,
        change: str,
    ) -> tuple["FeatureSet", Features]:
        """Also returns the features of `months`. Only those months' years are looked at."""
        encoders = []
        groups: list[Group] = []
        for item in observed:
            predictor, grid = item.predictor, sources_of(item.predictor, coarse_grid)[0].grid
            field = item.field.at(_months_behind(item, months))
            area = np.ones(field.values.shape[1]) if predictor.index else grid.area
            encoder = Encoder.fit(
                predictor, field, area, warp, reference=reference, change=change, above_ground=item.above_ground
            )
            encoders.append(encoder)
            groups.append(_group(encoder, grid, sites, first=sum(g.count for g in groups), local=predictor.is_local))
        position = coarse_pr_among([item.predictor for item in observed])
        features = _encoded(encoders, tuple(groups), position, observed, months)
        present = features.during(within(months, reference))
        state, precipitation = present.values, None
        if position is not None and present.coarse is not None:
            precipitation = CoarsePrecipitation.fit(position, present.coarse, present.months, warp.offset)
            scores = precipitation.anomalies(present.coarse, present.months) @ precipitation.patterns.T
            state = np.c_[np.delete(state, groups[position].columns, axis=1), scores]
        climate = FeatureClimate.fit(state, present.months)
        return cls(tuple(encoders), features.groups, climate, features.sizes().max(axis=0), precipitation), features

    def of_reanalysis(self, observed: Sequence[ObservedPredictor], months: NDArray) -> Features:
        position = self.precipitation.position if self.precipitation else None
        return _encoded(self.encoders, self.groups, position, observed, months)

    def of_state(self, months: NDArray, scores: NDArray, anomalies: NDArray | None) -> Features:
        """From the other predictors' scores, and the anomalies of `precipitation` if there is that."""
        if self.precipitation is None or anomalies is None:
            return Features(months, scores, self.groups)
        position, pr = self.precipitation.position, self.precipitation.amounts(anomalies, months)
        before, after = np.split(scores, [self.groups[position].first], axis=1)
        values = np.hstack([before, self.encoders[position].of_cells(pr, months), after])
        return Features(months, values, self.groups, coarse=pr)

    def simulate(self, months: NDArray, rng: np.random.Generator, sign: int = 1) -> Features:
        state = self.climate.simulate(months, rng, sign)
        if self.precipitation is None:
            return self.of_state(months, state, None)
        scores, of_pr = np.split(state, [-len(self.precipitation.patterns)], axis=1)
        return self.of_state(months, scores, of_pr @ self.precipitation.patterns)


def _encoded(
    encoders: Sequence[Encoder],
    groups: tuple[Group, ...],
    position: int | None,
    observed: Sequence[ObservedPredictor],
    months: NDArray,
) -> Features:
    """The reanalysis's features. `position` is that of coarse precipitation."""
    scores, coarse = [], None
    for number, (encoder, item) in enumerate(zip(encoders, observed, strict=True)):
        field = item.field.at(_months_behind(item, months))
        scores.append(encoder.of_reanalysis(field)[np.isin(field.months, months)])
        if number == position:
            coarse = field.values[:, encoder.cells]
    without = []
    for group in range(max(len(item.without) for item in observed)):
        fewer = [replace(item, field=item.without[group], without=()) if item.without else item for item in observed]
        without.append(_encoded(encoders, groups, position, fewer, months))
    return Features(months, np.hstack(scores), groups, real=True, coarse=coarse, without=tuple(without))


def _months_behind(item: ObservedPredictor, months: NDArray) -> NDArray:
    """The months, and the earlier ones that a lag reaches, as far as the record has them."""
    return np.intersect1d(item.field.months, np.union1d(months, months - item.predictor.lag))


def _group(encoder: Encoder, grid: CoarseGrid, sites: Sites, *, first: int, local: bool) -> Group:
    """The encoder's columns. A local predictor's scores go back to its cells, and from there to the sites."""
    cycle = np.roll(encoder.cycle, encoder.predictor.lag, axis=0)
    cycle_of_scores = (cycle - cycle.mean(axis=0)) @ encoder.loadings
    group = Group(encoder.predictor.label, first, encoder.loadings.shape[1], cycle_of_scores)
    if not local:
        return group
    interpolation = grid.interpolation(sites.lat, sites.lon, encoder.cells).T
    return replace(
        group,
        to_sites=encoder.patterns.astype(np.float32) @ interpolation.astype(np.float32),
        site_cycle=cycle @ interpolation,
    )
