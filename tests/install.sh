#!/usr/bin/env bash
# Install the built wheel, then a local git URL, into a plain virtual environment outside the
# checkout, and run the demo with each. There is no ESMF there, so xarray-regrid does the regridding.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"$checkout/.venv/bin/python" -m build --wheel --outdir dist "$checkout" > build.log
"${PYTHON:-python3}" -m venv venv
for source in dist/*.whl "git+file://$checkout"; do
    venv/bin/pip uninstall --quiet --yes downscaler
    venv/bin/pip install --quiet "$source"
    rm -rf demo
    venv/bin/downscaler demo --log none
    test -s demo/results/ssp585/report.html
done

# The netCDF4 wheel brings netCDF-C with its Blosc plugin, which conda's build lacks.
venv/bin/python - <<'PYTHON'
import pathlib
import netCDF4
import numpy as np
import xarray as xr

for store in pathlib.Path("demo/results").resolve().glob("*/*.zarr"):
    ours, theirs = xr.open_zarr(store), netCDF4.Dataset(f"file://{store}#mode=zarr,file")
    for name in {"pr", "tas", "p_wet90", "return_level", "r2"} & set(ours):
        np.testing.assert_array_equal(theirs[name][0].filled(np.nan), ours[name][0])
    print("netCDF-C reads", store.name)
PYTHON
