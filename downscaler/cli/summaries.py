"""What each command prints when it is done."""

from collections.abc import Iterable, Sequence
from typing import Any

from downscaler.core.words import counted

GENERATED = "These results come from generated sample data, not from the real climate."
_SCORES = {
    "r2": "R²",
    "r2_anomalies": "R² of anomalies",
    "rmse": "RMSE, mm/day",
    "crps": "CRPS, mm/day",
    "coverage_90": "within the 90% interval",
    "basin_coverage_90": "the same, basin mean",
}


def table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _size(count: float) -> str:
    from rich.filesize import decimal

    return decimal(int(count))


def _closing(left_out: dict[str, str] | None, generated: object) -> None:
    for name, why in (left_out or {}).items():
        print(f"Left out: {name} {why}")
    if generated:
        print(GENERATED)


def checked(plan: Any) -> None:
    print("What was read:")
    # A job may have hundreds of runs' files, so only those with a remark are shown.
    for summary in (*plan.inputs, *(summary for summary in plan.run_inputs if summary.remarks())):
        print("\n".join(f"  {line}" for line in summary.lines()))
    if any(summary.looks_wrong for summary in (*plan.inputs, *plan.run_inputs)):
        print("The job can run, but see what looks wrong above. The plan:")
    else:
        print("No problems found. The plan:")
    rows = [("sites", plan.sites), ("fitted months", plan.months), ("regions", ", ".join(plan.regions))]
    if plan.runs:
        models = {run.rpartition(" ")[0] for run in plan.runs}
        rows += [
            ("models", len(models)),
            ("runs", ", ".join(plan.runs)),
            ("members", "{} over {}-{}".format(plan.members, *plan.years)),
            ("download", f"at most {_size(plan.download_bytes)}" if plan.unread else "none"),
            ("output", f"about {_size(plan.output_bytes)}"),
        ]
    if plan.daily_members:
        what = f"{', '.join(plan.daily_variables)} of {counted(plan.daily_members, 'member')}"
        rows += [("days", f"{what}: about {_size(plan.daily_bytes)} more"), ("storms' change", plan.storm_change)]
    table(rows)
    if plan.unread:
        print(f"The values of {len(plan.unread)} remote runs are checked when `run` fetches them.")
    _closing(plan.left_out, plan.generated)


def trained(result: Any) -> None:
    summary = result.summary
    print(f"Trained {summary['method']} on {counted(summary['sites'], 'site')} and {summary['months']} months.")
    table([("model", result.path)])
    _closing(None, summary["generated"])


def evaluated(result: Any) -> None:
    skill = result.skill
    if skill["scores"]["crps"] is None:
        print(f"{skill['method']} has no scores. Held-out years would measure {skill['measures']}.")
        print(f"Present-day bias and dry months: {result.path}")
    else:
        how = f"in {skill['folds']} folds" if skill["folds"] else "held out"
        print("Skill on {}-{}, {}. It measures {}.".format(*skill["years"], how, skill["measures"]))
        sides = {skill["method"]: skill["scores"]} | skill["baselines"]
        table([("", *sides), *((text, *(side[key] for side in sides.values())) for key, text in _SCORES.items())])
        print(f"Scores and hindcast: {result.path}")
    if errors := skill.get("daily", {}).get("mean_absolute_error"):
        print("Days: the mean error of nine statistics is {members:.1%}, and {bcsd:.1%} with BCSD's.".format(**errors))
    elif "daily" in skill:
        print(f"Days: {skill['daily']['not_scored']}")
    _closing(None, skill["generated"])


def projected(result: Any) -> None:
    summary = result.summary
    print(
        f"{summary['scenario']}{' is up to date' * result.up_to_date}: {counted(summary['members'], 'member')} from "
        f"{counted(summary['runs'], 'run')} of {counted(len(summary['models']), 'model')}, "
        f"{summary['years'][0]}-{summary['years'][1]}, at {counted(summary['sites'], 'site')}."
    )
    days = [("days", result.daily)] if summary.get("daily_members") else []
    table([("ensemble", result.ensemble), *days, ("extremes", result.extremes), ("report", result.report)])
    _closing(summary["left_out"], summary["generated"])


def answered(answer: Any) -> None:
    def chance(found: Any, name: str) -> str:
        share, lower, upper = (float(found[name + end]) for end in ("", "_lower", "_upper"))
        if share > 1 - 1e-6:
            return f"always seen; over {lower:.1%}"
        return f"{share:.1%} ({lower:.1%} to {upper:.1%})" if share else f"never seen; under {upper:.1%}"

    attrs, periods = answer.attrs, answer["period"].values.tolist()
    print(f"{attrs['scenario']}, {counted(attrs['runs'], 'run')}; {attrs['event']}.")
    rows = [
        ["region", "threshold", *periods, *(["at least one, {since}-{by}".format(**attrs)] if "by" in attrs else [])]
    ]
    for number, region in enumerate(answer["region"].values):
        if (own := answer.isel(region=number))["p"].notnull().any():
            chances = [chance(own.sel(period=period), "p") for period in periods]
            chances += [chance(own, "at_least_one")] if "by" in attrs else []
            warmth = f", {float(own['tas_threshold']) - 273.15:.1f} °C" if "tas_threshold" in own else ""
            rows.append([region, f"{float(own['threshold']):.0f} mm{warmth}", *chances])
    table(rows)
    print(attrs["intervals"])
    _closing(None, attrs.get("generated"))


def compared(result: Any) -> None:
    comparison = result.comparison
    print("Held-out years {}-{}. The scores measure {}.".format(*comparison["years"], comparison["measures"]))
    rows = [
        (name, s["r2"], s["crps"], " to ".join(map(_cell, s["intervals"]["crps_difference"])), s["coverage_90"],
         s["fit_seconds"] and f"{s['fit_seconds']:.1f}")
        for name, s in comparison["methods"].items()
    ]  # fmt: skip
    table([("method", "R²", "CRPS", "CRPS less the best's", "within 90%", "fit, s"), *rows])
    print(f"Table and Taylor diagram: {result.path}/report.html")
    _closing(None, comparison["generated"])


def perfect(result: Any) -> None:
    skill = result.skill
    print(f"{skill['run']} on its own grid, downscaled from {skill['resolution']:g}° and trained on its own history.")
    rows = [
        (name, s["r2"], s["crps"], s["coverage_90"], s["relative_bias"], s["largest_change_error"])
        for name, s in skill["periods"].items()
    ]
    table([("period", "R²", "CRPS", "within 90%", "bias", "largest error in change"), *rows])
    print(f"Scores: {result.path}")
    _closing(None, skill["generated"])


def interpolated(result: Any) -> None:
    if result.basin_total:
        from downscaler.grids.correction import in_words

        print(in_words(result.basin_total, result.fits["factors"]))
        written([result.path])
        return
    for name, fit in result.fits.items():
        errors = ", ".join(f"{metric} {error:.3g}" for metric, error in fit["leave_one_out_rmse"].items())
        relevance = ", ".join(f"{covariate} {value:.2f}" for covariate, value in fit["relevance"].items())
        print(f"{name}: the {fit['metric']} metric. Leave-one-out RMSE: {errors}. Relevance: {relevance}.")
    for name, score in result.log_scores.items():
        print(f"Log score at held-out gauges, lower being better, {name}: {score:.4f}")
    written([result.path])


def searched(selection: Any) -> None:
    models = dict.fromkeys(run.source_id for run in selection.runs)
    verb = "has" if len(selection.runs) == 1 else "have"
    print(f"{counted(len(selection.runs), 'run')} of {counted(len(models), 'model')} {verb} all that the job needs.")
    table((name, ", ".join(r.variant_label for r in selection.runs if r.source_id == name)) for name in models)
    _closing(selection.left_out, False)


def selected(result: Any) -> None:
    table((step["feature"], step["log_loss"], "kept" * step["kept"]) for step in result.steps)
    print(f"{result.predictors}\nThis block and the curve: {result.path}")


def states(by_name: dict[str, Any]) -> None:
    table(
        (name, s.state, s.members and f"an unfinished build has {s.members_done} of {s.members} members", s.path)
        for name, s in by_name.items()
    )
    for name, state in by_name.items():
        if state.why:
            print(f"{name}: {state.why}")


def verified(damage: dict[str, list[str]]) -> None:
    for name, files in damage.items():
        print(f"{name}: {len(files)} missing or altered: {', '.join(files[:10])}" if files else f"{name}: whole")
    if any(damage.values()):
        print("`downscaler run` repairs them.")


def fetched(downloads: list[Any], *, dry_run: bool) -> None:
    for download in downloads:
        print(f"Would fetch {download.path}: {download.request}" if dry_run else f"Wrote {download.path}")
    if not downloads:
        print("Everything has been fetched already.")


def written(paths: Iterable[object]) -> None:
    for path in paths:
        print(f"Wrote {path}")
