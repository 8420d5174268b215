"""What a method sees of the predictors."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month

PREDICTOR_UNITS = "predictor"  # stands for those of the predictor's variable, after its transform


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


@dataclass(frozen=True)
class Features:
    months: Array  # ascending; may have gaps
    values: Array  # [month, feature]: anomalies; each group's variances sum to one
    groups: tuple[Group, ...]
    real: bool = False  # the months' true weather, not a GCM's or a simulation's
    slow: Array | None = None  # the part of `values` that is a GCM's slow change

    def during(self, keep: NDArray | slice) -> "Features":
        slow = None if self.slow is None else self.slow[keep]
        return replace(self, months=self.months[keep], values=self.values[keep], slow=slow)

    def at_sites(self, group: Group, *, with_cycle: bool = False) -> NDArray:
        """[month, site] values of a local predictor: `pr` warped, moisture in logarithms."""
        assert group.to_sites is not None and group.site_cycle is not None
        anomalies = self.values[:, group.columns] @ group.to_sites
        return anomalies + group.site_cycle[calendar_month(self.months)] if with_cycle else anomalies

    def beyond(self, limits: NDArray) -> NDArray:
        """[month]: whether any group lies further from normal than its limit."""
        return (self.sizes() > limits).any(axis=1)

    def sizes(self) -> NDArray:
        """[month, group] distances from normal."""
        return np.column_stack([np.linalg.norm(self.values[:, g.columns], axis=1) for g in self.groups])
