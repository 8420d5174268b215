"""The generated world's days: they add up to its months, look like weather, and change as it says."""

import numpy as np
import pytest
import xarray as xr

from downscaler import load_job
from downscaler.core.calendars import months_of
from downscaler.inputs.daily import read_days
from downscaler.sample.days import STORM_GROWTH, Days
from downscaler.sample.world import Climate
from downscaler.sample.write import write_world


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    write_world(folder, step=1.0, models=2, variables=("pr", "tas"), daily=True, gcm_days=True)
    return folder


@pytest.fixture(scope="module")
def days(folder):
    return xr.merge(map(xr.load_dataset, folder.glob("era5/daily/*.nc")), compat="no_conflicts")


def test_the_observed_days_average_to_the_months(folder, days):
    assert load_job(folder / "job.yaml").daily.paths
    assert days.attrs["generated"]
    means = days.astype(float).resample(valid_time="MS").mean()
    for daily, name in (("tp", "tp"), ("tas", "t2m")):
        months = xr.load_dataset(folder / f"era5/{name}_monthly.nc")[name]
        months = months.sel(valid_time=slice("2000", "2019"), latitude=days["latitude"], longitude=days["longitude"])
        np.testing.assert_allclose(means[daily], months, rtol=1e-5)


@pytest.mark.parametrize(
    ("variable", "name", "factor"), [("pr", "tp", 1000), ("tas", "tas", 1), ("tasmin", "tasmin", 1)]
)
def test_the_observed_days_are_read_as_written(folder, days, variable, name, factor):
    record = read_days(
        list(map(str, folder.glob("era5/daily/*.nc"))), load_job(folder / "job.yaml").daily, None, None, variable
    )
    np.testing.assert_allclose(
        record.values, factor * days[name].sortby("latitude").values.reshape(7305, -1), rtol=1e-6
    )


def test_the_observed_days_look_like_weather(days):
    pr = 1000 * days["tp"]
    here, near, far = (pr.sel(latitude=34, longitude=lon).values for lon in (74, 75, 81))
    wet = here >= 1
    assert 0.2 < wet.mean() < 0.5
    assert wet[1:][wet[:-1]].mean() > 2 * wet[1:][~wet[:-1]].mean()
    assert np.corrcoef(here, near)[0, 1] > 0.6 > 0.3 > np.corrcoef(here, far)[0, 1]
    assert np.quantile(here[wet], 0.99) > 4.6 * here[wet].mean()  # an exponential distribution has ln 100
    assert pr.max() < 500
    assert ((days["tasmin"] < days["tas"]) & (days["tas"] < days["tasmax"])).all()
    tas = days["tas"].sel(latitude=34, longitude=74)
    anomaly = (tas.groupby("valid_time.month") - tas.groupby("valid_time.month").mean()).values
    assert anomaly[wet].mean() < anomaly[~wet].mean() - 1
    steps = abs(days["tas"].diff("valid_time"))
    assert steps.sel(valid_time=steps["valid_time"].dt.day == 1).mean() < 1.1 * steps.mean()


@pytest.mark.parametrize(("model", "last_day"), [("Generated-A", "21001231"), ("Generated-B", "21001230")])
def test_a_runs_days_average_to_its_months_in_its_own_calendar(folder, model, last_day):
    def read(name):
        path = next(folder.glob(f"CMIP6/**/{name}_{model}_ssp585_*.nc"))
        return path.stem, xr.load_dataset(path).sel(time=slice("2091", None))[name.partition("_")[0]]

    name, days = read("pr_day")
    assert name.endswith(f"_20150101-{last_day}")
    np.testing.assert_allclose(days.resample(time="MS").mean(), read("pr_Amon")[1], rtol=1e-5)
    assert (read("tasmin_Amon")[1] < read("tas_Amon")[1]).all()
    assert (read("tas_Amon")[1] < read("tasmax_Amon")[1]).all()


def test_wet_days_grow_by_the_stated_amount_at_an_equal_monthly_total():
    months, lat, lon = months_of((2071, 2100)), np.arange(30.0, 38)[:, None], np.arange(72.0, 82)
    warm, still = (Climate("a run", months, sensitivity=sensitivity) for sensitivity in (1, 0))
    totals, lengths = np.full((len(months), len(lat), len(lon)), 4.0), np.full(len(months), 30)
    warm_days, still_days = (Days(climate, lengths, lat, lon).precipitation(totals) for climate in (warm, still))
    growth = np.log(warm_days[warm_days > 0].mean() / still_days[still_days > 0].mean())
    assert growth / warm.warming.mean() == pytest.approx(STORM_GROWTH, rel=0.1)
