import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from downscaler import job
from downscaler.core.calendars import days_in, days_of, months_of
from downscaler.core.regions import Regions
from downscaler.core.sites import Sites
from downscaler.grids.temperature import from_gauges
from downscaler.inputs.target import Record
from downscaler.model.curves import Curve, windows_of
from downscaler.model.daily.amounts import fitted_to_totals, sharpened
from downscaler.model.daily.evaporation import potential_evaporation
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.observed import DailyValues, ObservedDays
from downscaler.model.daily.storms import RunChange, WetDayChange
from downscaler.model.temperature.observed import SiteTemperature
from downscaler.products.daily.indices import Indexer, total_of
from downscaler.stats.days import NINE, nine_statistics
from downscaler.stats.gaps import simulated_gaps

GAUGES = Sites(("station",), 45 + 0.1 * np.arange(5), np.full(5, 7.0), np.arange(5), np.zeros(5), tuple("abcde"))


def persistent(rng, days, memory, shared):
    """[day, gauge] unit AR(1) series that share this much of their variance."""
    white = np.sqrt(shared) * rng.standard_normal((days, 1)) + np.sqrt(1 - shared) * rng.standard_normal((days, 5))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], white, axis=0)


def weather(years, seed, lengths=days_in):
    """A censored Gaussian process, as days and as their months. Wet days are cold."""
    rng, months = np.random.default_rng(seed), months_of(years)
    counts = lengths(months).astype(int)
    month_of_day, starts = np.repeat(months, counts), np.cumsum(counts) - counts
    wetness = persistent(rng, len(month_of_day), 0.5, 0.7)
    season = 8 * np.cos(2 * np.pi * np.arange(len(month_of_day)) / (12 * counts.mean()))[:, None]
    tas = 276 - season + 3 * persistent(rng, len(month_of_day), 0.8, 0.9) - wetness
    extent = 8 * np.exp(0.3 * persistent(rng, len(month_of_day), 0.4, 0.5))
    pr, tas, extent = (part.astype(np.float32) for part in (9 * np.maximum(wetness - 0.3, 0) ** 2, tas, extent))
    days = ObservedDays(month_of_day, DailyValues(pr, GAUGES), DailyValues(tas, GAUGES), extent, None, {})
    means = (np.add.reduceat(part, starts) / counts[:, None].astype(np.float32) for part in (pr, tas, extent))
    return days, MonthlyWeather(months, *means)


def model_of(days, monthly):
    temperature = SiteTemperature(monthly.months, monthly.tas, {}, monthly.range)
    return DayModel.fit(days, Record(monthly.months, monthly.pr, GAUGES, {}), temperature)


def drawn(model, monthly, change=None, key=0):
    member = DailyMember(DayMaker(model, change or RunChange()), monthly.months, monthly.during, (key,))
    return member.days(member.choose(), slice(0, len(monthly.months)), ["pr", "tas"])


@pytest.fixture(scope="module")
def model():
    return model_of(*weather((1901, 1960), seed=0))


@pytest.fixture(scope="module")
def unseen():
    return weather((2001, 2200), seed=1)


def wettest(pr, days):
    return np.maximum.reduceat(pr, np.flatnonzero(np.diff(days.months // 12, prepend=0))).mean()


def test_days_for_unseen_months_have_the_true_statistics(model, unseen):
    days, monthly = unseen
    found, true = (
        nine_statistics(pr, days.months, GAUGES.area) for pr in (drawn(model, monthly)["pr"], days.pr.values)
    )
    # Sixty years fix a yearly maximum, whose spread is a third of its mean, to 4%.
    assert dict(zip(NINE, found, strict=True)) == pytest.approx(dict(zip(NINE, true, strict=True)), rel=0.08)


def test_temperature_keeps_its_spread_its_steps_and_its_cold_rain(model, unseen):
    days, monthly = unseen
    made, begins = drawn(model, monthly), np.diff(days.months) > 0
    assert (made["tasmin"] <= made["tas"]).all() and (made["tas"] <= made["tasmax"]).all()
    for found, true in ((made["tas"], days.tas.values), (made["tasmax"], days.tas.values + days.range / 2)):
        assert found.std() == pytest.approx(true.std(), rel=0.02)
        steps = np.diff(found, axis=0)
        # 2,400 steps fix their spread to 1.5%. Unjoined analogues would give 2.
        assert steps[begins].std() / steps[~begins].std() == pytest.approx(1, abs=0.05)
    snow = [
        pr[tas < 274.15].sum() / pr.sum() for pr, tas in ((made["pr"], made["tas"]), (days.pr.values, days.tas.values))
    ]
    assert snow[0] == pytest.approx(snow[1], abs=0.015)


def test_a_record_of_360_days_with_gaps_gives_gregorian_days(unseen):
    days, monthly = weather((1971, 1990), seed=2, lengths=lambda months: np.full(len(months), 30))
    days.pr.values[:2000, 0] = days.pr.values[3000:, 1] = days.pr.values[500:520] = days.tas.values[:, 2] = np.nan
    wanted = unseen[1].during(slice(0, 48))
    made = drawn(model_of(days, monthly), wanted)
    lengths = days_in(wanted.months).astype(int)
    assert len(made["pr"]) == 1461
    for name, means in (("pr", wanted.pr), ("tas", wanted.tas)):
        found = np.add.reduceat(made[name].astype(float), np.cumsum(lengths) - lengths) / lengths[:, None]
        np.testing.assert_allclose(found, means, rtol=1e-5, atol=1e-6)


def test_mistyped_temperatures_give_no_absurd_days(unseen):
    days, monthly = weather((1971, 1990), seed=2)
    widest = days.range.max()
    days.range[::11], days.range[5::900] = 0, 80
    days.tas.values[3000:3030, 1] -= 25
    made = drawn(model_of(days, monthly), unseen[1])
    assert np.abs(made["tas"][:, 1] - made["tas"][:, 0]).max() < 12  # their difference has a spread of 1.5 K
    assert (made["tasmax"] - made["tasmin"]).max() < 1.6 * widest  # of ten times as many days


def test_a_record_of_winters_gives_winters(unseen):
    def winters(days, monthly):
        keep, of_months = days.months % 12 % 11 < 2, monthly.months % 12 % 11 < 2
        pr, tas = (DailyValues(part.values[keep], GAUGES) for part in (days.pr, days.tas))
        return ObservedDays(days.months[keep], pr, tas, days.range[keep], None, {}), monthly.during(of_months)

    days, monthly = winters(*unseen)
    made = drawn(model_of(*winters(*weather((1901, 1960), seed=0))), monthly)
    assert (made["pr"] >= 1).mean() == pytest.approx((days.pr.values >= 1).mean(), rel=0.05)
    assert made["tas"].std() == pytest.approx(days.tas.values.std(), rel=0.03)


def test_warming_makes_the_wettest_day_six_per_cent_larger_per_kelvin(model, unseen):
    days, monthly = unseen
    warmer = RunChange(Curve(np.array([2000.0]), np.full((1, 12, 5), 2, np.float32)), sharpens=True)
    today, later = (
        drawn(model, monthly)["pr"],
        drawn(model, MonthlyWeather(monthly.months, monthly.pr, monthly.tas + 2, monthly.range), warmer)["pr"],
    )
    assert wettest(later, days) / wettest(today, days) == pytest.approx(1.06**2, abs=0.02)
    assert later.sum() == pytest.approx(today.sum(), rel=1e-4)


def test_a_runs_change_in_wet_days_is_measured_and_carried(model):
    """In the future a fifth of the wet days are gone, and the others have 1.3 times their excess over 1 mm."""
    rng, months = np.random.default_rng(0), np.r_[months_of((1985, 2014)), months_of((2071, 2100))]
    month_of_day = np.repeat(months, days_in(months).astype(int))
    future = (month_of_day > 12 * 2050)[:, None]
    shape = len(month_of_day), 40
    pr = (1 + rng.exponential(6, shape) * np.where(future, 1.3, 1)) * (rng.random(shape) < np.where(future, 0.32, 0.4))
    change = WetDayChange.fit(pr, month_of_day, GAUGES.points[np.arange(40) % 5], (1985, 2014))
    assert np.exp(change.frequency.values[1].mean()) == pytest.approx(0.8, abs=0.01)
    assert np.exp(change.amounts.values[1].reshape(4, 8, -1)[:, :4].mean()) == pytest.approx(1.28, abs=0.02)
    latent = model.latent
    offsets = change.offsets(latent, GAUGES.points).values[1]
    today, later = (
        np.maximum(z, 0) ** 2 for z in (latent.z, latent.z + np.take_along_axis(offsets, latent.level.astype(int), 0))
    )
    assert (later >= 1).mean() / (today >= 1).mean() == pytest.approx(0.8, abs=0.03)
    assert np.quantile(later[later >= 1], 0.95) / np.quantile(today[today >= 1], 0.95) == pytest.approx(1.28, abs=0.05)


@given(st.integers(0, 10**6), st.sampled_from([0, 1e-4, 3, 80, 3000]), st.floats(-6, 3))
def test_any_analogue_is_fitted_to_any_total_and_keeps_its_order(seed, total, level):
    z = (level + 2 * np.random.default_rng(seed).standard_normal((1, 31, 1))).astype(np.float32)
    pr = fitted_to_totals(z.copy(), np.full((1, 1), total, np.float32), np.full(1, 5, np.float32))
    for days in (pr.copy(), sharpened(pr, np.full(1, 1.3, np.float32))):
        assert days.sum() == pytest.approx(total, rel=1e-5)
        assert (days >= 0).all() and (np.diff(days.ravel()[z.ravel().argsort()]) >= 0).all()


def test_an_analogue_is_unchanged_by_its_own_total():
    z = np.random.default_rng(0).normal(0, 3, (4, 31, 3)).astype(np.float32)
    own = np.maximum(z, 0) ** 2
    np.testing.assert_allclose(fitted_to_totals(z, own.sum(axis=1), np.full(3, 5, np.float32)), own, atol=1e-3)


def test_gaps_keep_the_spread_and_the_correlation_of_gauges_that_never_overlap():
    rng = np.random.default_rng(0)
    true = persistent(rng, 20_000, 0.5, 0.8)
    gappy = true.copy()
    gappy[:10_000, :2] = gappy[10_000:, 2] = np.nan
    filled = simulated_gaps(gappy, np.tile(np.arange(5), (5, 1)), rng)
    np.testing.assert_array_equal(filled[np.isfinite(gappy)], true[np.isfinite(gappy)])
    assert stats.ks_2samp(filled[:10_000, 0], true[:10_000, 0]).statistic < 0.025
    # What two such gauges share beyond the others cannot be known: 0.8 - 0.8² × 2 / 1.8 = 0.09 at most.
    np.testing.assert_allclose(np.corrcoef(filled.T), np.corrcoef(true.T), atol=0.09)
    np.testing.assert_allclose(np.corrcoef(filled.T)[3:], np.corrcoef(true.T)[3:], atol=0.02)


def test_evaporation_is_that_of_the_papers_on_an_axis_with_a_gap():
    """FAO 56's example 8 has 32.2 MJ m-2 outside the atmosphere on 3 September at 20° S."""
    months = np.array([12 * 2001 + 7, 12 * 2001 + 8, 12 * 2071])
    day = list(days_of(months)).index(np.datetime64("2001-09-03"))
    tas = np.full((92, 2), [293.15, 260], np.float32)
    hargreaves = potential_evaporation({"tas": tas, "tasmax": tas + 5, "tasmin": tas - 4}, months, np.full(2, -20.0))
    assert hargreaves[day, 0] == pytest.approx(0.0023 * 0.408 * 32.2 * (20 + 17.8) * 3, rel=0.02)
    oudin = potential_evaporation({"tas": tas}, months, np.full(2, -20.0))
    assert oudin[day, 0] == pytest.approx(32.2 / 2.45 * (20 + 5) / 100, rel=0.02)
    assert (oudin[:, 0] > 0).all() and (oudin[:, 1] == 0).all()


def test_indices_are_xclims():
    from xclim import indices

    days, monthly = weather((2001, 2006), seed=3)
    event = job.DayEvent(name="storm", days=10, months=(1, 2), above={"mm": 50})
    indexer = Indexer(Regions.whole(GAUGES), [event], range(2002, 2007))
    for rows in (slice(0, 36), slice(36, 72)):
        of_days = np.isin(days.months, monthly.months[rows])
        indexer.add(monthly.months[rows], {"pr": days.pr.values[of_days], "tas": days.tas.values[of_days]})
    found, time = indexer.result(), {"time": days_of(monthly.months)}
    pr, tas = (
        xr.DataArray(part.values, time, ("time", "site"), attrs={"units": units})
        for part, units in ((days.pr, "mm/d"), (days.tas, "K"))
    )
    phase = {"tas": tas, "thresh": "1 degC"}
    ten_days = pr.rolling(time=10).sum()
    wanted = {
        **{f"rx{n}day": indices.max_n_day_precipitation_amount(pr, window=n) for n in (1, 3, 5)},
        "longest_dry_spell": indices.maximum_consecutive_dry_days(pr),
        "wet_days": indices.wetdays(pr),
        "warm_rain": indices.precip_accumulation(pr, phase="liquid", **phase),
        "warm_rx1day": indices.max_1day_precipitation_amount(pr.where(tas >= 274.15, 0)),
        "snow_share": indices.precip_accumulation(pr, phase="solid", **phase) / indices.precip_accumulation(pr),
        total_of(event): ten_days.where(ten_days.time.dt.month <= 2).resample(time="YS").max(),
    }
    assert found.at_sites.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_allclose(found.at_sites[name], values.transpose("time", "site")[1:], rtol=1e-4, err_msg=name)
    of_basin = indices.max_n_day_precipitation_amount(pr.mean("site", keep_attrs=True), window=3)
    np.testing.assert_allclose(found.in_regions["rx3day"][:, 0], of_basin[1:], rtol=1e-4)


def test_a_gauge_without_temperature_gets_its_neighbours_at_its_own_height():
    rng, months = np.random.default_rng(0), months_of((2001, 2020))
    heights = rng.uniform(200, 2500, 20)
    sites = Sites(
        ("station",), rng.uniform(45, 46, 20), rng.uniform(7, 8, 20), np.arange(20), heights, tuple(map(str, range(20)))
    )
    rate = np.where(months % 12 < 3, 0.003, 0.0075)[:, None]  # winter's inversions
    true = (
        285 + 2 * rng.standard_normal((len(months), 1)) + 0.05 * np.arange(len(months))[:, None] / 12 - rate * heights
    )
    values = true.copy()
    values[:, heights.argmax()] = values[:150, heights.argmin()] = np.nan
    found = from_gauges(Record(months, values, sites, {"gauges": {}}), sites, 0.0065)
    # The standard lapse rate would be 4 K off in winter, and the nearest gauge more.
    np.testing.assert_allclose(found, true, atol=0.2)


def test_time_slices_have_their_own_windows_and_a_curve_keeps_their_means():
    months = np.r_[months_of((1979, 2014)), months_of((2046, 2060)), months_of((2075, 2100))]
    windows = windows_of(months, (1985, 2014))
    assert windows == [(1985, 2014), (2046, 2060), (2075, 2100)]
    curve = Curve.with_means(windows, np.array([0.0, 3, 1])[:, None, None])
    assert [curve.in_years(np.arange(a, b + 1)).mean() for a, b in windows] == pytest.approx([0, 3, 1], abs=1e-5)
