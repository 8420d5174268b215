"""From a GCM's own cells to the coarse grid: a Gaussian conditional, learnt by passing the reanalysis through them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from downscaler.core.arrays import Array, Sparse
from downscaler.core.calendars import Years, calendar_month, within
from downscaler.core.geometry import on_sphere
from downscaler.core.variables import LARGEST_PRECIPITATION_RATIO
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.own_cells import OwnCells
from downscaler.grids.regrid import CoarseField
from downscaler.inputs.target import Record
from downscaler.model.predictors.climate import Margins
from downscaler.model.predictors.gauges import neighbour_correlation
from downscaler.model.predictors.precipitation import CoarsePrecipitation, normal_of
from downscaler.stats.cycles import spread_cycle
from downscaler.stats.groups import monthly_mean
from downscaler.stats.kriging import Support, area_to_point, nearest_cells
from downscaler.stats.linear import compact_root, leading_patterns
from downscaler.stats.sparse_maps import from_neighbours, row_shares

_NEIGHBOURS = 12
_PENALTIES = np.geomspace(0.3, 300, 7)  # in months' worth of one cell's variance
_LARGEST_GAIN = 2.0  # on a GCM's relative spread; what it then still lacks is drawn
_MOST_PATTERNS = 200
_WIDE_PATTERNS = 3


@dataclass(frozen=True)
class FinePrecipitation:
    """The predictor in the reference period, on the coarse grid and on its lattice."""

    months: Array
    coarse: Array  # [month, cell]
    nodes: Array  # those that have values
    fine: Array  # [month, node]
    gauges: Array | None = None  # [node] counts, if it is made from gauges
    correlation: float = 1.0  # between neighbouring gauges

    @classmethod
    def of(cls, coarse: CoarseField, fine: CoarseField | None, grid: CoarseGrid) -> "FinePrecipitation":
        """Without a finer field, each node has its cell's value."""
        values = fine.values if fine else coarse.values[:, grid.cell_of(*grid.lattice.centres)]
        nodes = np.flatnonzero(np.isfinite(values).all(axis=0))
        return cls(coarse.months, coarse.values, nodes, values[:, nodes].astype(np.float32))

    def of_gauges(self, record: Record, lattice_weights: sparse.csr_array) -> "FinePrecipitation":
        reporting = np.isfinite(record.values).mean(axis=0)
        return replace(
            self, gauges=(lattice_weights @ reporting)[self.nodes], correlation=neighbour_correlation(record)
        )


@dataclass(frozen=True)
class Conditional:
    """v = mean[t] + e[t] root[m] in calendar month m, with e standard normal: coarse precipitation, given a run."""

    months: Array
    scores: Array  # [month, own cell], the run's weather as normal scores
    carried: Array  # [12, own cell], ρ
    margins: Margins  # of the reanalysis on the run's cells
    slopes: Sparse  # [cell, own cell]
    root: Array  # [12, score, cell]

    @cached_property
    def mean(self) -> NDArray:
        """[month, cell]."""
        resolved = self.margins.from_normal(self.carried[calendar_month(self.months)] * self.scores, self.months)
        return (resolved @ self.slopes.T).astype(np.float32)

    @classmethod
    def fit(
        cls,
        run: OwnCells,
        reference: Years,
        observed: FinePrecipitation,
        coarse: CoarsePrecipitation,
        grid: CoarseGrid,
        cells: NDArray,
    ) -> "Conditional":
        """With u the reanalysis's anomalies on the run's cells, v = u B + ε is fitted on the reference period.

        The run's anomalies get u's margins and take its place. Where they carry only the share ρ² of u's
        variance, the rest is drawn with ε. `cells` are those of `coarse` among the grid's.
        """
        months, calendar = observed.months, calendar_month(observed.months)
        nodes = run.overlap[observed.nodes].T.tocsr()
        seen = np.flatnonzero(nodes.sum(axis=1) > 0)
        weights = row_shares(nodes[seen].multiply(grid.lattice.area[observed.nodes]).tocsr())
        passed = observed.fine @ weights.T
        roots = np.cbrt(passed + coarse.offset)
        resolved = roots / normal_of(roots, months)[calendar] - 1

        lat, lon = (axis[observed.nodes] for axis in grid.lattice.centres)
        points = on_sphere(lat, lon)
        to_coarse = grid.cells_of_nodes[observed.nodes].T.tocsr()[cells]
        support = Support.of(weights, lat, lon, points)
        wanted = coarse.anomalies(observed.coarse[:, cells], months)
        slopes, errors = _regression(resolved, wanted, support, row_shares(to_coarse), points)

        margins = Margins.fit(resolved, months, np.zeros((12, len(seen))))
        scores, carried = _normal_scores(run.values[:, seen], run.months, reference, passed, months, margins, coarse)
        cover = np.asarray(nodes[seen].sum(axis=1))
        scores = _as_coherent(scores, run.months, reference, margins.to_normal(resolved, months), months, cover)
        if observed.gauges is not None:
            carried *= _areal_correlation(nodes[seen] @ observed.gauges, observed.correlation)

        # Errors and regressors are uncorrelated, so one set of scores can serve both.
        spread = spread_cycle(errors, months)
        patterns, size = leading_patterns(
            np.c_[errors / spread[calendar], resolved / margins.spread[calendar]], _MOST_PATTERNS
        )
        of_errors, of_resolved = np.split(patterns * size[:, None], [len(cells)], axis=1)
        lacking = margins.spread * np.sqrt(1 - carried**2)
        root = [of_errors * spread[month] + (of_resolved * lacking[month]) @ slopes.T for month in range(12)]
        compact = compact_root(np.array(root)).astype(np.float32)
        return cls(run.months, scores.astype(np.float32), carried, margins, sparse.csr_array(slopes), compact)


def _normal_scores(
    own: NDArray,
    own_months: NDArray,
    reference: Years,
    observed: NDArray,
    months: NDArray,
    margins: Margins,
    coarse: CoarsePrecipitation,
) -> tuple[NDArray, NDArray]:
    """A run's [month, cell] precipitation as normal scores of its reference period, and ρ, [12, cell].

    A nearly dry model says little of the weather in a place that is wet. Its normal is topped up to a sixth of
    the observed, and its spread is at most doubled.
    """
    present, calendar = within(own_months, reference), calendar_month(own_months)
    own_mean, observed_mean = monthly_mean(own[present], own_months[present]), monthly_mean(observed, months)
    wetness = np.mean(own_mean, where=np.isfinite(observed_mean)) / np.nanmean(observed_mean)
    offset = np.fmax(coarse.offset * wetness, observed_mean / LARGEST_PRECIPITATION_RATIO - own_mean)
    roots = np.cbrt(own + offset[calendar])
    anomalies = roots / normal_of(roots[present], own_months[present])[calendar] - 1
    own_margins = Margins.fit(anomalies[present], own_months[present], np.zeros_like(own_mean))
    # Not the margins' spread, which pools a month that never varies with those beside it.
    own_spread = np.sqrt(monthly_mean(anomalies[present] ** 2, own_months[present]))
    carried = np.minimum(_LARGEST_GAIN * own_spread / margins.spread, 1)
    return own_margins.to_normal(anomalies, own_months), carried


def _as_coherent(
    scores: NDArray, own_months: NDArray, reference: Years, observed: NDArray, months: NDArray, cover: NDArray
) -> NDArray:
    """A run's [month, cell] normal scores, with the observed share of their variance in the widest patterns.

    A model whose cells agree less than real ones do would make the whole basin vary too little. By season, each
    of the three leading observed EOFs, and all that they leave, is scaled to its observed spread. The cells
    then get their own spread back. `cover` [cell] weights the EOFs.
    """
    present, calendar, root = within(own_months, reference), calendar_month(own_months), np.sqrt(cover)
    patterns = leading_patterns(observed * root, _WIDE_PATTERNS)[0]

    def split(values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        wide = (values * root) @ patterns.T
        rest = values * root - wide @ patterns
        return wide, rest, np.c_[wide, np.linalg.norm(rest, axis=1)]

    wide, rest, sizes = split(scores)
    gain = spread_cycle(split(observed)[2], months) / spread_cycle(sizes[present], own_months[present])
    gain = gain.clip(1 / _LARGEST_GAIN, _LARGEST_GAIN)[calendar]
    scaled = ((gain[:, :-1] * wide) @ patterns + gain[:, -1:] * rest) / root
    before, after = (spread_cycle(values[present], own_months[present]) for values in (scores, scaled))
    return scaled * (before / after)[calendar]


def _areal_correlation(count: NDArray, correlation: float) -> NDArray:
    """Of the mean of n gauges with their area's: sqrt(n r / (1 + (n - 1) r)), where r is that between two.

    Wigley, Briffa and Jones (1984), doi:10.1175/1520-0450(1984)023<0201:OTAVOC>2.0.CO;2.
    """
    count = np.maximum(count, 1)
    return np.sqrt(count * correlation / (1 + (count - 1) * correlation)).clip(0, 1)


def _regression(
    resolved: NDArray, wanted: NDArray, support: Support, to_coarse: sparse.csr_array, points: NDArray
) -> tuple[sparse.csr_array, NDArray]:
    """B, [coarse cell, own cell], and its leave-one-out errors, [month, coarse cell].

    B is the mean of area-to-point kriging over each coarse cell, plus a ridge regression of what that leaves
    on the 12 nearest cells. With X = U S Vᵀ, the ridge's hat matrix is U S² / (S² + α) Uᵀ, and a month's
    leave-one-out error is its residual over 1 - h. One α serves all cells, and has the least such error.
    """
    count = resolved.shape[1]
    kriged = to_coarse @ from_neighbours(*area_to_point(support, points), count)
    left = (wanted - resolved @ kriged.T).T
    near = nearest_cells(support.centres, to_coarse @ points, _NEIGHBOURS)
    basis, singular, directions = np.linalg.svd(resolved.T[near].swapaxes(1, 2), full_matrices=False)
    scores = np.einsum("cmk,cm->ck", basis, left)

    def errors(penalty: float) -> NDArray:
        kept = singular**2 / (singular**2 + penalty)
        leverage = np.einsum("cmk,ck->cm", basis**2, kept)
        return (left - np.einsum("cmk,ck->cm", basis, kept * scores)) / (1 - leverage)

    best = min(_PENALTIES * (resolved.var() + 1e-12), key=lambda penalty: np.sum(errors(penalty) ** 2))
    slopes = np.einsum("ck,ckn->cn", scores * singular / (singular**2 + best), directions)
    return kriged + from_neighbours(near, slopes, count), errors(best).T
