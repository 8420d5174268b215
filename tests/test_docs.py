"""The manual's commands and examples run, and its links and job reference are current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap

import pytest
import xarray as xr

from downscaler import build_catalog, load_job
from downscaler.sample.write import write_world
from tests.copernicus import KEY, Store
from tests.helpers import BIN, ROOT, cli, members, tool

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page, folder, **variables):
    """Run the page's shell and Python blocks in order."""
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | variables
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        subprocess.run([*program, textwrap.dedent(code)], cwd=folder, env=environment, check=True)


def test_the_tutorial_the_gauge_maps_and_the_python_example(job, tmp_path):
    job.parent.rename(tmp_path / "demo")
    for page in ("tutorial", "gauges", "commands"):
        follow(page, tmp_path)
    assert load_job(tmp_path / "mine.yaml").region.outline
    assert len(list(tmp_path.glob("results/export/ssp585/member_*.nc"))) == 3
    assert all((tmp_path / name).exists() for name in ("results/report.html", "mean.nc", "factors.nc"))
    assert len(members(tmp_path / "demo/results/ssp585/ensemble.zarr")) == 100


def test_from_a_job_to_flow_quantiles_with_raven(daily_world, daily_run, tmp_path, capfd):
    tool("raven")
    (tmp_path / "demo").symlink_to(daily_world.parent)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    follow("hydrology", tmp_path)
    rows = [line.split() for line in capfd.readouterr().out.splitlines()[-2:]]
    assert [row[0] for row in rows] == ["1985-2014", "2071-2100"]
    series = xr.open_zarr(f"{daily_run.path}/daily_series.zarr").isel(region=0)
    fallen = float(series["pr"].mean() * series["region_area"]) / 86.4  # m³/s
    for low, median, high, flood in (map(float, row[1:]) for row in rows):
        assert 0 < low < median < fallen < flood
        assert median < high < flood


def test_the_examples_of_days_on_demand(daily_world, daily_run, tmp_path, capfd):
    (tmp_path / "demo").symlink_to(daily_world.parent)
    follow("daily", tmp_path)
    mean, wettest = map(float, capfd.readouterr().out.split())
    assert mean == pytest.approx(float(xr.open_zarr(daily_run.ensemble)["pr"][5].sel(time="2080-07").mean()), rel=1e-4)
    assert wettest > mean


def test_the_upper_indus_job_from_fetch_to_stores(tmp_path):
    """With the generated world in place of both archives."""
    scenarios = ("ssp126", "ssp245", "ssp370", "ssp585")
    write_world(tmp_path / "archive", step=2, models=1, scenarios=scenarios)
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("era5", "results"))
    (tmp_path / "catalogs").mkdir()
    build_catalog(tmp_path / "archive/CMIP6", tmp_path / "catalogs/pangeo-cmip6.json")
    with Store() as store:
        follow("upper-indus", tmp_path, CDSAPI_URL=store.url, CDSAPI_KEY=KEY)
    results = tmp_path / "jobs/results/uib"
    assert len(list(results.glob(".downscaler/versions/model/*"))) == 1
    julys = [members(results / scenario / "ensemble.zarr")[:, -360:][:, 6::12].mean() for scenario in scenarios]
    assert julys[-1] > 1.05 * julys[0]  # the world's monsoon grows with warming
    assert {"pr", "tasmax", "tasmin", "pet"} <= set(xr.open_zarr(results / "ssp585/daily.zarr"))
    assert all(scenario in (results / "report.html").read_text() for scenario in scenarios)


def test_init_explains_a_glob_that_the_shell_expanded(small_world, tmp_path):
    done = cli("init", "--reanalysis", *small_world.parent.glob("era5/*.nc"), cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "Quote a glob" in done.stderr


def test_the_version_is_the_same_everywhere():
    version = cli("--version").stdout.split()[-1]
    assert f"## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert f"version: {version}\n" in (ROOT / "CITATION.cff").read_text()


def test_the_job_reference_is_current():
    assert (ROOT / "docs/job.md").read_text() == runpy.run_path(ROOT / "docs/job_reference.py")["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("-", " ")
