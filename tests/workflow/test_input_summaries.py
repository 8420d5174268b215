"""What `check` prints and the output keeps of the inputs, and the faults that only a whole job shows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import downscaler
from downscaler import InputError
from downscaler.cli import summaries
from downscaler.inputs.sources import read_grid
from tests.helpers import gcm_file, grid_file, rewrite, scaled

DAYS = pd.date_range("1981", "1990-12-31")
RAIN = pd.DataFrame(np.random.default_rng(0).gamma(0.4, 5, (len(DAYS), 3)).round(1), DAYS.rename("date"), list("ABC"))


def checked(job, **settings):
    return downscaler.check(job, settings=settings, log="none")


@pytest.fixture
def gauges(tmp_path):
    """Tables of rain and temperature with a column for each gauge and no units, and their job."""
    rain = RAIN.copy()
    rain.loc["1985-03-01":"1985-03-02", "A"] = 77
    rain.loc["1987", "B"] = 0
    rain.to_csv(tmp_path / "gauges.csv")
    lows = pd.DataFrame(np.random.default_rng(1).normal(0, 2, RAIN.shape).round(), RAIN.index, RAIN.columns)
    lows.to_csv(tmp_path / "tmin.csv")
    (lows + 9).to_csv(tmp_path / "tmax.csv")
    (tmp_path / "stations.txt").write_text("station,lat,lon\nA,35,75\nB,35.2,75\nC,35,75.3\n")
    (tmp_path / "job.yaml").write_text(
        "target: {paths: ['*.csv'], stations: stations.txt, units: mm, missing: [77, -1]}\n"
        "output: out\ntemperature: {units: degC}\npredictors: [{variable: pr}]\n"
        "periods: {train: [1981, 1988], test: [1989, 1990]}\n"
    )
    return tmp_path / "job.yaml"


def test_check_says_what_was_read(gauges, capsys):
    plan = checked(gauges)
    summaries.checked(plan)
    said = capsys.readouterr().out
    assert "pr from gauges.csv: daily totals in mm; 3 gauges, 1981-1990, 97% present" in said
    assert f"C: 1981-1990, 100% present, mean {RAIN['C'].resample('MS').mean().mean():.4g} mm/day" in said
    assert "Set to missing: values with the code 77 (2)" in said
    assert "Looks wrong: has zeros that cannot be a drought, now missing, in 1987-01 to 1987-12" in said
    assert "No problems found" not in said
    # Each table is taken for what its name says, and the rain's code of -1 is a real temperature.
    assert [(read.variable, read.files) for read in plan.inputs[1:]] == [("tasmax", "tmax.csv"), ("tasmin", "tmin.csv")]
    assert plan.inputs[2].remarks() == []


def test_the_output_keeps_it(small_run):
    of_model, of_scenario = (
        json.loads((folder / "inputs.json").read_text())
        for folder in (Path(small_run.path).parent / "model", Path(small_run.path))
    )
    assert (of_model[0]["files"], of_model[0]["convention"]) == ("tp_monthly.nc", "monthly means per day in m")
    assert of_scenario[: len(of_model)] == of_model
    assert any(read["files"].startswith("pr_Amon_Generated-A_ssp585") for read in of_scenario)


def test_a_run_whose_grid_changes(job):
    scenario = gcm_file(job)
    rewrite(scenario, lambda dataset: dataset.assign_coords(lon=dataset["lon"] + 0.3))
    with pytest.raises(InputError, match=r"historical.* and .*ssp585.* are on different grids"):
        checked(job)
    scenario.rename(str(scenario).replace("_gn_", "_gr_"))
    assert "different grids, gn in history and gr after it" in checked(job).left_out["Generated-A"]


def test_a_scenario_that_jumps_from_its_history(job):
    rewrite(gcm_file(job, "prw"), scaled("prw", 0.3))
    with pytest.raises(InputError, match=r"its prw jumps by a factor of 0\.\d+ in 2015-01"):
        checked(job)


def test_other_tables_and_cordex_names(job):
    for path in list(job.parent.glob("CMIP6/**/*Generated-A*.nc")):
        variable, _, _, experiment, *_ = path.name.split("_")
        (job.parent / "other").mkdir(exist_ok=True)
        for name in (
            f"WAS-44_MPI-ESM_{experiment}_r1i1p1_SMHI-RCA4_v2_mon_195001-210012",
            f"{'3hr' if variable == 'pr' else 'Amon'}_Hourly_{experiment}_r1i1p1f1_gn",
            f"{'Omon' if variable == 'pr' else 'Amon'}_Ocean_{experiment}_r1i1p1f1_gn",
        ):
            shutil.copy(path, job.parent / f"other/{variable}_{name}.nc")
    plan = checked(job, **{"gcms.catalog": job.parent / "other"})
    assert plan.runs == ("Hourly r1i1p1f1", "MPI-ESM_SMHI-RCA4_v2 r1i1p1")
    assert "it has pr in table Omon" in plan.left_out["Ocean"]


def test_a_correction_is_not_blamed_on_the_models(job):
    assert len(checked(job, **{"target.correction": {"factors": [0.1] * 12}}).runs) == 2


def test_a_target_outside_the_years_is_named(job):
    with pytest.raises(InputError, match=r"tp_monthly\.nc: has no precipitation for 1900-01 to 1930-12"):
        checked(job, periods={"train": [1900, 1925], "test": [1926, 1930]}, gcms=None)


def test_temperature_is_not_skipped_without_a_word(job, capsys):
    downscaler.check(job, settings={"reanalysis.paths": [job.parent / "era5/tcwv_monthly.nc"]}, log="plain")
    assert "No temperature is written" in capsys.readouterr().err


def test_init_notices_days_and_time_slices(tmp_path):
    def written(name, **options):
        return downscaler.load_job(downscaler.init(tmp_path / f"{name}.yaml", **options))

    daily = grid_file(tmp_path / "days.nc", RAIN["A"].to_numpy()[:, None, None], time=DAYS)
    assert written("a", target=[grid_file(tmp_path / "months.nc", 2, time=DAYS[DAYS.day == 1])]).daily is None
    assert written("b", target=[daily]).daily.change is None
    (tmp_path / "gcm").mkdir()
    for experiment, first, last in (("historical", "1979", "2014"), ("ssp585", "2065", "2100")):
        time = pd.date_range(first, f"{last}-12", freq="MS")
        grid_file(tmp_path / f"gcm/pr_Amon_M_{experiment}_r1i1p1f1_gn.nc", 2, time=time)
    job = written("c", target=[daily], gcms=str(tmp_path / "gcm"))
    assert (job.horizons, job.daily.change) == (((2071, 2100),), "none")


def test_a_table_serves_as_the_grid_of_interpolate(tmp_path):
    values = np.random.default_rng(0).gamma(4, 1, (12, 2, 3))
    netcdf = grid_file(tmp_path / "a.nc", values)
    xr.load_dataset(netcdf).to_dataframe().to_csv(tmp_path / "a.csv")
    xr.testing.assert_allclose(read_grid([str(tmp_path / "a.csv")], "mm/day"), read_grid([netcdf], None))
    with pytest.raises(InputError, match="--grid-units mm/day"):
        downscaler.interpolate("s.csv", to=tmp_path / "out.nc", column="x", grid=tmp_path / "a.csv")
