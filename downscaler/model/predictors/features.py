"""What a method sees of the predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.stats.warp import Warp

PREDICTOR_UNITS = "predictor"  # stands for those of the predictor's variable, after its transform
COARSE_TARGET = "coarse target"  # the label of a field that is no predictor of the job's
_SERIES = ("months", "values", "slow", "coarse")


@dataclass(frozen=True)
class Group:
    """The columns that one predictor contributes. Only a local predictor has `to_sites` and `site_cycle`."""

    label: str
    first: int
    count: int
    cycle: Annotated[Array, Dims("calendar_month", "score")]  # what the columns are anomalies from
    to_sites: Annotated[Array | None, Dims("score", "site", units=PREDICTOR_UNITS)] = None
    site_cycle: Annotated[Array | None, Dims("calendar_month", "site", units=PREDICTOR_UNITS)] = None

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + self.count)

    @property
    def is_coarse_target(self) -> bool:
        """Whether it is the field that is being downscaled."""
        return self.label in (*job.COARSE_PR, COARSE_TARGET)


@dataclass(frozen=True)
class Features:
    months: Array  # ascending; may have gaps
    values: Array  # [month, feature]: anomalies; each group's variances sum to one
    groups: tuple[Group, ...]
    real: bool = False  # the months' true weather, not a GCM's or a simulation's
    slow: Array | None = None  # the part of `values` that is a GCM's slow change
    coarse: Array | None = None  # [month, cell]: the target's own variable, where that is a predictor
    without: tuple["Features", ...] = ()  # the same without each group of gauges, where it is made from them

    def during(self, keep: NDArray | slice) -> "Features":
        series = {name: part[keep] for name in _SERIES if (part := getattr(self, name)) is not None}
        return replace(self, **series, without=tuple(each.during(keep) for each in self.without))

    @classmethod
    def stacked(cls, parts: Sequence["Features"]) -> "Features":
        """One after another, so that months may repeat."""
        names = (name for name in _SERIES if getattr(parts[0], name) is not None)
        return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def for_sites(self, keep: NDArray) -> "Features":
        groups = (
            group
            if group.to_sites is None or group.site_cycle is None
            else replace(group, to_sites=group.to_sites[:, keep], site_cycle=group.site_cycle[:, keep])
            for group in self.groups
        )
        return replace(self, groups=tuple(groups))

    def at_sites(self, group: Group, *, with_cycle: bool = False) -> NDArray:
        """[month, site] values of a local predictor: `pr` warped, moisture in logarithms."""
        assert group.to_sites is not None and group.site_cycle is not None
        anomalies = self.values[:, group.columns] @ group.to_sites
        return anomalies + group.site_cycle[calendar_month(self.months)] if with_cycle else anomalies

    def coarse_roots(self, warp: Warp) -> NDArray:
        """[month, cell]: (coarse + offset)^power, which is 1 + power z."""
        assert self.coarse is not None
        return (self.coarse + warp.offset) ** warp.power

    def beyond(self, limits: NDArray) -> NDArray:
        """[month]: whether any group lies further from normal than its limit."""
        return (self.sizes() > limits).any(axis=1)

    def sizes(self) -> NDArray:
        """[month, group] distances from normal."""
        return np.column_stack([np.linalg.norm(self.values[:, g.columns], axis=1) for g in self.groups])
