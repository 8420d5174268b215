"""The benchmark job's inputs, by plain xarray and xESMF."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
import xarray as xr
from scipy.special import boxcox
from scipy.stats import boxcox_normmax
from sklearn.decomposition import PCA

_BASIN, _ASIA = ((30, 38), (72, 82)), ((20, 44), (56, 94))
# ERA5's name, the box and the number of scores.
_PREDICTORS = {"pr": ("tp", _BASIN, 0.999), "prw": ("tcwv", _BASIN, 1), "zg": ("z", _ASIA, 6)}


@dataclass(frozen=True)
class Data:
    pr: xr.DataArray  # (time, site), mm/day
    coarse_pr: xr.DataArray  # at the sites
    x: np.ndarray  # [month, feature]
    y: np.ndarray  # [month, site], standardised anomalies of Box-Cox values
    normal: np.ndarray  # [month, site], what `y` lost
    scale: np.ndarray  # [site]
    power: float

    @property
    def years(self):
        return self.pr["time"].dt.year.values

    def during(self, rows):
        return replace(self, **{name: getattr(self, name)[rows] for name in ("pr", "coarse_pr", "x", "y", "normal")})


def regridder(field, box):
    import xesmf

    lat, lon = (np.arange(low, high + 1, 2.0) for low, high in box)
    coarse = {"lat": lat[:-1] + 1, "lon": lon[:-1] + 1, "lat_b": lat, "lon_b": lon}
    field = field.assign_coords(
        lat=field["lat"].assign_attrs(units="degrees_north"), lon=field["lon"].assign_attrs(units="degrees_east")
    )
    return xesmf.Regridder(field.to_dataset(name="field"), coarse, "conservative")


def era5(folder, name):
    with xr.open_mfdataset(f"{folder}/era5/{name}_*.nc") as dataset:
        field = dataset[name].rename(valid_time="time", latitude="lat", longitude="lon")
        return (field.sel(pressure_level=500) if name == "z" else field).reset_coords(drop=True).load()


def anomalies(field):
    by_month = field.groupby("time.month")
    return (by_month - by_month.mean()).drop_vars("month")


def observed(folder):
    """The target at the sites, and each predictor on the coarse grid."""
    fields = {variable: era5(folder, name) for variable, (name, _, _) in _PREDICTORS.items()}
    cells = 1000 * fields["pr"].stack(site=("lat", "lon"))
    half = float(fields["pr"]["lon"].diff("lon")[0]) / 2
    lat, lon = cells["lat"].values, cells["lon"].values
    outline = shapely.from_geojson((folder / "basin.geojson").read_text())
    inside = shapely.intersects(outline, shapely.box(lon - half, lat - half, lon + half, lat + half))
    coarse = {variable: regridder(field, _PREDICTORS[variable][1])(field) for variable, field in fields.items()}
    return cells[:, inside].reset_index("site"), coarse


def training_data(folder):
    pr, coarse = observed(folder)
    power = float(boxcox_normmax(pr.values.ravel()[::101].astype(float) + 0.01, method="mle"))
    latent = pr.copy(data=boxcox(pr.values + 0.01, power))
    y = anomalies(latent).values
    scores = [
        PCA(_PREDICTORS[variable][2]).fit_transform(anomalies(field).values.reshape(len(y), -1))
        for variable, field in coarse.items()
    ]
    x = np.hstack([part / np.sqrt(part.var(axis=0).sum()) for part in scores]).astype(float)
    at_sites = 1000 * coarse["pr"].sel(lat=pr["lat"], lon=pr["lon"], method="nearest")
    return Data(pr, at_sites, x, (y / y.std(axis=0)).astype(float), latent.values - y, y.std(axis=0), power)


def gcm_fields(folder):
    """Each run's predictors on the coarse grid. A model's runs share their weights."""
    regridders, runs = {}, []
    for run in sorted(Path(folder).glob("CMIP6/CMIP/*/*/historical/*")):
        model, fields = run.parent.parent.name, {}
        for variable, (_, box, _) in _PREDICTORS.items():
            paths = sorted(Path(folder).glob(f"CMIP6/*/*/{model}/*/{run.name}/Amon/{variable}/*/*/*.nc"))
            with xr.open_mfdataset(paths, data_vars="minimal", coords="minimal", compat="override") as dataset:
                field = dataset[variable]
                field = (field.sel(plev=50_000, method="nearest") if variable == "zg" else field).load()
            if (model, box) not in regridders:
                regridders[model, box] = regridder(field, box)
            fields[variable] = regridders[model, box](field)
        runs.append(fields)
    return runs
