"""The file of factors that `interpolate` writes, and that `target.correction.path` reads."""

import xarray as xr

from downscaler.core.calendars import months_of
from downscaler.core.sites import Sites
from downscaler.grids.correction import BASIN, PATTERNS, SEASONS, SPREAD, TOTALS, Correction
from downscaler.stores import cf


def factor_maps(correction: Correction, cells: Sites) -> xr.Dataset:
    def attrs(long_name: str) -> dict[str, str]:
        return {"long_name": long_name, "units": "1"}

    dataset, error = cf.time_axis(months_of((2001, 2001))), correction.uncertainty
    assert error is not None
    words = "gauge over grid precipitation, by calendar month; the year means nothing"
    dataset["factor"] = cf.on_sites(cells, ("time",), correction.monthly, attrs(words))
    dataset[SPREAD] = cf.on_sites(cells, ("time",), error.spread, attrs("uncertainty of the factor's logarithm"))
    dataset[PATTERNS] = cf.on_sites(
        cells, ("mode",), error.patterns, attrs("root of that error's correlation in space")
    )
    dataset[SEASONS] = ("calendar_month", "season_mode"), error.seasons, attrs("root of its correlation round the year")
    if error.basin is not None:
        dataset[BASIN] = cf.on_sites(cells, (), error.basin, attrs("weight in the basin's total"))
        dataset[TOTALS] = "quantile", error.totals, attrs("equally likely totals of the basin, over their mean")
    return dataset
