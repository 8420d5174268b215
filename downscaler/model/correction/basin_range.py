"""A known range of the basin's yearly total, as one more observation of δ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from downscaler.core.errors import InputError
from downscaler.model.correction.posterior import Posterior

# All gauges may miss the same share, as of snow in wind. They cannot show that, but a range can.
SHARED_VARIANCE = 0.1**2
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class RangeUpdate:
    shift: NDArray  # [12, site], of δ's mean
    explained: NDArray  # [12, site]; δ's covariance loses the outer product of this with itself
    totals: NDArray  # [quantile], mm: equally likely, and all within the range


def range_update(
    posterior: Posterior, amounts: NDArray, bounds: tuple[float, float], landmarks: NDArray, nearest: NDArray
) -> RangeUpdate:
    """`amounts` [12, site] are the mm that each adds to the basin's total T, as the gauges alone correct it.

    To first order log T is normal, with the variance s² of Σ w δ for w = amounts / T. The range truncates that normal.
    With v = cov(δ, log T), δ moves along v until T is its new mean, and its covariance loses v vᵀ (s² - t²) / s⁴,
    where t² is the variance that is left. For v alone, each site's weight goes to its `nearest` of the `landmarks`.
    """
    from scipy.stats import truncnorm

    total = amounts.sum()
    weights = np.array([np.bincount(nearest, month, len(landmarks)) for month in amounts / total])
    v = posterior.covariance_with_sum(weights, landmarks) + SHARED_VARIANCE
    variance = (weights * v[:, landmarks]).sum()
    logs = np.sqrt(variance) * truncnorm.ppf(_QUANTILES, *(np.log(np.array(bounds) / total) / np.sqrt(variance)))
    totals = total * np.exp(logs)

    def excess(step: float) -> float:
        return special.logsumexp(step * v / variance, b=amounts) - np.log(totals.mean())

    found = optimize.root_scalar(excess, x0=0.0, x1=0.01, method="secant")
    if not found.converged:
        raise InputError(f"The gauges give the basin {total:.0f} mm a year, and cannot be brought to the stated range.")
    return RangeUpdate(found.root * v / variance, v * np.sqrt(max(variance - logs.var(), 0)) / variance, totals)
