"""One scenario's report.html."""

from typing import Any

from dask.delayed import Delayed

from downscaler.core.tasks import Tasks
from downscaler.core.words import counted
from downscaler.products.report import charts, findings, maps, skill_charts
from downscaler.products.report.data import Scenario
from downscaler.products.report.page import Picture, picture, render
from downscaler.stores.folder import Folder

_OF_STORES = (maps.change_maps, maps.probability_maps, charts.return_levels, charts.beside_the_gcms)
_OF_SERIES = (charts.fan_chart, charts.cycle_and_boxes)
_OF_SKILL = (skill_charts.accuracy, skill_charts.calibration)


def report_page(folder: Folder, skill: dict[str, Any], tasks: Tasks) -> Delayed:
    """A task for the page's HTML."""
    shared = tasks.shared(skill)
    pictures = [tasks(_pictures, folder, shared, group, kind="write") for group in (_OF_STORES, _OF_SERIES + _OF_SKILL)]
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
            findings.skill_table(skill),
            drawn["accuracy"],
            drawn["calibration"],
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
    return {draw.__name__: picture(draw, skill if draw in _OF_SKILL else data) for draw in group}
