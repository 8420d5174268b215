import csv
from pathlib import Path

import pytest

import downscaler
from downscaler.products.report.data import Scenario
from downscaler.products.report.findings import event_table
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
    pages = {Path(awkward.output, "ssp585/report.html"): 8, Path(downscaler.report(awkward)): 3}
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
            if figures == 8:
                assert page.locator("b").count() == 0
                assert all(words in text for words in ("<b>x</b>", "=1+1", "not of storms", "imposed"))


def test_the_events_table_lists_the_built_in_events_then_the_jobs_own(released):
    rows = event_table(Scenario(Folder(str(released / "results/ssp585")))).rows
    names = [row[0].split(":")[0] for row in rows]
    assert names == ["wet90", "wet95", "wet99", "dry10", "dry05", "two_dry_winters", "wet_monsoon", *["drought"] * 3]
