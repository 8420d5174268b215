"""The formulas of the variables that are computed from others. `VARIABLES` names each one's arguments."""

import numpy as np
from numpy.typing import NDArray


def dew_point(specific_humidity: NDArray, pressure: NDArray) -> NDArray:
    """The dew point in K, from q in kg/kg and p in Pa, of any one shape. NaN stays NaN.

        e = q p / (0.622 + 0.378 q),   L = ln(e / 611.2 Pa),   Td = 273.15 + 243.5 L / (17.67 - L)

    This inverts the saturation vapour pressure of Bolton (1980), "The computation of equivalent
    potential temperature", Monthly Weather Review 108, 1046-1053,
    doi:10.1175/1520-0493(1980)108<1046:TCOEPT>2.0.CO;2.
    """
    vapour_pressure = specific_humidity * pressure / (0.622 + 0.378 * specific_humidity)
    # Models give slightly negative humidities in very dry air.
    logarithm = np.log(np.maximum(vapour_pressure, 1e-3) / 611.2)
    return 273.15 + 243.5 * logarithm / (17.67 - logarithm)
