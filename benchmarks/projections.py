"""What users get: members driven by a GCM, on real data, against a true answer or the run's own change."""

import subprocess
import sys

import numpy as np
import xarray as xr

import downscaler
from benchmarks.common import finish, scratch, shared, show
from downscaler.stats import scores

UNSEEN, REFERENCE = slice("2015", "2068"), slice("1985", "2014")
NEARLY_DRY = 0.2  # mm/day


def normals(field, years):
    return field.sel(time=years).groupby("time.month").mean("time")


def plain_bcsd(coarse, observed):
    """The GCM's ratio to its own normal, interpolated bilinearly, times the site's normal."""
    ratio = coarse.groupby("time.month") / normals(coarse, REFERENCE)
    inside = {axis: observed[axis].clip(coarse[axis].min(), coarse[axis].max()).values for axis in ("lat", "lon")}
    smooth = ratio.interp(inside).assign_coords(lat=observed["lat"], lon=observed["lon"])
    return smooth.groupby("time.month") * normals(observed, REFERENCE)


def real_weather(folder, cells, most):
    """The "GCM" is South Brazil's own weather in blocks of `cells` × `cells`, and the job sees it until 2014."""
    subprocess.run([sys.executable, shared() / "tools/real_weather_as_gcm.py", folder, str(cells)], check=True)
    result = downscaler.run(folder / "job.yaml", log="none")
    truth = xr.load_dataset(folder / "truth.nc")["pr"]
    members = xr.open_zarr(result.ensemble)["pr"].sel(time=UNSEEN).values
    baseline = plain_bcsd(truth.coarsen(lat=cells, lon=cells).mean(), truth).sel(time=UNSEEN).values
    truth = truth.sel(time=UNSEEN).values
    ours, theirs = (np.mean((mean - truth) ** 2) for mean in (members.mean(axis=0), baseline))
    name = f"Real weather in {cells} cells"
    show(f"{name}: squared error over plain BCSD's", ours / theirs, most=most)
    show(f"{name}: R²", 1 - ours / truth.var())
    show(f"{name}: R² of plain BCSD", 1 - theirs / truth.var())
    show(
        f"{name}: within the 90% interval",
        scores.covered(scores.in_order(members), truth).mean(),
        least=0.86,
        most=0.93,
    )


def present_day(name, result, years):
    members, observed = (xr.open_zarr(f"{result.path}/{store}.zarr") for store in ("ensemble", "observed"))
    reference, weights = slice(*observed.attrs["reference_period"].split("-")), observed["region_weight"][0].load()
    members, observed = members["pr"].sel(time=years).load(), observed["pr"][0].sel(time=reference).load()
    ours, theirs = normals(members.mean("realization"), years), normals(observed, reference)
    in_threes = [sum(each.roll(month=lag) for lag in range(3)) for each in (ours, theirs)]
    show(f"{name}: largest bias of a site in three months", float(abs(in_threes[0] / in_threes[1] - 1).max()), most=0.1)
    basin = [(each * weights).sum(weights.dims) for each in (ours, theirs)]
    show(f"{name}: largest bias of the basin in a month", float(abs(basin[0] / basin[1] - 1).max()), most=0.03)
    dry = [(each == 0).where(each.notnull()) for each in (members, observed)]
    for season in ("DJF", "MAM", "JJA", "SON"):
        ours, theirs = (each.sel(time=each["time"].dt.season == season) for each in dry)
        yearly = theirs.groupby("time.year").mean(...)
        share, error = float(theirs.mean()), 2 * float(yearly.std(ddof=1)) / np.sqrt(len(yearly))
        show(f"{name}: share of dry months in {season}", float(ours.mean()), least=share - error, most=share + error)


def own_change(name, result, paths, reference, horizon):
    """Each run's members beside its own cells. Those with under ten sites do not count."""
    ensemble, on_cells, beyond = xr.open_zarr(result.ensemble), [], []
    for variant in np.unique(ensemble["variant_label"]):
        own = xr.open_mfdataset(sorted(path for path in paths if variant in path.name), data_vars="minimal")[
            "pr"
        ].load()
        own *= 86400 if own.attrs["units"].startswith("kg") else 1
        mean = ensemble["pr"][ensemble["variant_label"].values == variant].mean("realization").load()
        today, later = (normals(mean, years) * np.cos(np.radians(mean["lat"])) for years in (reference, horizon))
        own_today = normals(own, reference)
        wanted, found = 100 * normals(own, horizon) / own_today, 100 * later / today

        row, column = (abs(mean[axis].values[:, None] - own[axis].values).argmin(axis=1) for axis in ("lat", "lon"))
        for i, j in np.ndindex(wanted.shape[1:]):
            inside = {"lat": row == i, "lon": column == j}
            if (sites := int(today[0].isel(inside).count())) >= 10:
                ours = 100 * later.isel(inside).sum(["lat", "lon"]) / today.isel(inside).sum(["lat", "lon"])
                on_cells.append(
                    (sites, float(abs(ours - wanted[:, i, j]).where(own_today[:, i, j] > NEARLY_DRY).max()))
                )

        def around(field, own=own, mean=mean):
            """[4, month, lat, lon]: in the cells whose centres surround each site."""
            south, west = (np.searchsorted(own[axis], mean[axis]) - 1 for axis in ("lat", "lon"))
            return np.array([field.values[:, south + i][:, :, west + j] for i, j in np.ndindex(2, 2)])

        excess = np.maximum(found - around(wanted).max(axis=0), around(wanted).min(axis=0) - found)
        beyond.append(excess.where(around(own_today).min(axis=0) > NEARLY_DRY).max())
    name, (sites, misses) = f"{name}, {horizon.start}-{horizon.stop}", np.transpose(on_cells)
    show(f"{name}: largest miss of a GCM cell's change in a month, points", np.nanmax(misses), most=4)
    show("  The same in cells with 20 sites or more", np.nanmax(misses[sites >= 20]), most=4)
    show(f"{name}: largest change at a site beyond the four cells around, points", np.nanmax(beyond), most=10)


def cases(folder):
    for case, paths, reference, horizons in (
        ("uib-ssp", "uib/pr_*ssp585*", slice("2015", "2034"), (slice("2041", "2070"), slice("2070", "2099"))),
        ("alps-ssp370", "alps/pr_Amon*", REFERENCE, (slice("2021", "2050"),)),
    ):
        result = downscaler.run(shared() / f"cases/{case}.yaml", output=folder / case, log="none")
        present_day(case, result, reference)
        for horizon in horizons:
            own_change(case, result, list((shared() / "data/models").glob(paths)), reference, horizon)


if __name__ == "__main__":
    with scratch() as folder:
        cases(folder)
        for cells, most in ((7, 0.9), (9, 0.85), (12, 0.85)):
            real_weather(folder / str(cells), cells, most)
    finish()
