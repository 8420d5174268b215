"""From a regression to members: their noise, their scores, and the floor for drawing and writing them."""

import numpy as np
import scores
import xarray as xr
import zarr
from scipy.special import inv_boxcox
from sklearn.decomposition import PCA

from benchmarks.common import best_of
from benchmarks.peers.regressions import trained_qdm
from downscaler.job import PERCENTILE_EVENTS

_THRESHOLD_YEARS = 4000
YEARS_DRAWN = (1985, 2100)


def noise_of(residuals):
    return PCA(min(60, *residuals.shape), random_state=0).fit(residuals)


def drawn(data, mean, noise, rng):
    """[month, site] precipitation about the anomalies `mean`, for the months of `data`."""
    latent = rng.standard_normal(mean.shape, dtype=np.float32) * np.float32(np.sqrt(noise.noise_variance_))
    latent += rng.standard_normal((len(mean), noise.n_components_)) * noise.explained_variance_**0.5 @ noise.components_
    return np.nan_to_num(inv_boxcox(data.normal + data.scale * (latent + mean), data.power))


def scored(training, test, predicted, noise, members):
    """Thresholds from as long a simulation as ours, then the hindcast's CRPS, R² and Brier scores."""
    rng = np.random.default_rng(0)
    replays = _THRESHOLD_YEARS * 12 // len(training.y)
    present = np.concatenate([drawn(training, training.y, noise, rng).astype("f4") for _ in range(replays)])
    levels = [event.level for event in PERCENTILE_EVENTS]
    thresholds = np.quantile(present.reshape(-1, 12, present.shape[1]), levels, axis=0)
    observed = xr.DataArray(test.pr.values, dims=("time", "site"))
    ensemble = xr.DataArray(
        [drawn(test, predicted, noise, rng) for _ in range(members)], dims=("member", "time", "site")
    )
    limits = (np.tile(monthly, (len(observed) // 12, 1)) for monthly in thresholds)
    return (
        scores.probability.crps_for_ensemble(ensemble, observed, "member", method="fair"),
        scores.continuous.nse(ensemble.mean("member"), observed),
        [(((ensemble > limit).mean("member") - (observed > limit)) ** 2).mean() for limit in limits],
    )


def qdm_member(data, coarse_pr, path):
    """One run adjusted by xsdba and written. Returns a function, so that its training is not timed."""
    trained = trained_qdm(data)

    def member():
        years = coarse_pr.sel(time=slice(*map(str, YEARS_DRAWN))).convert_calendar("standard", align_on="date")
        at_sites = 86400 * years.sel(lat=data.pr["lat"], lon=data.pr["lon"], method="nearest")
        adjusted = trained.adjust(at_sites.reset_coords(drop=True).assign_attrs(units="mm/d"))
        adjusted.astype("f4").to_dataset(name="pr").to_zarr(path, mode="w", zarr_format=2)

    return member


def bare_rate(folder, sites=394):
    """Values per second of normal random numbers written to Zarr by one core: the floor."""
    shape = (12 * (YEARS_DRAWN[1] - YEARS_DRAWN[0] + 1), sites)
    count = 40_000 // sites
    array = zarr.create_array(
        folder / "bare.zarr", shape=(count, *shape), chunks=(1, *shape), dtype="f4", zarr_format=2, overwrite=True
    )
    rng = np.random.default_rng(0)

    def fill():
        for number in range(count):
            array[number] = rng.standard_normal(shape, dtype=np.float32)

    return array.size / best_of(2, fill)
