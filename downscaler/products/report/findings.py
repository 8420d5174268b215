"""A scenario's results in words and tables."""

import json
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downscaler import job
from downscaler.core.calendars import year_of
from downscaler.products.extremes.dataset import MONTHLY_NOT_STORMS
from downscaler.products.extremes.quantities import SEASON_NAMES, probability_of
from downscaler.products.extremes.tails import LONGEST_RETURN_PERIOD
from downscaler.products.report.data import Scenario
from downscaler.products.report.page import Table
from downscaler.stores import cf

_BUILT_IN = [event.name for event in job.PERCENTILE_EVENTS]
_WEATHER_NOTES = {
    "run": "The draws of one run share its weather, so more draws do not give more independent years.",
    "new": "Each draw has new weather from a process fitted to its run. That adds years, but no knowledge.",
}


def number(value: float | None, style: str) -> str:
    return "n/a" if value is None or not np.isfinite(value) else format(value, style).replace("-", "−")


def with_range(pooled: float, by_model: NDArray, style: str, bounds: Sequence[float] = ()) -> str:
    """In per cent, with the 90% interval if there is one, and the models' range if there are several."""
    notes = [_between(bounds[0], bounds[1], style)] if len(bounds) else []
    if len(by_model) > 1:
        notes.append(f"models {_between(by_model.min(), by_model.max(), style)}")
    return f"{number(pooled, style)}%" + f" ({'; '.join(notes)})" * bool(notes)


def with_interval(figures: NDArray, style: str) -> str:
    lower, value, upper = figures
    return with_range(value, np.empty(0), style, (lower, upper))


def _between(lower: float, upper: float, style: str) -> str:
    return f"{number(lower, style)} to {number(upper, style)}"


def _change(data: Scenario, season: str, period: int, region: int = 0) -> str:
    months = data.seasons[season]
    pooled, by_model = (data.change(f"region_pr_mean{suffix}", months) for suffix in ("", "_by_model"))
    bounds = data.bounds("region_pr_season_change", period, SEASON_NAMES.index(season), region)
    return with_range(pooled[period, region], by_model[:, period, region], "+z.0f", bounds)


def _chance(data: Scenario, name: str, period: int, region: int = 0) -> str:
    pooled, by_model = (data.chance(f"region_p_{name}{suffix}") for suffix in ("", "_by_model"))
    if name in _BUILT_IN:
        bounds = data.bounds("region_share_of_months", period, _BUILT_IN.index(name), region)
    else:
        bounds = data.bounds(f"region_p_{name}", period, region)
    if np.isnan(pooled[period, region]):
        return "n/a"
    if bounds and pooled[period, region] == 0:
        return f"never seen; under {100 * bounds[1]:.1f}%"
    return with_range(pooled[period, region], by_model[:, period, region], ".1f", [100 * end for end in bounds])


def _return_period(data: Scenario, prefix: str) -> str:
    def rounded(years: float) -> str:
        return "over 1,000" if years > LONGEST_RETURN_PERIOD / 10 else f"{float(f'{years:.2g}'):.0f}"

    name = f"region_{prefix}future_return_period"
    interval = " to ".join(map(rounded, data.bounds(name, -1, -1, 0)))
    return f"once in {rounded(data[name][-1, -1, 0])} years" + f" ({interval})" * bool(interval)


def findings(data: Scenario, skill: dict[str, Any]) -> list[str]:
    today, late = data.periods[0], data.periods[-1]
    whole = "a year" if data.recorded.all() else "over the months on record"
    lines = [f"In {today} the basin receives {data.total('region_pr_mean', data.recorded)[0, 0]:.0f} mm {whole}."]
    if (covered := data["region_coverage"][0]) < 0.95:
        lines.append(f"The grid covers only {covered:.0%} of the basin's outline, and all figures are for that part.")
    if len(data.periods) > 1:
        seasons = "; ".join(f"{name} {_change(data, name, -1)}" for name in list(data.seasons)[1:])
        lines += [
            f"By {late} that changes by {_change(data, 'Year', -1)}. By season: {seasons}.",
            f"Months wetter than today's wettest 5% come {_chance(data, 'wet95', -1)} of the time, "
            f"and months drier than today's driest 10% come {_chance(data, 'dry10', -1)} of the time.",
            f"Today's 100-year wettest month comes {_return_period(data, '')}, and today's 100-year dry "
            f"{data.water_year} {_return_period(data, 'dry_')}. These rest on {data['independent_years'][-1]:.0f} "
            f"independent years. {MONTHLY_NOT_STORMS}",
            *filter(None, [data.extremes.attrs.get("intervals")]),
        ]
    return [*lines, skill_finding(skill), data.extremes.attrs["change_note"]]


def is_scored(skill: dict[str, Any]) -> bool:
    return skill["scores"]["crps"] is not None


def baselines_of(skill: dict[str, Any]) -> dict[str, Any]:
    """Their scores by the name shown, the strongest first. A method is not its own baseline."""
    shown = {"bcsd": "BCSD"}
    return {shown.get(name, name): scores for name, scores in skill["baselines"].items() if name != skill["method"]}


def skill_finding(skill: dict[str, Any]) -> str:
    if not is_scored(skill):
        return f"The model has no scores. Held-out years would measure {skill['measures']}."
    scores, baselines = skill["scores"], baselines_of(skill)
    against = " and ".join(f"{baseline['crps']:.3f} for {name}" for name, baseline in baselines.items())
    unbeaten = [name for name, baseline in baselines.items() if baseline["crps"] <= scores["crps"]]
    verdict = ""
    if "climatology" in unbeaten:
        verdict = " The model is no better than climatology: do not rely on it."
    elif unbeaten:
        verdict = f" The model is no better than {unbeaten[0]}."
    return (
        f"On years that it had not seen, the model's error (CRPS) was {scores['crps']:.3f} mm/day against "
        f"{against}, and its 90% intervals held {scores['coverage_90']:.0%} of the values. "
        f"This measures {skill['measures']}.{verdict}"
    )


def change_table(data: Scenario) -> Table:
    rows = [
        [
            name if name != "Year" or data.recorded.all() else "Months on record",
            f"{data.total('region_pr_mean', months)[0, 0]:.0f} mm",
            *(_change(data, name, p) for p in range(1, len(data.periods))),
        ]
        for name, months in data.seasons.items()
    ]
    return Table("The basin's precipitation today, and its change.", ["Season", *data.periods], rows)


def event_table(data: Scenario) -> Table:
    periods = range(len(data.periods))
    rows = []
    for event in data.events:
        quantity = probability_of(event)
        chances = [_chance(data, event.name, p) for p in periods]
        rows.append([f"{event.name}: {quantity.long_name}", *chances])
    drought = {name: data[f"region_drought_{name}"][..., 0] for name in ("probability", "duration", "severity")}
    for row, span in enumerate(data["spi_months"]):
        if np.isnan(drought["probability"][0, row]):  # longer than the record's season
            continue
        cells = (
            f"{_drought_share(data, p, row)} of months; lasts "
            f"{number(drought['duration'][p, row], '.1f')} months; severity "
            f"{number(drought['severity'][p, row], '.1f')}"
            for p in periods
        )
        rows.append([f"drought: SPI-{span} below −1", *cells])
    return Table(f"Events over the basin, with 90% intervals. {MONTHLY_NOT_STORMS}", ["Event", *data.periods], rows)


def _drought_share(data: Scenario, period: int, span: int) -> str:
    name, where = "region_drought_probability", (period, span, 0)
    return with_range(100 * data[name][where], np.empty(0), ".0f", [100 * end for end in data.bounds(name, *where)])


def region_table(data: Scenario) -> Table:
    totals = data.total("region_pr_mean", data.recorded)[0]
    rows = [
        [name, number(data["region_coverage"][n], ".0%"), f"{totals[n]:.0f}", _change(data, "Year", -1, n),
         _chance(data, "wet95", -1, n), _chance(data, "dry10", -1, n)]
        for n, name in enumerate(data["region_name"])
    ]  # fmt: skip
    headings = [
        "Region",
        "Covered by the grid",
        "Today, mm",
        "Change",
        "Wet months (5% today)",
        "Dry months (10% today)",
    ]
    return Table(f"By region, in {data.periods[-1]}.", headings, rows)


def run_table(data: Scenario) -> Table:
    series, late = data.series, year_of(cf.months_in(data.series)) >= data["period"][-1]
    shares = np.nanmean(series["extrapolated"].values[:, late if late.any() else slice(None)], axis=1)
    weights = np.bincount(series["run_index"].values, data.weights)
    columns = (series[f"run_{name}"].values for name in ("source_id", "variant_label", "reference"))
    rows = [
        [*names, f"{weight:.3f}", f"{share:.0%}"]
        for *names, weight, share in zip(*columns, weights, shares, strict=True)
    ]
    caption = (
        "The driving runs. A month is extrapolated if a predictor is further from normal than in any "
        f"training month; shares are for {data.periods[-1]}."
    )
    return Table(caption, ["Model", "Run", "Its present", "Weight", "Extrapolated months"], rows)


def caveats(data: Scenario) -> list[str]:
    attrs = data.extremes.attrs
    target = ", ".join(PurePosixPath(path).name for path in json.loads(attrs["target"])[:3])
    left_out = [f"Left out: {name} {why}." for name, why in json.loads(attrs["left_out"]).items()]
    return [
        f"The results imitate {target}, and inherit its biases. If that is a reanalysis, it is often "
        "too wet over mountains.",
        "The relation between large and small scales is assumed to hold in a warmer climate.",
        _WEATHER_NOTES[attrs.get("weather", "run")],
        *filter(None, [attrs.get("reference_note")]),
        *(left_out or ["No model was left out."]),
    ]
