"""Extremes of distributions whose answers are known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from scipy import sparse, stats

import downscaler
from downscaler import job
from downscaler.core.calendars import calendar_month, days_in, first_days, months_of
from downscaler.core.regions import Regions
from downscaler.core.tasks import Tasks
from downscaler.model.members import Sampler
from downscaler.products.extremes.counting import MOST_DRAWS, Counter
from downscaler.products.extremes.design import EnsembleDesign
from downscaler.products.extremes.pooling import pool
from downscaler.products.extremes.tails import RETURN_PERIODS
from downscaler.products.extremes.thresholds import SeriesThresholds, Thresholds
from downscaler.products.extremes.weights import model_weights
from downscaler.products.extremes.years import YearTable
from downscaler.stats.spi import Spi, sums_for_fit
from downscaler.stats.uncertainty import split_variance
from downscaler.stores.cache import pack, unpack

SITES, YEARS = 300, (2001, 2060)
MONTHS, PERIODS = months_of(YEARS), [(2001, 2030), (2031, 2060)]
REGIONS = Regions(("basin",), ("basin",), sparse.csr_array(np.ones((1, SITES))), np.ones(1))
TODAY = stats.gamma(3)
NO_EVENTS = job.Extremes()


def table(values):
    return YearTable.of(values, MONTHS)


@pytest.fixture(scope="module")
def thresholds():
    def of(values):
        totals, series = YearTable.of(values, months_of((2001, 2600))).running_totals(), values.shape[1]
        monthly = {event.name: np.full((12, series), TODAY.ppf(event.level)) for event in job.PERCENTILE_EVENTS}
        spi = {span: Spi.fit(sums_for_fit(total)) for span, total in totals.items()}
        return SeriesThresholds(monthly, {"event": np.full(series, 100.0)}, spi)

    present = TODAY.rvs((12 * 600, SITES), random_state=0)
    return Thresholds(of(present), of(REGIONS.mean(present)))


def counted(thresholds, members, extremes=NO_EVENTS, *, months=MONTHS, regions=REGIONS, bands=(slice(None),)):
    counter = Counter(thresholds, regions, extremes, draws=len(members), months=months, periods=PERIODS, since=2001)
    parts = [counter.at_sites(band, [member[:, band] for member in members]) for band in bands]
    parts.append(counter.in_regions(map(regions.mean, members))[0])
    *by_band, in_regions = (part.inflated(counter.correlations()) for part in parts)
    return SimpleNamespace(sites=by_band[0], bands=by_band, regions=in_regions)


def design_of(source_ids, extremes=NO_EVENTS):
    weights = dict.fromkeys(source_ids, 1 / len(set(source_ids)))
    return EnsembleDesign(
        source_ids,
        (PERIODS[0],) * len(source_ids),
        weights,
        PERIODS[0],
        (PERIODS[1],),
        YEARS,
        extremes,
        30,
        (60,) * len(source_ids),
        False,
    )


def pooled(thresholds, models, where="sites", **event):
    """`models` are lists of runs, and a run is a list of members."""
    extremes = job.Extremes(events=[{"name": "event", **event}] if event else [])
    source_ids = tuple(str(number) for number, runs in enumerate(models) for _ in runs)
    blocks = [getattr(counted(thresholds, members, extremes), where) for runs in models for members in runs]
    return pool(design_of(source_ids, extremes), lambda run: [blocks[run]])


def run(seed, later=1.0):
    return TODAY.rvs((len(MONTHS), SITES), random_state=seed) * np.where(MONTHS >= 12 * 2031, later, 1)[:, None]


def test_probabilities_levels_and_errors(thresholds):
    found = pooled(thresholds, [[[run(seed, 1.2)] for seed in range(3)]])
    for event in job.PERCENTILE_EVENTS:
        name, level = event.name, event.level
        below = TODAY.cdf(TODAY.ppf(level) / np.array([1, 1.2]))
        np.testing.assert_allclose(
            found[f"p_{name}"].mean(["month", "series"]), 1 - below if level > 0.5 else below, rtol=0.06
        )
    assert float(found["p_wet90_error"][0].mean()) == pytest.approx(float(found["p_wet90"][0].std()), rel=0.08)
    levels = TODAY.ppf((1 - 1 / RETURN_PERIODS) ** (1 / 12))
    np.testing.assert_allclose(found["return_level"].mean("series"), np.outer([1, 1.2], levels), rtol=0.025)
    yearly = stats.gamma(36, scale=365.25 / 12)
    np.testing.assert_allclose(found["dry_return_level"][0].mean("series"), yearly.ppf(1 / RETURN_PERIODS), rtol=0.025)
    twenty = 1 / (1 - TODAY.cdf(levels[3] / 1.2) ** 12)
    np.testing.assert_allclose(found["future_return_period"][:, 0].median("series"), [20, twenty], rtol=0.08)
    np.testing.assert_allclose(found["drought_probability"][0].mean("series"), stats.norm.cdf(-1), atol=0.006)


def test_more_draws_of_the_same_weather_add_no_certainty(thresholds):
    once, often = (pooled(thresholds, [[[run(0)] * count]]) for count in (1, 8))
    np.testing.assert_allclose(often["p_wet90_error"], once["p_wet90_error"], rtol=1e-4)
    widths = [float((part["return_level_upper"] - part["return_level_lower"]).mean()) for part in (once, often)]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)  # independent draws would give a third


def test_each_model_has_one_vote_however_many_runs(thresholds):
    found = pooled(thresholds, [[[run(0, 2)]], [[run(seed)] for seed in (1, 2, 3)]]).isel(period=1)
    assert found["pr_mean"].mean() == pytest.approx(4.5, rel=0.01)
    assert found["pr_mean_min"].mean() == pytest.approx(3, rel=0.01)
    # Half the years come from the wetter model, so the mixture's 100-year level is that model's 50-year level.
    assert found["return_level"][5].mean() == pytest.approx(
        float(found["return_level_by_model"][0, 4].mean()), rel=0.01
    )


def test_an_event_that_was_never_seen_has_an_upper_bound(thresholds):
    found = pooled(thresholds, [[[np.full((len(MONTHS), SITES), 5.0)]]], months=[1], below={"mm": 100}).isel(series=0)
    np.testing.assert_array_equal([found["p_event"], found["p_event_lower"]], 0)
    # Thirty years miss an event of 7.4% one time in ten, and one of 20% hardly ever.
    assert (found["p_event_upper"] > 0.074).all() and (found["p_event_upper"] < 0.2).all()


def test_changes_hold_the_truth_at_nine_sites_in_ten(thresholds):
    found = pooled(thresholds, [[[run(0, 1.2)]]]).isel(period=1)
    for name in ("pr_change", "pr_season_change"):
        held = (found[f"{name}_lower"] < 20) & (found[f"{name}_upper"] > 20)
        assert held.mean() == pytest.approx(0.9, abs=0.03)  # three standard errors of 1,500 intervals
        assert found[name].median() == pytest.approx(20, abs=1)


def test_events_by_hand(thresholds):
    values = np.full((len(MONTHS), SITES), 5.0)
    for year in (2003, 2004, 2005, 2020):  # dry winters, over 40% of the area
        values[(12 * year - 1 <= MONTHS) & (12 * year + 2 > MONTHS), :120] = 1
    winter = {"months": [12, 1, 2], "below": {"mm": 100}}

    def chance(**more):
        sites, regions = (pooled(thresholds, [[[values]]], where, **winter, **more) for where in ("sites", "regions"))
        return [*sites["p_event"].values[0, [0, 200]], regions["p_event"].values[0, 0]]

    # The first winter began before the run, so it is dropped and is no drought.
    np.testing.assert_allclose(chance(), [4 / 29, 0, 0])
    np.testing.assert_allclose(chance(area=0.4), [4 / 29, 0, 4 / 29])
    np.testing.assert_allclose(chance(years=2, area=0.5), [2 / 28, 0, 0])


def test_a_region_of_one_site_has_that_sites_extremes(thresholds):
    first_site = Regions(("basin",), ("basin",), sparse.csr_array(np.eye(1, SITES)), np.ones(1))
    sites = thresholds.sites
    spi = {span: Spi(s.dry_share[:, :1], s.mean[:, :1], s.shape[:, :1]) for span, s in sites.spi.items()}
    same = Thresholds(sites, replace(thresholds.regions, spi=spi))
    block = counted(same, [run(0), run(1)], regions=first_site)
    site, region = (pool(design_of(("a",)), lambda _, p=part: [p]) for part in (block.sites, block.regions))
    xr.testing.assert_allclose(region, site.isel(series=[0]), rtol=1e-4)


def test_stored_bands_of_the_sites_pool_to_the_whole(thresholds):
    event = {"name": "event", "months": [1], "below": {"mm": 100}, "area": 0.62}
    extremes, wet_years = job.Extremes(events=[event]), 1 + 0.3 * np.sin(MONTHS / 40)[:, None]
    # Only some sites have runs of wet years, so a band's own lag-1 correlation would give other errors.
    members = [run(seed) * np.where(np.arange(SITES) < 100, wet_years, 1) for seed in (0, 1)]
    whole = counted(thresholds, members, extremes)
    banded = counted(thresholds, members, extremes, bands=[slice(0, 100), np.arange(100, SITES)])

    def pooled_part(part):
        return pool(design_of(("a",), extremes), lambda _: [unpack(type(part), *pack(part))])

    xr.testing.assert_allclose(xr.concat(map(pooled_part, banded.bands), "series"), pooled_part(whole.sites))
    xr.testing.assert_allclose(pooled_part(banded.regions), pooled_part(whole.regions))
    assert 0.2 < pooled_part(banded.regions)["p_event"][0, 0] < 0.8


def test_a_full_block_of_droughts_fits_its_bytes_and_takes_no_more(thresholds):
    dry = np.full((len(MONTHS), SITES), 0.01)
    block = counted(thresholds, [dry] * MOST_DRAWS)
    np.testing.assert_array_equal(block.sites.estimates["drought_probability"].mean, 1)
    with pytest.raises(ValueError, match="at most 20 draws"):
        counted(thresholds, [dry] * (MOST_DRAWS + 1))


def test_a_record_of_summers_counts_only_what_it_spans(thresholds):
    summers = np.isin(calendar_month(MONTHS), [5, 6, 7, 8])
    block = counted(thresholds, [np.full((summers.sum(), SITES), 0.01)], months=MONTHS[summers])
    found = pool(design_of(("a",)), lambda _: [block.sites]).isel(period=0, series=0)
    np.testing.assert_array_equal(found["p_dry10"], [np.nan] * 5 + [1] * 4 + [np.nan] * 3)
    np.testing.assert_array_equal(found["drought_probability"], [1, np.nan, np.nan])
    assert found["drought_duration"][0] == pytest.approx(2)  # August and September


def test_water_years_use_the_real_calendar():
    totals = table(np.ones((len(MONTHS), SITES))).water_years(10)[:5, 0]
    np.testing.assert_allclose(totals, [np.nan, 365, 365, 366, 365])


def test_drought_duration_and_severity_by_a_plain_loop(thresholds):
    values, spi = run(5), thresholds.sites.spi[6]
    found = pooled(thresholds, [[[values]]]).isel(period=0, spi_months=1, series=0)
    depth, spells, dry = values[:, 0] * days_in(MONTHS), [], False
    for row in range(5, 360):
        shape, mean = spi.shape[row % 12, 0], spi.mean[row % 12, 0]
        index = stats.norm.ppf(stats.gamma.cdf(depth[row - 5 : row + 1].sum(), shape, scale=mean / shape))
        spells += [[]] * int(index < -1 and not dry)
        if dry := index < -1:
            spells[-1].append(-index)
    assert found["drought_duration"] == pytest.approx(np.mean(list(map(len, spells))))
    assert found["drought_severity"] == pytest.approx(np.mean(list(map(sum, spells))), rel=2e-3)


@pytest.mark.parametrize("shape", [0.7, 8])
def test_spi_agrees_with_xclim(shape):
    from xclim.indices import standardized_precipitation_index

    rates = stats.gamma(shape).rvs((len(MONTHS), SITES), random_state=0)
    totals = table(rates).running_totals()[3]
    ours = Spi.fit(sums_for_fit(totals)).index(totals, np.isfinite(totals))[1:, :, 0].ravel()
    depth = xr.DataArray(rates[:, 0] * days_in(MONTHS), {"time": first_days(MONTHS)}, attrs={"units": "mm/d"})
    theirs = standardized_precipitation_index(
        depth, freq="MS", window=3, dist="gamma", method="ML", fitkwargs={"floc": 0}
    )
    np.testing.assert_allclose(ours, theirs[12:], atol=0.02)


def test_a_dry_month_stands_in_the_middle_of_the_zeros():
    totals = np.where(np.arange(100) < 60, 0, stats.gamma(2).rvs(100, random_state=0)).reshape(100, 1, 1)
    spi = Spi.fit(sums_for_fit(totals))
    assert spi.index(totals, totals == 0)[0, 0, 0] == pytest.approx(-0.52, abs=0.01)
    assert not spi.drought_threshold[0, 0] > 0


def test_variance_is_split_by_its_known_sources():
    rng, ramp = np.random.default_rng(0), np.linspace(0, 1, 120)
    forced = (np.array([-30, 30])[:, None] + np.repeat([-20, 20], 20))[..., None, None] * ramp
    annual = forced + rng.normal(0, 40, (2, 40, 1, 120)) + rng.normal(0, 20, (2, 40, 30, 120))
    late = {name: part[-1] for name, part in split_variance(annual, np.repeat([0, 1], 20)).items()}
    assert late == pytest.approx({"scenario": 833, "model": 370, "weather": 160, "downscaling": 40}, rel=0.2)


def test_model_averaging_prefers_the_model_with_the_right_seasons():
    rng, cycle = np.random.default_rng(0), 2 + np.sin(MONTHS / 12 * 2 * np.pi)
    observed, right, wrong = (c * rng.gamma(8, 1 / 8, len(MONTHS)) for c in (cycle, 3 * cycle, np.roll(cycle, 4)))
    assert model_weights("bma", ["right", "wrong"], [right, wrong], observed, MONTHS)["right"] > 0.9


def test_thresholds_of_a_model_that_is_still_a_task_are_passed_as_often_as_they_say(released):
    model, tasks = downscaler.load_model(released / "results/model"), Tasks()
    regions = Regions.whole(model.sites)
    task = Thresholds.fit(tasks(downscaler.load_model, released / "results/model"), regions, (), tasks, spi=False)
    fitted = task.compute(scheduler="synchronous")
    fresh = np.concatenate([Sampler.present_day(model, 50, "fresh", n).draw(("fresh", n)) for n in range(20)])
    for values, of_series in ((fresh, fitted.sites), (regions.mean(fresh), fitted.regions)):
        by_year = values.reshape(1000, 12, -1)
        assert np.mean(by_year > of_series.monthly["wet90"]) == pytest.approx(0.1, abs=0.01)
        assert np.mean(by_year < of_series.monthly["dry05"]) == pytest.approx(0.05, abs=0.01)
