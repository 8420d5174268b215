"""What Tazi et al.'s four GPs share: their inputs, and their posterior mean as a sum of curves.

Each kernel is a sum of terms that see one input, so the posterior mean is a sum of functions of one
variable. They are tabulated once; predicting then needs no kernel and no training data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.core.randomness import stream
from downscaler.model.methods.base import Regression, Training
from downscaler.model.methods.climatology import Climatology
from downscaler.model.predictors.features import PREDICTOR_UNITS, Features
from downscaler.stats.groups import monthly_mean
from downscaler.stats.warp import Warp

CURVE_POINTS = 256
TIME_REACH = 360  # months beyond the training years for which the time term is tabulated
_CURVE_MARGIN = 3.0  # standard deviations beyond the training range; further out a curve is level
_MOST_SCORES = 12  # of one predictor


def raw_inputs(features: Features, *, paper: bool) -> dict[str, NDArray]:
    """By name: [month, site] for a local predictor, [month, 1] for each score of any other."""
    inputs = {}
    for number, group in enumerate(features.groups):
        is_repeat = any(group.label == earlier.label for earlier in features.groups[:number])
        label = f"{group.label} ({number + 1})" if is_repeat else group.label
        if group.to_sites is not None:
            inputs[label] = features.at_sites(group, with_cycle=paper)
            continue
        scores = features.values[:, group.columns]
        if paper:
            scores = scores + group.cycle[calendar_month(features.months)]
        for column in range(min(group.count, _MOST_SCORES)):
            name = f"{label} EOF {column + 1}" if group.count > 1 else label
            inputs[name] = scores[:, [column]]
    return inputs


@dataclass(frozen=True)
class InputScale:
    """One input's moments. `place` is each site, or one for them all."""

    mean: Annotated[Array, Dims("place", units=PREDICTOR_UNITS)]
    spread: Annotated[Array, Dims("place", units=PREDICTOR_UNITS)]


@dataclass(frozen=True)
class Standardiser:
    """Brings the target and each input to zero mean and unit variance."""

    paper: bool
    climatology: Climatology
    scales: tuple[InputScale, ...]

    @classmethod
    def fit(cls, data: Training, *, paper: bool, by_site: bool) -> "Standardiser":
        """The paper's form has a constant mean; `by_site`, each site has its own. Anomalies always are by site."""
        axis = None if paper and not by_site else 0
        if paper:
            valid, every_month = np.ma.masked_invalid(data.latent.astype(float)), np.ones((12, len(data.sites)))
            mean, spread = np.ma.filled(valid.mean(axis), 0), np.ma.filled(valid.std(axis), 0) + 1e-9
            climatology = Climatology(every_month * mean, every_month * spread)
        else:
            climatology = Climatology.fit(data)
        scales = tuple(
            InputScale(np.atleast_1d(values.mean(axis)), np.atleast_1d(values.std(axis)) + 1e-12)
            for values in raw_inputs(data.features, paper=paper).values()
        )
        return cls(paper, climatology, scales)

    def inputs(self, features: Features) -> list[NDArray]:
        raw = raw_inputs(features, paper=self.paper).values()
        return [(values - scale.mean) / scale.spread for values, scale in zip(raw, self.scales, strict=True)]


def stratified(values: NDArray, options: job.Method) -> NDArray:
    """Blank all but `options.sample` values, as evenly over the sites as their records allow."""
    if options.sample is None:
        return values
    luck = np.where(np.isnan(values), np.inf, stream("sample").random(values.shape))
    turn = luck.argsort(axis=0).argsort(axis=0) + luck  # each site's first, then each site's second...
    keep = np.zeros(values.size, dtype=bool)
    keep[turn.argsort(axis=None)[: max(options.sample, 2 * values.shape[1])]] = True
    return np.where(keep.reshape(values.shape), values, np.nan)


def curve_grid(values: NDArray) -> NDArray:
    return np.linspace(values.min() - _CURVE_MARGIN, values.max() + _CURVE_MARGIN, CURVE_POINTS)


def time_grid(months: NDArray) -> NDArray:
    return np.arange(months[0] - TIME_REACH, months[-1] + TIME_REACH + 1)


@dataclass(frozen=True)
class Curves:
    """A posterior mean in standardised units."""

    constant: Annotated[Array, Dims("site")]
    time: Annotated[Array, Dims("time_point", "site")]  # on `time_grid`
    of_inputs: Annotated[Array, Dims("input", "curve_point", "site")]  # on `curve_grid`


@dataclass(frozen=True)
class AdditiveGp(Regression):
    """z = mean + scale × (constant + f_time(t) + Σ_d f_d(x_d)). Tazi et al. (2025), doi:10.1017/eds.2025.10020."""

    standardiser: Standardiser
    curves: Curves
    spans: Annotated[Array, Dims("input", "end")]  # of each curve's grid
    training_months: Annotated[Array, Dims("month", units="months since 0000-01")]
    variance: dict[str, float]  # each term's, over the target's
    read_outs: Annotated[dict[str, Array], Dims("site")]  # memberships, and lengthscales in degrees

    @classmethod
    def fit_warp(cls, precipitation: NDArray, months: NDArray, options: job.Method, *, has_coarse_pr: bool) -> Warp:
        return Warp.fit(precipitation, months, pooled=options.form == "paper")

    @property
    def corrects_means(self) -> bool:
        """The paper's hindcasts are scored as published."""
        return not self.standardiser.paper

    def predict(self, features: Features) -> NDArray:
        total = self.curves.constant + self._time_term(features)
        for term in self.input_terms(features):
            total += term
        return self.standardiser.climatology.restore(total, features.months)

    def input_terms(self, features: Features) -> Iterator[NDArray]:
        """Each f_d(x_d), [month, site], interpolated linearly in its table."""
        inputs = self.standardiser.inputs(features)
        for values, curve, (low, high) in zip(inputs, self.curves.of_inputs, self.spans, strict=True):
            position = ((values - low) / (high - low) * (CURVE_POINTS - 1)).clip(0, CURVE_POINTS - 1.001)
            row = position.astype(int)
            if row.shape[1] == 1:
                below, above = curve[row[:, 0]], curve[row[:, 0] + 1]
            else:
                below, above = np.take_along_axis(curve, row, 0), np.take_along_axis(curve, row + 1, 0)
            yield below + (position - row).astype(curve.dtype) * (above - below)

    def _time_term(self, features: Features) -> NDArray:
        """The time kernel knows the weather of its training months, and forgets even the seasons far
        from them. So all but real months near them get its mean seasonal cycle."""
        time, first = self.curves.time, self.training_months[0] - TIME_REACH
        cycle = np.nan_to_num(monthly_mean(time[self.training_months - first], self.training_months))
        rows = features.months - first
        near = features.real & (rows >= 0) & (rows < len(time))
        term = cycle[calendar_month(features.months)].astype(float)
        term[near] = time[rows[near]]
        return term

    def term_variances(self, data: Training, target: NDArray) -> dict[str, float]:
        """Each term's variance over the training months, as a share of the standardised target's."""
        names = raw_inputs(data.features, paper=self.standardiser.paper)
        terms = {"time": self._time_term(data.features), "site": self.curves.constant}
        variances = {name: values.var() for name, values in terms.items()}
        variances |= {
            name: term.var(axis=0).mean() for name, term in zip(names, self.input_terms(data.features), strict=True)
        }
        return {name: float(variance / np.nanvar(target)) for name, variance in variances.items()}

    def describe(self) -> dict[str, Any]:
        return {"form": "paper" if self.standardiser.paper else "anomalies", "variance_by_feature": self.variance}

    def maps(self) -> dict[str, NDArray]:
        return self.read_outs
