"""All of a job's predictors, fitted on the reanalysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, within
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import CoarseField
from downscaler.model.predictors.climate import FeatureClimate
from downscaler.model.predictors.encoder import Encoder
from downscaler.model.predictors.features import Features, Group
from downscaler.model.predictors.sources import sources_of
from downscaler.stats.warp import Warp


@dataclass(frozen=True)
class ObservedPredictor:
    predictor: job.Predictor
    field: CoarseField
    above_ground: NDArray | bool = True  # [cell]


@dataclass(frozen=True)
class FeatureSet:
    encoders: tuple[Encoder, ...]
    groups: tuple[Group, ...]
    climate: FeatureClimate
    limits: Annotated[Array, Dims("predictor")]  # the furthest from normal that training went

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
        encoders, scores = [], []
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
            scores.append(encoder.of_reanalysis(field)[np.isin(field.months, months)])
        features = Features(months, np.hstack(scores), tuple(groups), real=True)
        present = features.during(within(months, reference))
        climate = FeatureClimate.fit(present.values, present.months)
        return cls(tuple(encoders), features.groups, climate, features.sizes().max(axis=0)), features

    def of_reanalysis(self, observed: Sequence[ObservedPredictor], months: NDArray) -> Features:
        scores = []
        for encoder, item in zip(self.encoders, observed, strict=True):
            field = item.field.at(_months_behind(item, months))
            scores.append(encoder.of_reanalysis(field)[np.isin(field.months, months)])
        return Features(months, np.hstack(scores), self.groups, real=True)

    def of_gcm(self, fields: Sequence[CoarseField], reference: Years, rng: np.random.Generator) -> Features:
        """The fields share their months."""
        scores = [e.of_gcm(field, reference) for e, field in zip(self.encoders, fields, strict=True)]
        months = fields[0].months
        values, slow = self.climate.harmonise(np.hstack(scores), months, reference, rng)
        return Features(months, values, self.groups, slow=slow)

    def simulate(self, months: NDArray, rng: np.random.Generator) -> Features:
        return Features(months, self.climate.simulate(months, rng), self.groups)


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
    return replace(group, to_sites=encoder.patterns @ interpolation, site_cycle=cycle @ interpolation)
