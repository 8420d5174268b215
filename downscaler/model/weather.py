"""A GCM run's weather in the model's terms. Each member draws for itself what the run's grid cannot resolve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array
from downscaler.core.calendars import Years
from downscaler.core.randomness import Key, stream
from downscaler.grids.own_cells import OwnCells
from downscaler.grids.regrid import CoarseField
from downscaler.model.new_weather import WeatherProcess
from downscaler.model.predictors.climate import Harmonised, mixed, slow_change
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.unresolved import Conditional, FinePrecipitation
from downscaler.model.trained import Model


@dataclass(frozen=True)
class RunWeather:
    months: Array  # the whole run, in whole years
    precipitation: Conditional | None  # where its plain field is a predictor
    others: Harmonised | None
    slow: Array | None  # [month, feature]

    @classmethod
    def fit(
        cls,
        model: Model,
        fields: Sequence[CoarseField],
        own_pr: OwnCells,
        reference: Years,
        observed: FinePrecipitation | None,
    ) -> "RunWeather":
        """`fields` are the predictors'. They share their months with `own_pr`."""
        feature_set, months = model.features, own_pr.months
        # Precipitation's own scores go unused, but this refuses a field that cannot be right.
        scores = [encoder.of_gcm(field, reference) for encoder, field in zip(feature_set.encoders, fields, strict=True)]
        conditional, of_pr = None, []
        if coarse := feature_set.precipitation:
            assert observed is not None
            del scores[coarse.position]
            cells = feature_set.encoders[coarse.position].cells
            conditional = Conditional.fit(own_pr, reference, observed, coarse, model.coarse_grid, cells)
            of_pr = [conditional.mean @ coarse.patterns.T]
        count = sum(part.shape[1] for part in scores)
        others = feature_set.climate.harmonise(np.hstack(scores + of_pr), months, reference, count) if count else None
        weather = cls(months, conditional, others, None)
        return replace(weather, slow=slow_change(weather.expected(feature_set).values, months, reference))

    def draw(self, feature_set: FeatureSet, key: Key, sign: int = 1) -> Features:
        """A `sign` of -1 gives the mirror image of the key's unresolved weather."""
        rng, months = stream(*key, "unresolved"), self.months
        scores, anomalies = np.empty((len(months), 0)), None
        if self.precipitation:
            white = sign * rng.standard_normal((len(months), self.precipitation.root.shape[1]), dtype=np.float32)
            anomalies = self.precipitation.mean + mixed(white, self.precipitation.root, months)
        if self.others:
            scores = self.others.given(sign * rng.standard_normal(self.others.weather.shape), months)
        return replace(feature_set.of_state(months, scores, anomalies), slow=self.slow)

    def process(self, reference: Years) -> WeatherProcess:
        """Of coarse precipitation and the other predictors together."""
        parts = [self.precipitation.scores] if self.precipitation else []
        if self.others:
            parts.append(self.others.own.to_normal(self.others.weather, self.months))
        return WeatherProcess.fit(np.hstack(parts), self.months, reference)

    def with_scores(self, scores: NDArray) -> "RunWeather":
        """The same climate with other weather, which `process` gave."""
        precipitation, others = self.precipitation, self.others
        of_pr, of_others = np.split(scores, [precipitation.scores.shape[1] if precipitation else 0], axis=1)
        if precipitation:
            precipitation = replace(precipitation, scores=of_pr)
        if others:
            others = replace(others, weather=others.own.from_normal(of_others, self.months))
        return replace(self, precipitation=precipitation, others=others)

    def expected(self, feature_set: FeatureSet) -> Features:
        """With nothing drawn."""
        return self.draw(feature_set, (), sign=0)
