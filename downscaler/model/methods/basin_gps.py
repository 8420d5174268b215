"""`whole-basin`, `non-stationary` and `cluster`: one GP over all the sites of a basin or regime."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import calendar_month
from downscaler.core.errors import InputError
from downscaler.core.randomness import stream
from downscaler.core.tasks import Tasks
from downscaler.model.gp.startup import start_gpflow
from downscaler.model.methods.additive import AdditiveGp, Curves, Standardiser, curve_grid, stratified, time_grid
from downscaler.model.methods.base import Training, fit_with_folds
from downscaler.model.methods.regimes import memberships

MOST_SITES = 4000  # in one GP, whose site block is dense
SITES_FOR_KERNEL = 400  # a step's cost is cubic in them, and more hardly move the few parameters

Maps = dict[str, NDArray]  # [site] each
Kernel = tuple[list[NDArray], Maps]  # its parameters, and any maps of its lengthscales


@dataclass(frozen=True)
class Regime:
    name: str
    trains_on: NDArray  # [site] mask
    share: NDArray  # [site], of the prediction


@dataclass(frozen=True)
class WholeBasin(AdditiveGp):
    gibbs: ClassVar[bool] = False

    @classmethod
    def fit(cls, data: Training, options: job.Method, tasks: Tasks) -> Delayed:
        regimes, read_outs = cls.regimes(data, options)
        if (most := max(regime.trains_on.sum() for regime in regimes)) > MOST_SITES:
            raise InputError(
                f"{options.name} fits at most {MOST_SITES:,} sites in one GP, not {most:,}. Use "
                "modal, or a smaller region."
            )
        shared = tasks.shared(data)
        kernels = [tasks(cls.optimise, shared, options, regime, kind="fit") for regime in regimes]
        return fit_with_folds(tasks(partial, cls.condition, options, regimes, kernels, read_outs), data, tasks)

    @classmethod
    def regimes(cls, data: Training, options: job.Method) -> tuple[list[Regime], dict[str, NDArray]]:
        return [Regime("the basin", np.ones(len(data.sites), dtype=bool), np.ones(len(data.sites)))], {}

    @classmethod
    def optimise(cls, data: Training, options: job.Method, regime: Regime) -> Kernel:
        """The kernel of greatest marginal likelihood, on a sample of the regime's sites."""
        sample = stream("kernel").permutation(np.flatnonzero(regime.trains_on))[:SITES_FOR_KERNEL]
        gp, _ = cls.gp(data, options, replace(regime, trains_on=np.isin(np.arange(len(data.sites)), sample)))
        gp.optimise(regime.name)
        return gp.get_parameters(), gp.lengthscale_maps()

    @classmethod
    def condition(
        cls, options: job.Method, regimes: list[Regime], kernels: Sequence[Kernel], read_outs: Maps, data: Training
    ) -> Self:
        """The posterior on these data, with the kernel as it was fitted."""
        curves = []
        for regime, (parameters, _) in zip(regimes, kernels, strict=True):
            gp, standardiser = cls.gp(data, options, regime)
            gp.set_parameters(parameters)
            curves.append(_curves(gp, standardiser, data))
        return replace(cls.assemble(data, options, regimes, curves), read_outs=read_outs | kernels[0][1])

    @classmethod
    def gp(cls, data: Training, options: job.Method, regime: Regime) -> tuple[Any, Standardiser]:
        """The regime's GP, with its kernel at the start values."""
        start_gpflow()
        from downscaler.model.gp.low_rank import LowRankGPR

        standardiser = Standardiser.fit(data, paper=options.form == "paper", by_site=False)
        target = stratified(_target(standardiser, data), options)
        static = [(values - values.mean()) / (values.std() + 1e-12) for values in data.static.values()]
        places = np.column_stack([data.sites.lat, data.sites.lon, *static])
        target, inputs = np.where(regime.trains_on, target, np.nan), standardiser.inputs(data.features)
        return LowRankGPR(target, data.months, inputs, places, gibbs=cls.gibbs, paper=standardiser.paper), standardiser

    @classmethod
    def assemble(cls, data: Training, options: job.Method, regimes: list[Regime], parts: list[Curves]) -> Self:
        """Blend the regimes' curves by each site's share in them."""
        standardiser = Standardiser.fit(data, paper=options.form == "paper", by_site=False)

        def blend(terms: list[NDArray]) -> NDArray:
            weighted = (term * regime.share for term, regime in zip(terms, regimes, strict=True))
            return np.asarray(sum(weighted), np.float32)

        curves = Curves(
            constant=blend([part.constant for part in parts]),
            time=blend([part.time for part in parts]),
            of_inputs=blend([part.of_inputs for part in parts]),
        )
        spans = np.array([curve_grid(values)[[0, -1]] for values in standardiser.inputs(data.features)])
        model = cls(standardiser, curves, spans, data.months, variance={}, read_outs={})
        model = replace(model, variance=model.term_variances(data, _target(standardiser, data)))
        if standardiser.paper:
            return model
        # Each site's mean is known, so the spatial term need not be trusted with it.
        excess = standardiser.climatology.remove(model.predict(data.features), data.months).mean(axis=0)
        return replace(model, curves=replace(model.curves, constant=model.curves.constant - excess))


@dataclass(frozen=True)
class NonStationary(WholeBasin):
    gibbs: ClassVar[bool] = True


@dataclass(frozen=True)
class Cluster(WholeBasin):
    @classmethod
    def regimes(cls, data: Training, options: job.Method) -> tuple[list[Regime], dict[str, NDArray]]:
        """A site that belongs to no regime trains none, and gets their predictions by membership."""
        shares = memberships(data.latent, data.months, options.clusters)
        nearest = np.arange(len(shares))[:, None] == shares.argmax(axis=0)
        most_typical = shares == shares.max(axis=1, keepdims=True)  # so that no regime is empty
        core = (nearest & (shares >= options.threshold)) | most_typical
        blend = np.where(core.any(axis=0), nearest, shares)
        regimes = [Regime(f"regime {number + 1}", *pair) for number, pair in enumerate(zip(core, blend, strict=True))]
        belongs = shares.max(axis=0) >= options.threshold
        number = np.where(belongs, shares.argmax(axis=0) + 1.0, 0)
        return regimes, {"regime": number, "regime_membership": shares.max(axis=0)}


def _target(standardiser: Standardiser, data: Training) -> NDArray:
    """Anomalies keep each site's yearly mean, which is what the spatial kernel describes."""
    standardised = standardiser.climatology.remove(data.latent, data.months)
    level = standardiser.climatology.mean[np.unique(calendar_month(data.months))].mean(axis=0)
    return standardised + (level - level.mean()) / standardiser.climatology.scale.mean()


def _curves(gp: Any, standardiser: Standardiser, data: Training) -> Curves:
    grids = np.array([curve_grid(values) for values in standardiser.inputs(data.features)])
    constant, time, of_inputs = gp.posterior_terms(time_grid(data.months), grids)
    return Curves(constant, time[:, None], of_inputs[..., None])
