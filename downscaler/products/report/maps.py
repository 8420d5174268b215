"""Maps of change and of event probability, with the models' agreement."""

from typing import Any

import numpy as np
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from downscaler.products.report.data import Scenario

_AGREEMENT = 0.8
_DOTS = " Dots mark where fewer than 80% of the models, by weight, agree on the direction."


def draw_map(axes: Any, lat: NDArray, lon: NDArray, values: NDArray, **style: Any) -> Any:
    """A grid, or a dot for each gauge."""
    if values.ndim == 1:
        drawn = axes.scatter(lon, lat, c=values, s=45, edgecolors="#52606d", linewidths=0.4, **style)
        axes.margins(0.1)
    else:
        drawn = axes.pcolormesh(lon, lat, values, shading="nearest", **style)
    axes.set(xlabel="longitude, °E", ylabel="latitude, °N", facecolor="#eef1f4")
    axes.set_aspect(1 / np.cos(np.radians(lat.mean())), adjustable="box")
    axes.locator_params(nbins=4)
    return drawn


def _with_agreement(axes: Any, data: Scenario, values: NDArray, by_model: NDArray, **style: Any) -> Any:
    """`by_model` are the models' changes, [model, ...]."""
    lat, lon = data["lat"], data["lon"]
    drawn = draw_map(axes, lat, lon, values, **style)
    rising = np.tensordot(data["weight"], by_model > 0, 1)
    unsure = np.isfinite(values) & (np.maximum(rising, 1 - rising) < _AGREEMENT - 1e-6)
    if lat.ndim < values.ndim:
        lon, lat = np.meshgrid(lon, lat)
    every = max(1, round(np.sqrt(values.size / 1200)))
    thinned = (slice(None, None, every),) * values.ndim
    axes.plot(lon[thinned][unsure[thinned]], lat[thinned][unsure[thinned]], "k.", markersize=1.2)
    return drawn


def _agreement_note(data: Scenario) -> str:
    return _DOTS if len(data["weight"]) > 1 else " With one model, agreement cannot be shown."


def change_maps(figure: Figure, data: Scenario) -> str:
    changes = {name: data.change("pr_mean", months)[-1] for name, months in data.seasons.items()}
    limit = max(5.0, np.nanpercentile(np.abs(list(changes.values())), 98))
    figure.set_figheight(5.6)
    panels = figure.subplots(2, 3, gridspec_kw={"hspace": 0.12}).ravel()
    for axes, (name, change) in zip(panels, changes.items(), strict=False):
        by_model = data.change("pr_mean_by_model", data.seasons[name])[:, -1]
        drawn = _with_agreement(axes, data, change, by_model, cmap="BrBG", norm=Normalize(-limit, limit))
        axes.set_title(name)
    for axes in panels[len(changes) :]:
        axes.set_axis_off()
    bar = panels[-1].inset_axes((0.05, 0.5, 0.9, 0.07))
    figure.colorbar(drawn, cax=bar, orientation="horizontal", extend="both", label="change in mean precipitation, %")
    return f"Change in mean precipitation from {data.periods[0]} to {data.periods[-1]}.{_agreement_note(data)}"


def probability_maps(figure: Figure, data: Scenario) -> str:
    events = (
        ("wet95", 5, "Wetter than today's 95th percentile", "PuOr"),
        ("dry10", 10, "Drier than today's 10th percentile", "BrBG_r"),
    )
    figure.set_figheight(3.4)
    for axes, (name, today, title, colours) in zip(figure.subplots(1, 2), events, strict=True):
        chance, by_model = data.chance(f"p_{name}")[-1], data.chance(f"p_{name}_by_model")
        scale = TwoSlopeNorm(today, 0, max(2 * today, np.nanmax(chance)))
        drawn = _with_agreement(axes, data, chance, by_model[:, -1] - by_model[:, 0], cmap=colours, norm=scale)
        axes.set_title(title)
        figure.colorbar(drawn, ax=axes, shrink=0.8, label=f"% of months (today {today}%)")
    return f"How often a month passes today's thresholds in {data.periods[-1]}.{_agreement_note(data)}"
