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
