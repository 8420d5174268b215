"""ERA5's daily statistics in the Copernicus store: asking for them, and saving them so that they cannot be misread.

The store calls the day's mean, maximum and minimum all `t2m`, and gives `tp` in `m` whether summed or averaged.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from downscaler.core.errors import RunError
from downscaler.core.variables import PRECIPITATION, TASMAX, TASMIN, TEMPERATURE, VARIABLES
from downscaler.inputs.files import open_datasets

DATASET = "derived-era5-single-levels-daily-statistics"


@dataclass(frozen=True)
class Statistic:
    variable: str  # whose hours it summarises
    method: str  # as the store spells it
    name: str  # in the saved file
    units: str

    def request(self, year: int, area: list[float]) -> dict[str, Any]:
        """The store takes one year and one statistic at a time. Days in UTC add up to its monthly means."""
        return {
            "product_type": "reanalysis",
            "variable": [VARIABLES[self.variable].cds_name],
            "year": str(year),
            "month": [f"{month:02d}" for month in range(1, 13)],
            "day": [f"{day:02d}" for day in range(1, 32)],
            "daily_statistic": f"daily_{self.method}",
            "time_zone": "utc+00:00",
            "frequency": "1_hourly",
            "area": area,
        }

    def relabel(self, path: Path) -> None:
        """Rewrite the store's answer, which may be a zip archive, under this statistic's name and units."""
        served = VARIABLES[self.variable].aliases[0]
        with open_datasets(str(path)) as datasets:
            found: list[xr.Dataset] = [dataset[[served]].load() for dataset in datasets if served in dataset]
        if len(found) != 1:
            raise RunError(f"{path.name}: the store's answer does not hold `{served}` once. Run this again.")
        dataset = found[0].rename({served: self.name}).drop_encoding()
        dataset[self.name].attrs = {"units": self.units, "long_name": f"daily {self.method} of ERA5's hourly {served}"}
        dataset.to_netcdf(path, encoding={self.name: {"zlib": True, "complevel": 1}})


STATISTICS = (
    Statistic(PRECIPITATION, "sum", "tp", "m day-1"),
    Statistic(TEMPERATURE, "mean", TEMPERATURE, "K"),
    Statistic(TEMPERATURE, "maximum", TASMAX, "K"),
    Statistic(TEMPERATURE, "minimum", TASMIN, "K"),
)
