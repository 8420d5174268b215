"""Choosing predictors: a random forest ranks the features, and validation log loss keeps them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import Years, calendar_month, within, year_of
from downscaler.core.errors import InputError
from downscaler.core.randomness import stream
from downscaler.core.tasks import Compute, Tasks
from downscaler.model.emulator import Emulator
from downscaler.model.methods.base import Training
from downscaler.model.methods.registry import method_named
from downscaler.model.observations import Observed
from downscaler.model.predictors.feature_set import FeatureSet
from downscaler.model.predictors.features import Features
from downscaler.model.predictors.precipitation import coarse_pr_among
from downscaler.model.trained import training_data
from downscaler.stats.cycles import mean_cycle, spread_cycle
from downscaler.stats.scores import log_loss

_ROWS_FOR_RANKING = 3000
_VALIDATION_SHARE = 0.25  # the last of the training years
_WORTH_KEEPING = 0.01  # nats; refitting with a useless feature moves the loss by less


@dataclass(frozen=True)
class Candidate:
    position: int  # in the job's predictors
    predictor: job.Predictor  # for an EOF, with all EOFs up to it

    @property
    def label(self) -> str:
        return self.predictor.label + f" EOF {self.predictor.eofs}" * bool(self.predictor.eofs)


class Selector:
    """Sees only the training years: the earlier ones fit, and the last quarter validates."""

    def __init__(
        self,
        observed: Observed,
        predictors: tuple[job.Predictor, ...],
        train: Years,
        *,
        method: job.Method,
        change: str,
        tasks: Tasks,
        compute: Compute,
    ) -> None:
        months = observed.target.record.months
        years = np.unique(year_of(months[within(months, train)]))
        fitted = years[: -max(1, round(_VALIDATION_SHARE * len(years)))]
        self.observations = observations = observed.calibrated(fitted)
        self.record = observations.target.during(within(months, train))
        self.validating = year_of(self.record.months) > fitted[-1]
        self.fitting = self.record.during(~self.validating)
        self.predictors, self.method, self.change, self.tasks, self.compute = predictors, method, change, tasks, compute
        has_coarse_pr = coarse_pr_among(predictors) is not None
        self.warp = method_named(method.name).fit_warp(
            self.fitting.values, self.fitting.months, method, has_coarse_pr=has_coarse_pr
        )
        dynamic = [number for number, predictor in enumerate(predictors) if not predictor.static]
        self.observed = dict(zip(dynamic, observations.predictors, strict=True))

    def select(self, on_step: Callable[[int], None]) -> tuple[list[job.Predictor], list[dict[str, Any]]]:
        """The chosen predictors, and each feature's trial in order of rank."""
        chosen: dict[int, job.Predictor] = {}
        best = self._seasonal_loss()
        steps = [{"feature": "seasonal cycle alone", "log_loss": best, "kept": True}]
        for candidate in self._ranked():
            held = chosen.get(candidate.position)
            trial = chosen | {candidate.position: candidate.predictor}
            if all(p.static for p in trial.values()) or (held and (held.eofs or 0) > (candidate.predictor.eofs or 0)):
                continue
            loss = self._loss(trial)
            # The paper's form is worse than the seasonal cycle at first, so some feature is always kept.
            kept = not chosen or loss < best - _WORTH_KEEPING
            steps.append({"feature": candidate.label, "log_loss": loss, "kept": kept})
            chosen, best = (trial, loss) if kept else (chosen, best)
            on_step(1)
        return [chosen[position] for position in sorted(chosen)], steps

    def _features(self, predictors: dict[int, job.Predictor]) -> tuple[Training, Features]:
        """What a fit with these predictors is given, and the validating months' features."""
        observed = [replace(self.observed[n], predictor=p) for n, p in sorted(predictors.items()) if not p.static]
        static: dict[str, NDArray] = {
            p.static: self.observations.static[p.static] for p in predictors.values() if p.static
        }
        months = self.fitting.months
        feature_set, features = FeatureSet.fit(
            observed, self.record.sites, self.observations.coarse_grid, self.warp,
            months=months, reference=(year_of(months[0]), year_of(months[-1])), change=self.change,
        )  # fmt: skip
        observations = replace(self.observations, predictors=tuple(observed), static=static)
        data, _ = training_data(self.fitting, self.warp, feature_set, features, observations)
        return data, feature_set.of_reanalysis(observed, self.record.months).during(self.validating)

    def _loss(self, predictors: dict[int, job.Predictor]) -> float:
        data, unseen = self._features(predictors)
        emulator = self.compute(Emulator.fit(data, self.method, self.tasks))
        latent = emulator.given(unseen)
        return self._mean_loss(latent.mean, latent.spread)

    def _mean_loss(self, mean: NDArray, spread: NDArray) -> float:
        return float(np.nanmean(log_loss(mean, spread, self.warp.forward(self.record.values[self.validating]))))

    def _seasons(self) -> tuple[NDArray, NDArray, NDArray]:
        latent, months = self.warp.forward(self.fitting.values), self.fitting.months
        mean = mean_cycle(latent, months)
        return mean, spread_cycle(latent - mean[calendar_month(months)], months), latent

    def _seasonal_loss(self) -> float:
        mean, spread, _ = self._seasons()
        calendar = calendar_month(self.record.months[self.validating])
        return self._mean_loss(mean[calendar], spread[calendar])

    def _ranked(self) -> list[Candidate]:
        if job.METHODS[self.method.name].needs_coarse_pr:
            raise InputError(
                f"{self.method.name} uses only coarse precipitation, so there is nothing to select. "
                "Choose another method."
            )
        features = self._features(dict(enumerate(self.predictors)))[0].features
        groups = dict(zip(self.observed, features.groups, strict=True))
        mean, spread, latent = self._seasons()
        anomalies = (latent - mean[calendar_month(features.months)]) / spread[calendar_month(features.months)]
        month, site = stream("ranking").permutation(np.argwhere(np.isfinite(anomalies)))[:_ROWS_FOR_RANKING].T
        columns = {}
        for position, predictor in enumerate(self.predictors):
            if predictor.static:
                columns[Candidate(position, predictor)] = self.observations.static[predictor.static][site]
            elif predictor.is_local:
                columns[Candidate(position, predictor)] = features.at_sites(groups[position])[month, site]
            else:
                scores = features.values[month, groups[position].columns]
                for number in range(scores.shape[1] if predictor.eofs else 1):
                    nested = predictor.model_copy(update={"eofs": predictor.eofs and number + 1})
                    columns[Candidate(position, nested)] = scores[:, number]
        ranks = self.compute(self.tasks(_eliminate, np.column_stack(list(columns.values())), anomalies[month, site]))
        return [candidate for _, candidate in sorted(zip(ranks, columns, strict=True), key=lambda pair: pair[0])]


def _eliminate(features: NDArray, anomalies: NDArray) -> NDArray:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.feature_selection import RFE

    if features.shape[1] == 1:
        return np.ones(1)
    forest = RandomForestRegressor(40, min_samples_leaf=10, max_features=0.5, random_state=0)
    return RFE(forest, n_features_to_select=1).fit(features, anomalies).ranking_
