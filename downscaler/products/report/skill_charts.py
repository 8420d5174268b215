"""Charts of skill on held-out years."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from downscaler.products.report.page import BLUE, colour

_GUIDE: dict[str, Any] = {"color": "#9aa5b1", "linewidth": 0.7}


def taylor(figure: Figure, place: Any, points: dict[str, dict[str, Any]]) -> None:
    """Each point's distance from the star is its centred error (Taylor 2001)."""
    axes = figure.add_subplot(place, projection="polar")
    shown = {name: s for name, s in points.items() if s["correlation"] is not None and s["spread_ratio"] is not None}
    reach = max([1.25, *(1.05 * scores["spread_ratio"] for scores in shown.values())])
    angle, radius = np.meshgrid(np.linspace(0, np.pi / 2, 60), np.linspace(0, reach, 60))
    axes.contour(
        angle,
        radius,
        np.sqrt(1 + radius**2 - 2 * radius * np.cos(angle)),
        [0.25, 0.5, 0.75, 1],
        colors="#c5ced6",
        linewidths=0.6,
        linestyles="dashed",
    )
    axes.plot(0, 1, "k*", markersize=11, clip_on=False, label="observed")
    for number, (name, scores) in enumerate(shown.items()):
        axes.plot(
            np.arccos(np.clip(scores["correlation"], 0, 1)),
            scores["spread_ratio"],
            "osD^v<>PXph"[number % 11],
            markersize=5,
            label=name,
        )
    correlations = [0, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99]
    axes.set_thetagrids(np.degrees(np.arccos(correlations)), map(str, correlations))  # type: ignore[attr-defined]
    axes.set(thetamin=0, thetamax=90, rmax=reach, rticks=[0, 0.5, 1], title="Taylor diagram")
    axes.set_xlabel("spread over the observed; correlation on the arc", labelpad=16)
    axes.legend(loc="upper left", bbox_to_anchor=(1.05, 1), fontsize=8)


def accuracy(figure: Figure, skill: dict[str, Any]) -> str:
    scores, observed = skill["scores"], skill["observed_structure"]
    grid = figure.add_gridspec(1, 3, width_ratios=(1, 1, 1.2))
    quantiles, spatial = figure.add_subplot(grid[0]), figure.add_subplot(grid[1])
    quantiles.axline((0, 0), slope=1, **_GUIDE)
    quantiles.plot(observed["quantiles"], scores["structure"]["quantiles"], "o", color=BLUE, markersize=4)
    quantiles.set(title="Quantiles, 1% to 99.5%", xlabel="observed, mm/day", ylabel="members, mm/day")
    for structure, style, name in ((observed, "k.-", "observed"), (scores["structure"], "C0.-", "members")):
        spatial.plot(structure["distance_km"], structure["spatial_correlation"], style, label=name)
    spatial.set(title="Coherence in space", xlabel="distance, km", ylabel="correlation of anomalies")
    spatial.legend()
    taylor(
        figure,
        grid[2],
        {skill["method"]: scores, "climatology": skill["baselines"]["climatology"], **scores["seasons"]},
    )
    return (
        "Members against observations in the held-out years. The Taylor diagram shows the ensemble mean, "
        "overall and by season."
    )


def calibration(figure: Figure, skill: dict[str, Any]) -> str:
    ranks, reliability = figure.subplots(1, 2)
    figure.set_figheight(2.9)
    ranks.bar(np.arange(5, 100, 10), 100 * np.array(skill["scores"]["rank_histogram"]), 9, color=BLUE)
    ranks.axhline(10, **_GUIDE)
    ranks.set(title="Rank histogram", xlabel="the observation's rank among the members, %", ylabel="% of observations")
    reliability.axline((0, 0), slope=1, **_GUIDE)
    for number, (name, curve) in enumerate(skill["scores"]["reliability"].items()):
        enough = np.array(curve["count"]) >= 30
        reliability.plot(
            *(100 * np.array(curve[part])[enough] for part in ("forecast", "observed")),
            ".-",
            color=colour(number + 1),
            label=name,
        )
    reliability.set(title="Reliability", xlabel="stated probability, %", ylabel="how often it happened, %")
    reliability.legend(fontsize=8)
    return "A calibrated ensemble has a flat rank histogram, and events that happen as often as it says."
