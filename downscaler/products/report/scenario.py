"""One scenario's report.html."""

from typing import Any

from dask.delayed import Delayed

from downscaler.core.tasks import Tasks
from downscaler.core.words import counted
from downscaler.products.report import charts, findings, maps, skill_charts
from downscaler.products.report.data import Scenario
from downscaler.products.report.page import Picture, picture, render
from downscaler.products.report.skill_table import skill_table
from downscaler.stores.folder import Folder

_OF_STORES = (maps.change_maps, maps.probability_maps, charts.return_levels, charts.beside_the_gcms)
_OF_SERIES = (charts.fan_chart, charts.cycle_and_boxes)


def report_page(folder: Folder, skill: dict[str, Any], tasks: Tasks) -> Delayed:
    """A task for the page's HTML."""
    shared = tasks.shared(skill)
    groups = _OF_STORES, _OF_SERIES + skill_charts.charts_of(skill)
    pictures = [tasks(_pictures, folder, shared, group, kind="write") for group in groups]
    return tasks(_page, folder, shared, pictures, kind="write")


def _page(folder: Folder, skill: dict[str, Any], pictures: list[dict[str, Picture]]) -> bytes:
    drawn = {name: image for part in pictures for name, image in part.items()}
    data = Scenario(folder)
    attrs, series = data.extremes.attrs, data.series
    sections: dict[str, list[Any]] = {
        "Findings": [findings.findings(data, skill)],
        "Change": [findings.change_table(data), drawn["change_maps"], drawn["fan_chart"], drawn["cycle_and_boxes"]],
        "Extremes": [
            findings.event_table(data),
            drawn["probability_maps"],
            drawn["return_levels"],
            findings.region_table(data),
        ],
        "How far to trust it": [
            skill_table(skill) if findings.is_scored(skill) else findings.skill_finding(skill),
            *(drawn[chart.__name__] for chart in skill_charts.charts_of(skill)),
            drawn["beside_the_gcms"],
            findings.run_table(data),
            findings.caveats(data),
        ],
    }
    subtitle = (
        f"{counted(series.sizes['run'], 'run')} of {counted(len(data['source_id']), 'climate model')} · "
        f"{attrs['source']} · {attrs['history'][:10]}"
    )
    return render(f"Monthly precipitation under {attrs['scenario']}", subtitle, sections, attrs.get("generated"))


def _pictures(folder: Folder, skill: dict[str, Any], group: tuple) -> dict[str, Picture]:
    data = Scenario(folder)
    return {draw.__name__: picture(draw, skill if draw in skill_charts.charts_of(skill) else data) for draw in group}
