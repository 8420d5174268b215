"""The parts of the intervals, beside SciPy and over repeated samples."""

import numpy as np
import pytest
from scipy import stats

from downscaler.stats.gev import GeneralisedNormal, Gev
from downscaler.stats.intervals import crossing, wilson
from downscaler.stats.l_moments import LMoments, moments_of_ordered
from downscaler.stats.level_errors import level_errors


@pytest.mark.parametrize("seen", [0, 1, 12, 30])
def test_wilsons_interval_is_scipys(seen):
    expected = stats.binomtest(seen, 30).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(wilson(np.array(seen / 30), np.array(30)), expected, atol=1e-12)


def test_a_curve_is_crossed_where_it_first_reaches_the_level():
    found = crossing(np.array([0.0, 2, 1, 6])[:, None], np.array([-1, 1.5, 4, 9]))
    np.testing.assert_allclose(found, [0, 0.75, 2.5, 3])


@pytest.mark.parametrize("years", [20, 30, 90, 600])
@pytest.mark.parametrize(
    ("kind", "truth"),
    [*((Gev, stats.genextreme(k, 5, 1.5)) for k in (-0.15, 0, 0.2)), (GeneralisedNormal, stats.lognorm(0.3))],
)
def test_nine_intervals_in_ten_hold_the_return_level(kind, truth, years):
    moments = LMoments.of_weighted(moments_of_ordered(np.sort(truth.rvs((3000, years), random_state=0))))
    periods = np.array([10, 100])
    level, wanted = kind.of_moments(moments).level(periods[:, None]), truth.isf(1 / periods[:, None])
    below, above = moments.scale * level_errors(kind, periods, moments.skewness, np.array(years))
    # The table's 1,000 samples leave a standard error of 0.01, and these 3,000 one of 0.005.
    np.testing.assert_allclose(np.mean((level - below < wanted) & (wanted < level + above), axis=1), 0.9, atol=0.035)
