"""The days on real records: against unseen years, through a runoff model, under a GCM, and over 1,000 years."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from scipy.special import gamma

import downscaler
from benchmarks.common import finish, scratch, shared, show
from downscaler.model.daily.evaporation import potential_evaporation

QUIET = {"workers": 0, "log": "none"}
GAUGES = {"trentino": 5.5, "pakistan": 10}  # the most mean error, in per cent
RIVERS = {  # file, columns, latitude, longitude, years to train and test, glaciers' share
    "Durance": ("durance_daily.csv", "Ptot", "Temp", 44.6, 6.5, (1999, 2008), (2009, 2018), 0.0),
    "Gletsch": ("gletsch_meteo.csv", "precip", "temp", 46.6, 8.4, (1981, 2000), (2001, 2020), 0.4),
}
BANDS = np.linspace(-600, 600, 5)  # m about the basin's mean height


def unseen_years(name, output):
    print(f"\n{name}-daily, test years")
    daily = downscaler.evaluate(shared() / f"cases/{name}-daily.yaml", output=output, **QUIET).skill["daily"]
    errors = {key: 100 * (both["members"] / both["observed"] - 1) for key, both in daily["statistics"].items()}
    show("Mean absolute error of the nine, %", 100 * daily["mean_absolute_error"]["members"], most=GAUGES[name])
    show("  The same with BCSD's random month, %", 100 * daily["mean_absolute_error"]["bcsd"])
    show("  The largest, %", max(map(abs, errors.values())), most=2.5 * GAUGES[name])
    print("  " + ", ".join(f"{key} {error:+.0f}" for key, error in errors.items()))
    for key, both in daily["temperature"].items():
        if key.endswith("_spread"):
            show(f"{key}, error in %", 100 * abs(both["members"] / both["observed"] - 1), most=8)
        elif key.endswith("_step_ratio"):
            show(f"{key}: steps between months over those within (observed {both['observed']:.2f})", both["members"])
    snow = daily["temperature"]["snow_share"]
    show("Share on days below 1 °C, error in points", 100 * abs(snow["members"] - snow["observed"]), most=1.5)


def thousand_years(name, output):
    print(f"\n{name}-daily, 1,000 present-day years")
    job = downscaler.load_job(shared() / f"cases/{name}-daily.yaml", output=output)
    first, last = job.periods.present
    days = downscaler.present_days(job, members=-(-1000 // (last - first + 1)), **QUIET)
    drawn = days["pr"].groupby("time.year").max().compute(scheduler="sync").values.reshape(-1, days.sizes["station"])
    real = xr.load_dataset(job.target.paths[0])["pr"].sel(station=days["station_id"].values).groupby("time.year")
    maxima, rng, inside, beyond = real.max().where(real.count() > 0.88 * 365).values, np.random.default_rng(0), [], []
    for own, simulated in zip(maxima.T, drawn.T, strict=True):
        own = own[np.isfinite(own)]
        if len(own) >= 20:
            levels = [hundred_year_day(sample) for sample in gev_of(own).rvs((300, len(own)), random_state=rng)]
            low, high = np.quantile(levels, [0.05, 0.95])
            inside.append(low <= np.quantile(simulated, 0.99) <= high)
            beyond.append(simulated.max() / own.max())
    show(f"Of {len(inside)} gauges, the share with the 100-year day in its GEV's interval", np.mean(inside), least=0.8)
    show("The share where some day exceeds the record", np.mean(np.array(beyond) > 1))
    show("The wettest day over the gauge's record: median", np.median(beyond))
    show("  largest", np.max(beyond))
    show("The wettest day of all, mm", drawn.max())
    record, some = (
        xr.load_dataset(job.target.paths[0]).sel(station=days["station_id"].values),
        days.isel(realization=slice(4)),
    )
    some = some[["tasmax", "tasmin"]].compute(scheduler="sync") - 273.15
    for what, of in {
        "highest tasmax": lambda t: t["tasmax"].max(),
        "lowest tasmin": lambda t: t["tasmin"].min(),
        "widest range": lambda t: (t["tasmax"] - t["tasmin"]).max(),
    }.items():
        show(f"The {what} of four members, °C (the record's is {float(of(record)):.1f})", float(of(some)))


def gev_of(maxima):
    """By SciPy's L-moments, with the estimator of Hosking, Wallis and Wood (1985)."""
    mean, scale, skewness = stats.lmoment(maxima, order=[1, 2, 3])
    c = 2 / (3 + skewness) - np.log(2) / np.log(3)
    k = 7.859 * c + 2.9554 * c**2
    size = scale * k / ((1 - 2**-k) * gamma(1 + k))
    return stats.genextreme(k, mean - size * (1 - gamma(1 + k)) / k, size)


def hundred_year_day(maxima):
    return gev_of(maxima).ppf(0.99)


def runoff(pr, celsius, pet, glacier):
    """[day, series] mm: degree-day snow and ice in five bands, then a soil and two linear stores, as in HBV."""
    snow, flow = np.zeros((len(BANDS), pr.shape[1])), np.empty(pr.shape)
    soil, fast, slow = np.full((3, pr.shape[1]), [[100.0], [0.0], [60.0]])
    for day, (water, mean, demand) in enumerate(zip(pr, celsius, pet, strict=True)):
        warmth = mean - 0.0065 * BANDS[:, None]
        snow += water * (warmth < 1)
        melt = np.minimum(snow, 3.5 * np.maximum(warmth, 0))
        snow -= melt
        liquid = (water * (warmth >= 1) + melt).mean(axis=0)
        ice = glacier * (6 * np.maximum(warmth, 0) * (snow == 0)).mean(axis=0)
        recharge = liquid * np.minimum(soil / 150, 1) ** 2
        soil += liquid - recharge - demand * np.minimum(soil / 110, 1)
        fast += recharge + ice
        down = np.minimum(fast, 1.2)
        fast, slow = fast - down, slow + down
        flow[day] = 0.12 * fast + 0.015 * slow
        fast, slow = 0.88 * fast, 0.985 * slow
    return flow


def river(name, folder):
    file, rain, heat, lat, lon, train, test, glacier = RIVERS[name]
    print(f"\n{name}, test years through a snow and runoff model")
    path = shared() / "data/daily/rivers" / file
    folder.mkdir()
    (folder / "stations.csv").write_text(f"station,lat,lon\n{name},{lat},{lon}\n")
    job = {
        "target": {"paths": [str(path)], "name": rain, "units": "mm/day", "stations": str(folder / "stations.csv")},
        "temperature": {"name": heat, "units": "degC"},
        "predictors": [{"variable": "pr"}],
        "daily": {"draws": 20},
        "periods": {"train": train, "test": test},
        "output": str(folder / "results"),
    }
    drawn = xr.open_zarr(f"{downscaler.evaluate(downscaler.Job(**job), **QUIET).path}/daily.zarr").isel(station=0)
    time = drawn.indexes["time"]
    table = pd.read_csv(path, index_col=0, parse_dates=True, dayfirst=name == "Gletsch").loc[time]
    pr, celsius = table.values[:, :1], table.values[:, 1:2]
    months = np.unique(12 * time.year + time.month - 1)
    pet = potential_evaporation({"tas": celsius + 273.15}, months, np.array([lat]))
    forcing = np.c_[pr, drawn["pr"].T], np.c_[celsius, drawn["tas"].T - 273.15], np.c_[pet, drawn["pet"].T]
    flow = pd.DataFrame(runoff(*forcing, glacier), time).loc[str(test[0] + 1) :]  # after a year to fill the stores
    years = flow.index.year
    peak, low = flow.groupby(years).max().mean(), flow.rolling(7).mean().groupby(years).min().mean()
    centre = (flow.mul(flow.index.dayofyear, axis=0).groupby(years).sum() / flow.groupby(years).sum()).mean()
    show("Mean yearly peak, error in %", 100 * abs(peak[1:].mean() / peak[0] - 1), most=10)
    show("Mean yearly lowest week, error in %", 100 * abs(low[1:].mean() / low[0] - 1), most=10)
    show("The flow's centre of mass, error in days", abs(centre[1:].mean() - centre[0]), most=3)


def storms(output):
    print("\nbrandenburg-daily, 2071-2100 against 1985-2014")

    def growth(past, future):
        today, later = (
            pr.sel(time=years).groupby("time.year").max().mean()
            for pr, years in ((past, slice("1985", "2014")), (future, slice("2071", "2100")))
        )
        return 100 * float(later / today - 1)

    files = sorted((shared() / "data/daily/brandenburg").glob("pr_sim-*"), reverse=True)
    own = growth(*(xr.load_dataset(file)["pr"] for file in files))
    show("The GCM's change in the yearly wettest day, %", own)
    for change, limits in {"gcm": {"least": own - 5, "most": own + 5}, "warming": {"least": 10, "most": 32}}.items():
        job = shared() / "cases/brandenburg-daily.yaml"
        pr = xr.open_zarr(downscaler.run(job, output=output, settings={"daily.change": change}, **QUIET).daily)[
            "pr"
        ].load()
        show(f"The members' under `{change}`, %", growth(pr, pr), **limits)


if __name__ == "__main__":
    with scratch() as folder:
        for name in GAUGES:
            unseen_years(name, folder / name)
            thousand_years(name, folder / name)
        for name in RIVERS:
            river(name, folder / name)
        storms(folder / "brandenburg")
    finish()
