import csv
import json
from pathlib import Path

import pytest

import downscaler
from downscaler.core.tasks import Tasks
from downscaler.products.report.data import Scenario
from downscaler.products.report.findings import event_table, skill_finding
from downscaler.products.report.scenario import report_page
from downscaler.stores.folder import Folder
from tests.helpers import QUIET, browser

NAMES = {"West": "=1+1", "Middle": "<b>x</b>", "East": '$x^$, 5% \\"ü\\"'}


@pytest.fixture(scope="module")
def awkward(small_world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    text = (small_world.parent / "subbasins.geojson").read_text()
    for name, awkward_name in NAMES.items():
        text = text.replace(name, awkward_name)
    (folder / "parts.geojson").write_text(text)
    job = downscaler.load_job(
        small_world, output=folder / "out", settings={"region.subbasins": folder / "parts.geojson"}
    )
    for scenario in ("ssp585", "ssp126"):
        downscaler.run(job, scenario=scenario, **QUIET)
    return job


def test_names_stay_text_in_csv(awkward, tmp_path):
    with downscaler.export(awkward, "series", to=tmp_path)[0].open(encoding="utf-8") as file:
        assert next(csv.reader(file))[-3:] == ["'=1+1", "<b>x</b>", '$x^$, 5% "ü"']
    assert ",'=1+1," in downscaler.export(awkward, "change-factors", to=tmp_path)[1].read_text()


@pytest.mark.parametrize("width", [1280, 380])
def test_the_pages_in_a_browser(awkward, width):
    pages = {Path(awkward.output, "ssp585/report.html"): 9, Path(downscaler.report(awkward)): 3}
    with browser() as chromium:
        for path, figures in pages.items():
            page, fetched = chromium.new_page(viewport={"width": width, "height": 900}), []
            page.on("request", lambda request, fetched=fetched: fetched.append(request.url))
            page.goto(path.as_uri())
            assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
            assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") == figures
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("h2").first.inner_text() == "Findings"
            text = page.locator("body").inner_text()
            assert "Generated sample data" in text
            assert "nan" not in text.split()
            if figures == 9:
                assert page.locator("b").count() == 0
                assert all(words in text for words in ("<b>x</b>", "=1+1", "not of storms", "imposed"))


def test_the_events_table_lists_the_built_in_events_then_the_jobs_own(released):
    rows = event_table(Scenario(Folder(str(released / "results/ssp585")))).rows
    names = [row[0].split(":")[0] for row in rows]
    assert names == ["wet90", "wet95", "wet99", "dry10", "dry05", "two_dry_winters", "wet_monsoon", *["drought"] * 3]


def test_an_evaluation_without_bcsd_or_bias_still_makes_a_page(released):
    skill = json.loads((released / "results/evaluation/skill.json").read_text())
    page = report_page(Folder(str(released / "results/ssp585")), skill, Tasks()).compute(scheduler="sync").decode()
    assert f"against {skill['baselines']['climatology']['crps']:.3f} for climatology," in page
    assert (page.count("<img"), "BCSD" in page) == (8, False)


@pytest.mark.parametrize(
    ("crps", "verdict"),
    [(0.1, "it."), (0.25, "it. The model is no better than BCSD."), (0.4, "than climatology: do not rely on it.")],
)
def test_the_finding_names_the_baseline_that_is_not_beaten(crps, verdict):
    baselines = {"bcsd": {"crps": 0.2}, "climatology": {"crps": 0.3}}
    skill = {"method": "pcr", "measures": "it", "scores": {"crps": crps, "coverage_90": 0.9}, "baselines": baselines}
    assert "against 0.200 for BCSD and 0.300 for climatology" in skill_finding(skill)
    assert skill_finding(skill).endswith(verdict)
    assert ("no better" in skill_finding(skill)) == (crps > 0.2)
