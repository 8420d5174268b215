"""One scenario's report.html."""

from functools import partial
from typing import Any

from downscaler.core.tasks import Map
from downscaler.core.words import counted
from downscaler.products.report import charts, findings, maps, skill_charts
from downscaler.products.report.data import Scenario
from downscaler.products.report.page import Picture, picture, render
from downscaler.stores.folder import Folder

_OF_STORES = (maps.change_maps, maps.probability_maps, charts.return_levels, charts.beside_the_gcms)
_OF_SERIES = (charts.fan_chart, charts.cycle_and_boxes)
_OF_SKILL = (skill_charts.accuracy, skill_charts.calibration)


def write_report(folder: Folder, skill: dict[str, Any], map_: Map) -> None:
    groups = (_OF_STORES, _OF_SERIES + _OF_SKILL)
    drawn = {name: image for part in map_(partial(_pictures, folder, skill), groups) for name, image in part.items()}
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
    folder["report.html"] = render(
        f"Monthly precipitation under {attrs['scenario']}", subtitle, sections, attrs.get("generated")
    )


def _pictures(folder: Folder, skill: dict[str, Any], group: tuple) -> dict[str, Picture]:
    data = Scenario(folder)
    return {draw.__name__: picture(draw, skill if draw in _OF_SKILL else data) for draw in group}
