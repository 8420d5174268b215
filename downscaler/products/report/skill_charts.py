"""Charts of skill on held-out years."""

import calendar
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from downscaler.products.report.findings import baselines_of, is_scored, number
from downscaler.products.report.page import BLUE, colour

_GUIDE: dict[str, Any] = {"color": "#9aa5b1", "linewidth": 0.7}
_BASELINE_STYLES = {"BCSD": {"color": "#e69f00", "marker": "s"}}
_CLIMATOLOGY_STYLE = {"color": "#52606d", "marker": "x"}


def charts_of(skill: dict[str, Any]) -> tuple[Callable[[Figure, dict[str, Any]], str], ...]:
    """Those that this skill.json has the figures for."""
    return (accuracy, calibration) * is_scored(skill) + (bias_and_dry_months,) * ("climate" in skill)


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
    for order, (name, scores) in enumerate(shown.items()):
        axes.plot(
            np.arccos(np.clip(scores["correlation"], 0, 1)),
            scores["spread_ratio"],
            "osD^v<>PXph"[order % 11],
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
    taylor(figure, grid[2], {skill["method"]: scores, **baselines_of(skill), **scores["seasons"]})
    return (
        "Members against observations in the held-out years. The Taylor diagram shows the ensemble mean, "
        "overall and by season."
    )


def calibration(figure: Figure, skill: dict[str, Any]) -> str:
    histograms = {"rank_histogram": "Ranks at the sites", "basin_rank_histogram": "Ranks of the basin mean"}
    histograms = {key: title for key, title in histograms.items() if key in skill["scores"]}
    *panels, reliability = figure.subplots(1, len(histograms) + 1)
    centres = np.arange(5, 100, 10)
    for axes, (key, title) in zip(panels, histograms.items(), strict=True):
        shown = [axes.bar(centres, _per_cent(skill["scores"][key]), 9, color=BLUE, label=skill["method"])]
        for name, scores in baselines_of(skill).items():
            style = _BASELINE_STYLES.get(name, _CLIMATOLOGY_STYLE)
            shown += axes.plot(centres, _per_cent(scores[key]), linewidth=0.8, markersize=4, label=name, **style)
        axes.axhline(10, **_GUIDE)
        axes.set(title=title, xlabel="the observation's rank among the members, %", ylabel="% of observations")
    figure.legend(handles=shown, ncols=len(shown), loc="outside upper left")
    reliability.axline((0, 0), slope=1, **_GUIDE)
    for order, (name, curve) in enumerate(skill["scores"]["reliability"].items()):
        enough = np.array(curve["count"]) >= 30
        reliability.plot(
            *(100 * np.array(curve[part])[enough] for part in ("forecast", "observed")),
            ".-",
            color=colour(order + 1),
            label=name,
        )
    reliability.set(title="Reliability", xlabel="stated probability, %", ylabel="how often it happened, %")
    reliability.legend(fontsize=8)
    return (
        "A calibrated ensemble has flat rank histograms, and events that happen as often as it says. "
        "The basin mean has only one value a month, so its histogram is rougher."
    )


def bias_and_dry_months(figure: Figure, skill: dict[str, Any]) -> str:
    kinds = (("held_out", "held-out years", BLUE), ("present_day", "simulated present day", "#009e73"))
    shown = [(skill["climate"][key], name, shade) for key, name, shade in kinds if skill["climate"][key]]
    basin, sites, dry = figure.subplots(1, 3, width_ratios=(1.3, 0.7, 1.1))
    for order, (climate, name, shade) in enumerate(shown):
        basin.plot(_per_cent(climate["basin_relative_bias"]), ".-", color=shade, label=name)
        _, low, median, high, _ = _per_cent(climate["three_month_bias"])
        sites.errorbar(order, median, [[median - low], [high - median]], fmt="o", color=shade, capsize=5)
        places = np.arange(len(climate["dry_share"])) + 0.38 * (order - (len(shown) - 1) / 2)
        members, observed = ([s[side] for s in climate["dry_share"].values()] for side in ("members", "observed"))
        dry.bar(places, _per_cent(members), 0.36, color=shade)
        (marks,) = dry.plot(places, _per_cent(observed), "kD", markersize=4, clip_on=False, label="observed")
    for axes in (basin, sites):
        axes.axhline(0, **_GUIDE)
    basin.set_xticks(range(12), [name[0] for name in calendar.month_abbr[1:]])
    basin.set(title="Bias of the basin mean", xlabel="month", ylabel="members over observed, %")
    sites.set(title="Bias by site", xlabel="any three months in a row", xticks=[], xlim=(-0.7, len(shown) - 0.3))
    present = skill["climate"]["present_day"]
    bias, error = _per_cent(present["basin_relative_bias"]), _per_cent(present["basin_relative_bias_error"])
    basin.fill_between(range(12), bias - 2 * error, bias + 2 * error, color=kinds[1][2], alpha=0.15, linewidth=0)
    dry.set_xticks(range(len(present["dry_share"])), list(present["dry_share"]))
    dry.set(title="Months without precipitation", xlabel="season", ylabel="% of months")
    dry.set_ylim(0, max(1, dry.get_ylim()[1]))
    figure.legend(handles=[*basin.get_legend_handles_labels()[0], marks], ncols=3, loc="outside upper center")
    least, *_, most = (number(value, "+z.0%") for value in present["three_month_bias"])
    return (
        f"The present day is {present['simulated_years']} simulated years, against the years that the evaluation's "
        "last fit was trained on; shading is two standard errors of the simulation. Whiskers span 5–95% of the sites "
        f"and seasons. There the present day's extremes are {least} and {most}, and its median standard error is "
        f"{number(present['three_month_bias_error'][2], '.1%')}."
        + " The held-out years are few, so much of their bias is chance."
        * is_scored(skill)
    )


def _per_cent(shares: list[float | None]) -> np.ndarray:
    """An undefined one is NaN, and so is not drawn."""
    return 100 * np.array(shares, dtype=float)
