"""The table of skill on held-out years."""

from typing import Any

from downscaler.products.report.findings import baselines_of, number
from downscaler.products.report.page import Table

_NAMES = {
    "r2": "R², pooled",
    "r2_anomalies": "R² of anomalies",
    "rmse": "RMSE, mm/day",
    "crps": "CRPS, mm/day",
    "relative_bias": "Relative bias",
    "basin_nse": "Nash-Sutcliffe efficiency, basin mean",
    "coverage_90": "Share within the 90% interval",
    "basin_coverage_90": "The same, basin mean",
}


def skill_table(skill: dict[str, Any]) -> Table:
    sides = {skill["method"]: skill["scores"]} | baselines_of(skill)
    rows = [[text, *(with_interval(side, key) for side in sides.values())] for key, text in _NAMES.items()]
    observed = number(skill["observed_structure"]["memory"], "z.2f")
    memory = (number(side["structure"]["memory"], "z.2f") for side in sides.values())
    rows.append([f"Month-to-month correlation (observed {observed})", *memory])
    caption = "Skill on {}–{}, with 90% intervals from resampling years.".format(*skill["years"])
    return Table(caption, ["Score", *sides], rows)


def with_interval(scores: dict[str, Any], key: str) -> str:
    low, high = scores["intervals"][key]
    interval = "no interval" if low is None else f"{number(low, 'z.3f')} to {number(high, 'z.3f')}"
    return f"{number(scores[key], 'z.3f')} ({interval})"
