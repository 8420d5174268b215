"""Each site's seasonal mean and scale in latent space."""

from dataclasses import dataclass
from typing import Annotated

from numpy.typing import NDArray

from downscaler.core.arrays import Array, Dims
from downscaler.core.calendars import calendar_month
from downscaler.model.methods.base import Training
from downscaler.stats.cycles import mean_cycle, spread_cycle


@dataclass(frozen=True)
class Climatology:
    """z = mean[m] + scale[m] × anomaly in calendar month m. Series are [month, site]."""

    mean: Annotated[Array, Dims("calendar_month", "site")]
    scale: Annotated[Array, Dims("calendar_month", "site")]

    @classmethod
    def fit(cls, data: Training, *, seasonal_scale: bool = False) -> "Climatology":
        mean = mean_cycle(data.latent, data.months)
        anomalies = data.latent - mean[calendar_month(data.months)]
        return cls(mean, spread_cycle(anomalies, data.months, seasonal=seasonal_scale))

    def remove(self, latent: NDArray, months: NDArray) -> NDArray:
        return (latent - self.mean[calendar_month(months)]) / self.scale[calendar_month(months)]

    def restore(self, anomalies: NDArray, months: NDArray) -> NDArray:
        return self.mean[calendar_month(months)] + self.scale[calendar_month(months)] * anomalies
