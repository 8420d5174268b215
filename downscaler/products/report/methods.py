"""The page that compares methods, and the curve of a feature selection."""

import base64
from typing import Any

from matplotlib.figure import Figure

from downscaler.products.report.findings import number
from downscaler.products.report.page import BLUE, Table, picture, render
from downscaler.products.report.skill_charts import taylor
from downscaler.products.report.skill_table import with_interval
from downscaler.stores.cf import GENERATED


def comparison_page(comparison: dict[str, Any]) -> bytes:
    methods = comparison["methods"]
    best = next(iter(methods))
    headings = [
        "Method",
        "R²",
        "CRPS, mm/day",
        f"R² less {best}'s",
        f"CRPS less {best}'s",
        "Within the 90% interval",
        "Fit, s",
    ]
    rows = [
        [name, number(s["r2"], ".3f"), number(s["crps"], ".3f"), with_interval(s, "r2_difference"),
         with_interval(s, "crps_difference"), number(s["coverage_90"], ".0%"), number(s["fit_seconds"], ".1f")]
        for name, s in methods.items()
    ]  # fmt: skip
    caption = (
        "Best CRPS first. Differences have 90% intervals from resampling years; one that holds zero is "
        "no real difference."
    )
    subtitle = "Held-out years {}–{}. The scores measure {}.".format(*comparison["years"], comparison["measures"])
    sections: dict[str, list[Any]] = {"Scores": [Table(caption, headings, rows), picture(_taylor, methods)]}
    return render("Downscaling methods compared", subtitle, sections, GENERATED if comparison["generated"] else None)


def _taylor(figure: Figure, methods: dict[str, Any]) -> str:
    figure.set_figheight(5)
    taylor(figure, 111, methods)
    return "Each ensemble's mean against the observations, over all sites and held-out months."


def selection_curve(steps: list[dict[str, Any]], *, generated: bool) -> bytes:
    def draw(figure: Figure) -> str:
        figure.set_figheight(1.2 + 0.25 * len(steps))
        axes = figure.subplots()
        kept = [(step["log_loss"], row) for row, step in enumerate(steps) if step["kept"]]
        axes.plot([step["log_loss"] for step in steps], range(len(steps)), "x", color="#9aa5b1", label="tried")
        axes.plot(*zip(*kept, strict=True), "o-", color=BLUE, label="kept")
        axes.set_yticks(range(len(steps)), [step["feature"] for step in steps])
        axes.set(xlabel="validation mean log loss in warped space, nats", title=GENERATED * generated)
        axes.invert_yaxis()
        axes.legend()
        return ""

    return base64.b64decode(picture(draw).png)
