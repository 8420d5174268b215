"""One predictor's way from a coarse field to scores."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.errors import InputError
from downscaler.core.geometry import Extent
from downscaler.core.variables import PRECIPITATION, VARIABLES
from downscaler.grids.regrid import CoarseField
from downscaler.model.predictors.features import PREDICTOR_UNITS
from downscaler.stats.cycles import mean_cycle, spread_cycle
from downscaler.stats.groups import area_mean, monthly_mean
from downscaler.stats.linear import leading_patterns
from downscaler.stats.slow import slow_part
from downscaler.stats.warp import Warp

MOST_SCORES = 300
_LEAST_SHARE_OF_CELLS = 0.3  # that a GCM must have, for its scores to mean anything


Removal = Literal["nothing", "box mean", "slow part"]


@dataclass(frozen=True)
class Quantity:
    """What a job's predictor was, without where it was read from."""

    label: str
    variable: str | None
    index: str | None
    level: float | None  # hPa
    box: Extent | None
    lag: int  # months
    transform: Literal["none", "log", "warp"]

    @classmethod
    def of(cls, predictor: job.Predictor) -> "Quantity":
        return cls(
            label=predictor.label,
            variable=predictor.variable,
            index=predictor.index,
            level=predictor.level,
            box=predictor.extent,
            lag=predictor.lag,
            transform=VARIABLES[predictor.variable].transform if predictor.variable else "none",
        )


@dataclass(frozen=True)
class Encoder:
    """scores[t] = (g(x[t - lag]) - cycle) @ loadings, for a field x of [month, cell].

    g is the variable's transform, less what `removes` names. The scores' variances sum to one.
    """

    predictor: Quantity
    warp: Warp  # the target's, which `pr` shares so that the two stay linearly related
    removes: Removal
    cells: Annotated[Array, Dims("cell")]  # those in use
    left_out: Annotated[Array, Dims("unused_cell")]  # with values, but below ground or missing at times
    area: Annotated[Array, Dims("cell")]  # relative
    cycle: Annotated[Array, Dims("calendar_month", "cell", units=PREDICTOR_UNITS)]
    spread: Annotated[Array, Dims("calendar_month", "cell", units=PREDICTOR_UNITS)]
    loadings: Annotated[Array, Dims("cell", "score", units=f"1/{PREDICTOR_UNITS}")]
    patterns: Annotated[Array, Dims("score", "cell", units=PREDICTOR_UNITS)]  # the way back

    @classmethod
    def fit(
        cls,
        predictor: job.Predictor,
        field: CoarseField,
        area: NDArray,
        warp: Warp,
        *,
        reference: Years,
        change: str,
        above_ground: NDArray | bool = True,
    ) -> "Encoder":
        """`field` holds the fitted months and no others."""
        finite = np.isfinite(field.values)
        usable = finite.all(axis=0) & above_ground & (np.ptp(np.nan_to_num(field.values), axis=0) > 0)
        if not usable.any():
            raise InputError(
                f"{field.where}: every coarse cell of {predictor.label} is constant, missing at "
                "times or below the ground. Widen its `box:`, or choose another level."
            )
        cells = np.flatnonzero(usable)
        removes = _what_to_remove(predictor, change, len(cells))
        quantity = Quantity.of(predictor)
        values = _prepared(quantity, warp, removes, field.values[:, cells], field.months, area[cells])
        present = within(field.months, reference)
        cycle = mean_cycle(values[present], field.months[present])
        anomalies = values - cycle[calendar_month(field.months)]
        loadings, patterns = _loadings(predictor, anomalies, area[cells])
        return cls(
            predictor=quantity,
            warp=warp,
            removes=removes,
            cells=cells,
            left_out=np.flatnonzero(finite.any(axis=0) & ~usable),
            area=area[cells],
            cycle=cycle,
            spread=spread_cycle(anomalies[present], field.months[present]),
            loadings=loadings,
            patterns=patterns,
        )

    def of_reanalysis(self, field: CoarseField) -> NDArray:
        """[month, score]."""
        return self.of_cells(field.values[:, self.cells], field.months)

    def of_cells(self, values: NDArray, months: NDArray) -> NDArray:
        """[month, score], from values on `cells` that have the reanalysis's climate."""
        values = _prepared(self.predictor, self.warp, self.removes, values, months, self.area)
        return self._scores(values - self.cycle[calendar_month(months)], months)

    def of_gcm(self, field: CoarseField, reference: Years) -> NDArray:
        """Anomalies from the run's own climate, at the reanalysis's size, on the reanalysis's EOFs.

        scores = ((g(x) - own monthly mean) × spread / own spread) @ loadings, as [month, score].
        """
        values = field.values[:, self.cells]
        values = np.where(np.isfinite(values).all(axis=0), values, np.nan)
        known = np.isfinite(values[0])
        if known.mean() < _LEAST_SHARE_OF_CELLS:
            raise InputError(
                f"{field.where}: {self.predictor.label} is missing in {(~known).sum()} of "
                f"{len(known)} coarse cells. Set `reanalysis.orography` so that cells below the "
                "ground are left out, or widen the predictor's `box:`."
            )
        present, calendar = within(field.months, reference), calendar_month(field.months)
        values = _prepared(self.predictor, self.warp, self.removes, values, field.months, self.area)
        anomalies = values - monthly_mean(values[present], field.months[present])[calendar]
        own_spread = spread_cycle(anomalies[present], field.months[present])
        if (own_spread[:, known].max(axis=0) < 1e-4 * self.spread[:, known].max(axis=0)).all():
            raise InputError(
                f"{field.where}: {self.predictor.label} does not vary from year to year. Replace the file."
            )
        gain = np.minimum(self.spread / own_spread, 10)
        return self._scores(anomalies * gain[calendar], field.months)

    def _scores(self, anomalies: NDArray, months: NDArray) -> NDArray:
        """[month, cell] to [month, score]. A month whose lagged month is absent counts as normal."""
        known = np.isfinite(anomalies).all(axis=0)
        if known.all():
            scores = anomalies @ self.loadings
        else:  # least squares on the cells that are there
            seen = self.patterns[:, known] / self.spread.mean(axis=0)[known]
            scaled = anomalies[:, known] / self.spread.mean(axis=0)[known]
            scores = scaled @ np.linalg.pinv(seen, rcond=0.02)
        earlier = months - self.predictor.lag
        rows = np.searchsorted(months, earlier)
        return np.where((months[rows] == earlier)[:, None], scores[rows], 0)


def _what_to_remove(predictor: job.Predictor, change: str, cell_count: int) -> Removal:
    """Warming must not pass for weather: month to month, rain follows vapour far too steeply."""
    if change == "predictors" or predictor.variable == PRECIPITATION:
        return "nothing"
    has_pattern = cell_count > 1 and not (predictor.mean or predictor.local)
    if has_pattern and predictor.variable and VARIABLES[predictor.variable].rises_as_a_whole:
        return "box mean"
    return "slow part"


def _prepared(
    quantity: Quantity, warp: Warp, removes: Removal, values: NDArray, months: NDArray, area: NDArray
) -> NDArray:
    """g(x), [month, cell]."""
    if quantity.transform == "warp":
        values = warp.forward(values)
    elif quantity.transform == "log":
        values = np.log(np.maximum(values, 1e-3 * np.nanmean(values)))
    if removes == "nothing":
        return values
    box_mean = area_mean(values, area)[:, None]
    return values - (box_mean if removes == "box mean" else slow_part(box_mean, months))


def _loadings(predictor: job.Predictor, anomalies: NDArray, area: NDArray) -> tuple[NDArray, NDArray]:
    """Loadings [cell, score], and the least-squares patterns [score, cell] that lead back from the scores.

    The EOFs are those of the standardised anomalies, each cell weighted by the root of its area.
    """
    size = np.maximum(np.sqrt((anomalies**2).mean(axis=0)), 1e-12)
    if predictor.index == "nao" and len(area) == 2:
        loadings = (np.array([1, -1]) / size)[:, None]  # Azores less Iceland
    elif predictor.mean or predictor.index:
        loadings = area[:, None].copy()
    else:
        weights = np.sqrt(area) / size
        eofs, spread = leading_patterns(anomalies * weights, predictor.eofs or MOST_SCORES)
        # The few EOFs that a job asks for are put on a more equal footing.
        loadings = weights[:, None] * eofs.T / (np.sqrt(spread) if predictor.eofs else 1)
    loadings /= np.sqrt(((anomalies @ loadings) ** 2).sum(axis=1).mean())
    return loadings, np.linalg.lstsq(anomalies @ loadings, anomalies, rcond=None)[0]
