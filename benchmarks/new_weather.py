"""`weather: new` on real data: beside real weather that poses as a GCM, and beside CMIP5's Indus series."""

import subprocess
import sys

import numpy as np
import pandas as pd
import xarray as xr

import downscaler
from benchmarks.common import finish, scratch, shared, show
from downscaler.core.calendars import days_in, months_of, within
from downscaler.model.new_weather import WeatherProcess
from downscaler.model.predictors.climate import Margins
from downscaler.stats.groups import monthly_mean

NEW = {"ensemble.weather": "new"}


def yearly(values):
    return values.reshape(*values.shape[:-1], -1, 12).sum(axis=-1)


def detrended(totals):
    """[..., year] less a cubic."""
    basis = np.vander(np.linspace(-1, 1, totals.shape[-1]), 4)
    return totals - totals @ basis @ np.linalg.pinv(basis)


def spread(totals, years):
    """The root mean square of detrended totals over so many years."""
    sums = np.lib.stride_tricks.sliding_window_view(detrended(totals), years, axis=-1).sum(axis=-1)
    return np.sqrt(np.mean(sums**2, axis=-1))


def two_dry_years(totals):
    """How often two years in a row are among the driest third."""
    anomalies = detrended(totals)
    dry = anomalies < np.quantile(anomalies, 1 / 3, axis=-1, keepdims=True)
    return np.mean(dry[..., 1:] & dry[..., :-1], axis=-1)


def real_weather(folder):
    subprocess.run([sys.executable, shared() / "tools/real_weather_as_gcm.py", folder], check=True)
    result = downscaler.run(folder / "job.yaml", settings=NEW, workers=0, log="none")
    months = months_of((1985, 2068))
    truth = xr.load_dataset(folder / "truth.nc")["pr"].sel(time=slice("1985", "2068"))
    truth = truth.weighted(np.cos(np.radians(truth["lat"]))).mean(["lat", "lon"]).values
    members = xr.open_zarr(f"{result.path}/series.zarr")["pr"].values[:, :, 0]
    real, totals = yearly(truth * days_in(months)), yearly(members * days_in(months))
    pairs = np.corrcoef(totals)[np.triu_indices(len(totals), 1)]
    show("Real weather: mean correlation of two draws' yearly basin totals", pairs.mean(), most=0.25)
    show("  Share of pairs below 0.25", np.mean(pairs < 0.25))
    for years in (1, 3):
        ratio = np.sqrt(np.mean(spread(totals[1:], years) ** 2)) / spread(real, years)
        show(f"Real weather: spread of {years}-year totals over the real one", ratio, least=0.85, most=1.15)
    own, found = (100 * (each[..., -30:].mean() / each[..., :30].mean() - 1) for each in (real, totals))
    show(f"Real weather: miss of the run's change of {own:+.1f}%, points", abs(found - own), most=2.5)


def new_series(rates, months, reference, draws):
    """[draw, month]. As for a GCM's cells: cube roots, to normal scores of the reference period, and back."""
    roots, present = np.cbrt(rates)[:, None], within(months, reference)
    margins = Margins.fit(roots[present], months[present], monthly_mean(roots[present], months[present]))
    process = WeatherProcess.fit(margins.to_normal(roots, months), months, reference)
    drawn = [margins.from_normal(process.draw(("indus",), draw, months), months) for draw in range(1, draws + 1)]
    return np.maximum(drawn, 0)[..., 0] ** 3


def indus():
    """If the process is right, the run is one more draw: its figures lie among the draws' as any draw's do."""
    months, distances = months_of((1900, 2100)), {}
    for path in sorted((shared() / "data/models/indus").glob("*.csv")):
        for _, column in pd.read_csv(path, comment="#").filter(regex="^[A-Z]").items():
            own = column.to_numpy()
            run, draws = yearly(own), yearly(new_series(own, months, (1975, 2004), 200))
            figures = {f"spread of {n}-year totals": (spread(run, n), spread(draws, n)) for n in (1, 3, 10)}
            figures["two dry years in a row"] = two_dry_years(run), two_dry_years(draws)
            for name, (of_run, of_draws) in figures.items():
                distances.setdefault(name, []).append(
                    (of_draws.mean() / of_run, (of_draws.mean() - of_run) / of_draws.std())
                )
    for name, found in distances.items():
        ratios, errors = np.transpose(found)
        show(f"Indus, {len(ratios)} series: {name}, mean of draws over run", ratios.mean())
        show("  Largest difference, in standard errors of one run", np.abs(errors).max(), most=2)


def wet_months(folder):
    result = downscaler.run(shared() / "cases/uib-ssp.yaml", output=folder, settings=NEW, workers=0, log="none")
    extremes = xr.open_zarr(result.extremes).isel(period=0)
    show("uib-ssp: months of the reference above wet99, basin, %", 100 * float(extremes["region_p_wet99"][:, 0].mean()))
    show("  The same at the sites", 100 * float(extremes["p_wet99"].mean()))


def main():
    indus()
    with scratch() as folder:
        real_weather(folder / "real")
        wet_months(folder / "uib")


if __name__ == "__main__":
    main()
    finish()
