import calendar
import datetime

import numpy as np
import pytest

from downscaler.core.calendars import days_in, months_of
from downscaler.inputs.stamps import Stamps
from downscaler.stores import cf

YEARS = range(1750, 2301)
MONTHS = months_of((YEARS[0], YEARS[-1]))


@pytest.mark.parametrize(
    ("name", "month", "into_month", "length"),
    [("standard", 1, 28.5, 29), ("noleap", 2, 0.5, 31), ("360_day", 1, 29.5, 30)],
)
def test_noon_of_the_sixtieth_day_of_2000(name, month, into_month, length):
    stamps = Stamps.of_numbers(24 * np.array([59.5, 60.5, 61.5]), "hours since 2000-01-01", name)
    assert stamps.months[0] == 12 * 2000 + month
    assert (stamps.days_into_month[0], stamps.days_in_month[0]) == (into_month, length)
    assert np.diff(stamps.days).tolist() == [1, 1]


def test_the_lengths_of_months():
    assert days_in(MONTHS).tolist() == [calendar.monthrange(y, m)[1] for y in YEARS for m in range(1, 13)]


def test_a_stores_time_axis_from_1750_to_2300():
    axis = cf.time_axis(MONTHS)
    starts = [(datetime.date(y, m, 1) - datetime.date(1850, 1, 1)).days for y in YEARS for m in range(1, 13)]
    assert axis["time"].values.tolist() == starts
    assert axis["time_bnds"].values[:-1, 1].tolist() == starts[1:]
    assert (axis["time"].units, axis["time"].calendar) == ("days since 1850-01-01", "standard")
    np.testing.assert_array_equal(cf.months_in(axis), MONTHS)
