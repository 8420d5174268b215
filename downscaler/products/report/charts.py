"""Charts of the basin's projected precipitation."""

import calendar
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from downscaler.core.calendars import unbroken
from downscaler.products.report.data import Scenario, per_cent, weighted_quantiles
from downscaler.products.report.page import BLUE, colour
from downscaler.stats.groups import monthly_mean

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
SLICE_YEARS = 20
_NEIGHBOURING_YEARS = 5  # each way; a few runs give too few values in one year


def _pooled(annual: NDArray, weights: NDArray) -> NDArray:
    """[level] quantiles over all of [member, year]."""
    return weighted_quantiles(annual.ravel(), np.repeat(weights, annual.shape[1]), LEVELS)


def fan(annual: NDArray, weights: NDArray) -> NDArray:
    """[level, year] quantiles of [member, year], each year pooled with its neighbours."""
    windows = (annual[:, max(y - _NEIGHBOURING_YEARS, 0) : y + _NEIGHBOURING_YEARS + 1] for y in range(annual.shape[1]))
    return np.transpose([_pooled(window, weights) for window in windows])


def fan_chart(figure: Figure, data: Scenario) -> str:
    axes = figure.subplots()
    for years in unbroken(data.years):
        bands = fan(data.annual[:, np.isin(data.years, years)], data.weights)
        outer, inner, middle = ("5–95%", "25–75%", "median") if years[0] == data.years[0] else (None, None, None)
        axes.fill_between(years, bands[0], bands[4], color=BLUE, alpha=0.15, linewidth=0, label=outer)
        axes.fill_between(years, bands[1], bands[3], color=BLUE, alpha=0.3, linewidth=0, label=inner)
        axes.plot(years, bands[2], color=BLUE, label=middle)
    axes.plot(*data.observed_annual, "k.-", linewidth=0.7, markersize=4, label="observed")
    axes.set(xlabel="year", ylabel="basin precipitation, mm per year")
    figure.legend(ncols=4, loc="outside upper center")
    return "Yearly totals over the basin: all members by weight, each year pooled with five on either side."


def boxes(
    axes: Any, years: NDArray, annual: NDArray, weights: NDArray, shade: str, *, shift: float = 0, width: float = 0.6
) -> None:
    """Box plots of 20-year slices, counted back from the last year."""
    spans = []
    for stretch in unbroken(years):
        first = int(np.searchsorted(years, stretch[0]))
        ends = range(len(stretch), min(SLICE_YEARS, len(stretch)) - 1, -SLICE_YEARS)[::-1]
        spans += [slice(first + max(end - SLICE_YEARS, 0), first + end) for end in ends]
    names = "whislo", "q1", "med", "q3", "whishi"
    stats = [dict(zip(names, _pooled(annual[:, span], weights), strict=True)) for span in spans]
    axes.bxp(
        stats,
        np.arange(len(spans)) + shift,
        widths=width,
        showfliers=False,
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": shade, "alpha": 0.6},
        medianprops={"color": "black"},
    )
    axes.set_xticks(range(len(spans)), [f"{years[span][0]}–\n{years[span][-1]}" for span in spans])
    axes.set(xlabel="years", ylabel="basin precipitation, mm per year")


def cycle_and_boxes(figure: Figure, data: Scenario) -> str:
    left, right = figure.subplots(1, 2)
    for period, name in enumerate(data.periods):
        low, mean, high = (data[f"region_pr_mean{suffix}"][period, :, 0] for suffix in ("_min", "", "_max"))
        left.fill_between(range(12), low, high, color=colour(period), alpha=0.15, linewidth=0)
        left.plot(mean, color=colour(period), label=name)
    months, observed = data.observed
    left.plot(monthly_mean(observed, months), "k.", label="observed")
    left.set_xticks(range(12), [name[0] for name in calendar.month_abbr[1:]])
    left.set(xlabel="month", ylabel="basin precipitation, mm/day", ylim=(0, None))
    left.legend()
    boxes(right, data.years, data.annual, data.weights, BLUE)
    return (
        "Left: the seasonal cycle by period, shaded over the range of the models. "
        "Right: yearly totals in 20-year slices; boxes span 25–75% and whiskers 5–95%."
    )


def return_levels(figure: Figure, data: Scenario) -> str:
    kinds = (("", "Wettest month of the year", "mm/day"), ("dry_", f"Driest {data.water_year}", "mm"))
    periods = data["return_period"]
    for axes, (prefix, title, units) in zip(figure.subplots(1, 2), kinds, strict=True):
        for period, name in enumerate(data.periods):
            low, level, high = (data[f"region_{prefix}return_level{s}"][period, :, 0] for s in ("_lower", "", "_upper"))
            axes.fill_between(periods, low, high, color=colour(period), alpha=0.15, linewidth=0)
            axes.plot(periods, level, color=colour(period), label=name)
        axes.set(xscale="log", title=title, xlabel="return period, years", ylabel=f"basin precipitation, {units}")
        axes.set_xticks(periods, map(str, periods))
        axes.minorticks_off()
    axes.legend()
    return "Return levels from fitted tails, with 90% intervals. These are monthly totals, not storms."


def beside_the_gcms(figure: Figure, data: Scenario) -> str:
    ten_years = list(data["return_period"]).index(10)
    pairs = {
        f"{name} mean": (
            data.change("gcm_pr_mean", months)[:, -1],
            data.change("region_pr_mean_by_model", months)[:, -1, 0],
        )
        for name, months in data.seasons.items()
    }
    for prefix, name in (("", "10-year wet month"), ("dry_", "10-year dry year")):
        levels = (data[f"gcm_{prefix}return_level"], data[f"region_{prefix}return_level_by_model"][..., 0])
        pairs[name] = tuple(per_cent(part, 1)[:, -1, ten_years] for part in levels)  # type: ignore[assignment]
    models = data["source_id"]
    figure.set_figheight(1.5 + 0.24 * len(models))
    panels = figure.subplots(1, len(pairs), sharey=True)
    for axes, (title, (own, downscaled)) in zip(panels, pairs.items(), strict=True):
        axes.axvline(0, color="#9aa5b1", linewidth=0.6)
        axes.plot(
            own, range(len(models)), "o", markerfacecolor="none", color="black", markersize=8, label="the GCM's own"
        )
        axes.plot(downscaled, range(len(models)), ".", color=BLUE, markersize=8, label="downscaled")
        axes.set(xlabel="change, %", ylim=(len(models) - 0.5, -0.5))
        axes.set_title(title, fontsize=8)
        axes.margins(x=0.2)
        axes.locator_params("x", nbins=3)
    panels[0].set_yticks(range(len(models)), models)
    figure.legend(*panels[0].get_legend_handles_labels(), ncols=2, loc="outside upper center")
    imposed = (
        " The agreement in the means is imposed, and so is no evidence of skill; the tails follow from "
        "the run's own spread."
    )
    return f"Change over the basin by {data.periods[-1]}, beside each GCM's own." + imposed * (
        data.extremes.attrs["change"] == "gcm"
    )
