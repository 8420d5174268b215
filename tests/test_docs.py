"""The manual's commands and examples run, and its links and job reference are current."""

import os
import re
import runpy
import subprocess
import sys

import pytest

from downscaler import load_job
from tests.helpers import BIN, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_tutorial_and_the_gauge_maps(small_world, tmp_path):
    (tmp_path / "demo").symlink_to(small_world.parent)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for page in ("tutorial", "gauges"):
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL):
            if language == "yaml" and page == "tutorial":
                with (tmp_path / "mine.yaml").open("a") as job:
                    job.write(code)
            elif language != "yaml":
                program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
                subprocess.run([*program, code], cwd=tmp_path, env=environment, check=True)
    assert load_job(tmp_path / "mine.yaml").region.outline
    assert len(list(tmp_path.glob("results/export/ssp585/member_*.nc"))) == 3
    assert all((tmp_path / name).exists() for name in ("results/report.html", "mean.nc", "factors.nc"))


def test_the_job_reference_is_current():
    assert (ROOT / "docs/job.md").read_text() == runpy.run_path(ROOT / "docs/job_reference.py")["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("-", " ")
