"""The page across scenarios, on the runs and years common to them."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from downscaler.core.calendars import unbroken
from downscaler.core.errors import InputError
from downscaler.products.report.charts import boxes, fan
from downscaler.products.report.data import Scenario
from downscaler.products.report.findings import with_range
from downscaler.products.report.page import Table, colour, picture, render
from downscaler.products.report.warming import warming_table
from downscaler.stats.uncertainty import DECADE, split_variance
from downscaler.stores.folder import Folder

PAGE = "report.html"
_SCENARIO_COLOURS = {"ssp126": "#173c66", "ssp245": "#f79420", "ssp370": "#e71d25", "ssp585": "#951b1e"}
_SOURCE_COLOURS = ("#009e73", "#0072b2", "#e69f00", "#cc79a7")


@dataclass(frozen=True)
class _Common:
    names: list[str]
    runs: list[tuple[str, str]]
    years: NDArray
    annual: NDArray  # [scenario, run, draw, year], mm
    today: float  # mm

    @property
    def models(self) -> NDArray:
        return np.array([model for model, _ in self.runs])

    @property
    def weights(self) -> NDArray:
        """[run × draw]: one vote per model."""
        _, model, counts = np.unique(self.models, return_inverse=True, return_counts=True)
        return np.repeat(1 / counts[model], self.annual.shape[2])

    def members(self, scenario: int) -> NDArray:
        return self.annual[scenario].reshape(-1, len(self.years))

    def shade(self, scenario: int) -> str:
        return _SCENARIO_COLOURS.get(self.names[scenario], colour(scenario))


def write_comparison(folders: dict[str, Folder], root: Folder) -> None:
    if b'content="downscaler"' not in (root.get(PAGE) or b'content="downscaler"'):
        raise InputError(f"{root.url}/{PAGE}: exists and was not written by downscaler. Move it.")
    scenarios = {name: Scenario(folder) for name, folder in folders.items()}
    common, first = _common(scenarios), next(iter(scenarios.values()))
    shares = split_variance(common.annual, common.models)
    late = {source: variance[-1] / sum(shares.values())[-1] for source, variance in shares.items()}  # type: ignore[index]
    rows = []
    for number, name in enumerate(common.names):
        change = 100 * (common.annual[number, ..., -30:].mean(axis=(1, 2)) / common.today - 1)
        by_model = np.array([change[common.models == model].mean() for model in np.unique(common.models)])
        rows.append([name, with_range(by_model.mean(), by_model, "+z.0f")])
    span = f"{common.years[-30:][0]}–{common.years[-1]}"
    sections: dict[str, list] = {
        "Findings": [
            [
                "In the last decade, the variance of the basin's ten-year mean comes from: "
                + ", ".join(f"{source} {share:.0%}" for source, share in late.items())
                + ".",
                first.extremes.attrs["change_note"],
            ],
            Table(
                f"Change in the basin's precipitation from {first.periods[0]}, with one vote per model.",
                ["Scenario", span],
                rows,
            ),
        ],
        **({"Warming levels": [levels]} if (levels := warming_table(folders)) else {}),
        "Scenarios": [picture(_fans, common), picture(_boxes, common)],
        "Sources of uncertainty": [picture(_sources, common, shares)],
        "Runs common to all scenarios": [[" ".join(run) for run in common.runs]],
    }
    root[PAGE] = render(
        "Monthly precipitation across scenarios",
        ", ".join(common.names),
        sections,
        first.extremes.attrs.get("generated"),
    )


def _common(scenarios: dict[str, Scenario]) -> _Common:
    labels = {
        name: list(zip(s.series["source_id"].values, s.series["variant_label"].values, strict=True))
        for name, s in scenarios.items()
    }
    runs = sorted(set.intersection(*map(set, labels.values())))
    years = unbroken(reduce(np.intersect1d, (scenario.years for scenario in scenarios.values())))[-1]
    if not runs or len(years) < 2 * DECADE:
        raise InputError(
            f"{', '.join(scenarios)} share no run, or fewer than 20 years. Set `gcms.common_to` and run them again."
        )
    draws = min(members.count(runs[0]) for members in labels.values())
    annual = [
        [scenario.comparable[labels[name].index(run) :][:draws, np.isin(scenario.years, years)] for run in runs]
        for name, scenario in scenarios.items()
    ]
    first = next(iter(scenarios.values()))
    return _Common(
        list(scenarios), runs, years, np.array(annual), float(first.total("region_pr_mean", first.recorded)[0, 0])
    )


def _fans(figure: Figure, common: _Common) -> str:
    axes = figure.subplots()
    for number, name in enumerate(common.names):
        bands = fan(common.members(number), common.weights)
        axes.fill_between(common.years, bands[0], bands[-1], color=common.shade(number), alpha=0.12, linewidth=0)
        axes.plot(common.years, bands[2], color=common.shade(number), label=name)
    axes.set(xlabel="year", ylabel="basin precipitation, mm per year")
    figure.legend(ncols=6, loc="outside upper center")
    return "Yearly totals: the median and 5–95% of each scenario, each year pooled with five on either side."


def _boxes(figure: Figure, common: _Common) -> str:
    axes, width = figure.subplots(), 0.8 / len(common.names)
    for number in range(len(common.names)):
        shift = (number + 0.5) * width - 0.4
        boxes(
            axes,
            common.years,
            common.members(number),
            common.weights,
            common.shade(number),
            shift=shift,
            width=0.85 * width,
        )
    patches = [Patch(color=common.shade(n), alpha=0.6, label=name) for n, name in enumerate(common.names)]
    figure.legend(handles=patches, ncols=6, loc="outside upper center")
    return "Yearly totals in 20-year slices; boxes span 25–75% and whiskers 5–95%."


def _sources(figure: Figure, common: _Common, shares: dict[str, NDArray]) -> str:
    left, right = figure.subplots(1, 2)
    middle, total = common.years[DECADE - 1 :] - (DECADE - 1) / 2, np.sum(list(shares.values()), axis=0)
    for (source, variance), shade in zip(shares.items(), _SOURCE_COLOURS, strict=True):
        left.plot(middle, np.sqrt(variance), color=shade, label=source)
    left.set(xlabel="year", ylabel="standard deviation, mm per year", ylim=(0, None))
    right.stackplot(middle, [100 * variance / total for variance in shares.values()], colors=_SOURCE_COLOURS)
    right.set(xlabel="year", ylabel="share of the variance, %", ylim=(0, 100), xlim=middle[[0, -1]])
    figure.legend(ncols=4, loc="outside upper center")
    return (
        "What makes the basin's ten-year mean uncertain. With one scenario or one model, that source shows as "
        "nothing; with few runs, some weather passes for a difference between models."
    )
