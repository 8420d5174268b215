"""Runs Raven on every folder of an export, and prints quantiles of the basin's daily flow.

    python docs/examples/raven_flows.py demo/results/export/ssp585/raven 1985-2014 2071-2100

Each exported point is one HRU, with a snow store, a soil, and fast and slow groundwater. It shows how to drive
Raven. Its parameters are not calibrated, and there is no glacier or channel.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

LEVELS = (0.05, 0.5, 0.95, 0.999)
WARM_UP = pd.Timedelta(days=730)  # while the stores fill
RVI = """\
:StartDate {first_day} 00:00:00
:Duration {days}
:TimeStep 1.0
:Interpolation INTERP_FROM_FILE weights.txt
:RainSnowFraction RAINSNOW_DINGMAN
:Evaporation PET_DATA
:OW_Evaporation PET_HARGREAVES_1985
:PotentialMeltMethod POTMELT_DEGREE_DAY
:Routing ROUTE_NONE
:CatchmentRoute ROUTE_DUMP
:SoilModel SOIL_MULTILAYER 3
:HydrologicProcesses
  :Precipitation PRECIP_RAVEN ATMOS_PRECIP MULTIPLE
  :SnowBalance SNOBAL_SIMPLE_MELT SNOW PONDED_WATER
  :Infiltration INF_HBV PONDED_WATER MULTIPLE
  :Flush RAVEN_DEFAULT SURFACE_WATER SOIL[1]
  :SoilEvaporation SOILEVAP_HBV SOIL[0] ATMOSPHERE
  :Percolation PERC_CONSTANT SOIL[1] SOIL[2]
  :Baseflow BASE_LINEAR SOIL[1] SURFACE_WATER
  :Baseflow BASE_LINEAR SOIL[2] SURFACE_WATER
:EndHydrologicProcesses
:WriteForcingFunctions
:SilentMode
"""
RVP = """\
:SoilClasses
  TOP
  FAST
  SLOW
:EndSoilClasses
:SoilProfiles
  PROFILE 3 TOP 0.4 FAST 1000 SLOW 1000
:EndSoilProfiles
:VegetationClasses
  PLANTS 0 0 0
:EndVegetationClasses
:LandUseClasses
  LAND 0 0
:EndLandUseClasses
:GlobalParameter RAINSNOW_TEMP 1
:SoilParameterList
  :Parameters POROSITY FIELD_CAPACITY SAT_WILT HBV_BETA MAX_PERC_RATE BASEFLOW_COEFF
  :Units none none none none mm/d 1/d
  TOP 0.4 0.7 0 2 0 0
  FAST 0.4 0.7 0 2 1 0.1
  SLOW 0.4 0.7 0 2 0 0.01
:EndSoilParameterList
:LandUseParameterList
  :Parameters MELT_FACTOR DD_MELT_TEMP
  :Units mm/d/K C
  [DEFAULT] 3 0
:EndLandUseParameterList
"""
RVH = """\
:SubBasins
  1 basin -1 NONE 0 1
:EndSubBasins
:HRUs
{hrus}
:EndHRUs
"""
HRU = "  {number} {point.area_km2} {point.elevation} {point.lat} {point.lon} 1 LAND PLANTS PROFILE [NONE] [NONE] 0 0"


def run_raven(folder, first_day, last_day, work):
    """Leaves Raven's own files in `work`, and returns the mean flow of each day in m³/s."""
    points, days = pd.read_csv(folder / "points.csv"), pd.date_range(first_day, last_day)
    if points["area_km2"].isna().any():
        sys.exit("Gauges have no area. Give Raven your own HRUs.")
    hrus = "\n".join(HRU.format(number=row + 1, point=point) for row, point in enumerate(points.itertuples()))
    (work / "model.rvi").write_text(RVI.format(first_day=first_day, days=len(days)))
    (work / "model.rvp").write_text(RVP)
    (work / "model.rvh").write_text(RVH.format(hrus=hrus))
    (work / "model.rvc").write_text("")
    # Each HRU takes its own gauge. The nearest might be another band's.
    heading = f":GaugeWeightTable\n{len(points)} {len(points)}"
    np.savetxt(
        work / "weights.txt", np.eye(len(points)), "%d", header=heading, footer=":EndGaugeWeightTable", comments=""
    )
    forcing = (folder / "forcing.rvt").resolve()
    subprocess.run(["raven", "model", "-t", forcing, "-o", "./"], cwd=work, check=True, stdout=subprocess.DEVNULL)
    if "SIMULATION COMPLETE" not in (errors := (work / "Raven_errors.txt").read_text()):
        sys.exit(errors)
    # Raven's first row is the initial state, and each later one the mean of the day that ends there.
    return pd.Series(pd.read_csv(work / "Hydrographs.csv")["basin [m3/s]"].values[1:], days)


def flow_quantiles(export, periods):
    """A row for each period such as "2071-2100", pooled over the members by their weights."""
    pooled = {period: [] for period in periods}
    for member in pd.read_csv(Path(export, "members.csv")).itertuples():
        with tempfile.TemporaryDirectory() as work:
            flow = run_raven(Path(export, member.folder), member.first_day, member.last_day, Path(work))
        flow = flow[flow.index[0] + WARM_UP :]
        for period in periods:
            first, last = period.split("-")
            pooled[period].append(pd.DataFrame({"flow": flow[first:last], "weight": member.weight}))
    rows = {}
    for period, parts in pooled.items():
        days = pd.concat(parts).sort_values("flow")
        if days.empty:
            sys.exit(f"{period}: the export has no such days after the warm-up.")
        rows[period] = np.interp(LEVELS, days["weight"].cumsum() / days["weight"].sum(), days["flow"])
    return pd.DataFrame.from_dict(rows, orient="index", columns=[f"{level:.1%}" for level in LEVELS])


if __name__ == "__main__":
    print("Daily flow in m³/s")
    print(flow_quantiles(sys.argv[1], sys.argv[2:]).round())
