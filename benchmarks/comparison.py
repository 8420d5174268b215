"""All methods on the two Upper Indus cases, with `downscaler compare`."""

import tempfile

import downscaler
from benchmarks.common import finish, shared, show, timed
from downscaler.job import METHODS

GPS = [name for name, entry in METHODS.items() if "form" in entry.options]


def table(methods):
    print("| Method | R² | CRPS, mm/day | Within the 90% interval | Fit, s |\n|---|---|---|---|---|")
    for name, s in methods.items():
        seconds = "" if s["fit_seconds"] is None else f"{s['fit_seconds']:.1f}"
        print(f"| `{name}` | {s['r2']:.3f} | {s['crps']:.3f} | {s['coverage_90']:.0%} | {seconds} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as output:
        seconds, result = timed(downscaler.compare, shared() / "cases/uib-ssp.yaml", output=output, log="none")
        methods = result.comparison["methods"]
        table(methods)
        show("uib-ssp: compare of all methods, s", seconds, most=600)
        show("uib-ssp: lowest R²", min(methods[name]["r2"] for name in METHODS), least=0.85)
        for pick in (min, max):
            show(
                f"uib-ssp: {pick.__name__}. coverage",
                pick(methods[n]["coverage_90"] for n in METHODS),
                least=0.8,
                most=0.95,
            )
        show("uib-ssp: CRPS of modal over qdm's", methods["modal"]["crps"] / methods["qdm"]["crps"])

        names = [*(name for name in METHODS if name != "qdm"), *(f"{name}:paper" for name in GPS)]
        result = downscaler.compare(
            shared() / "cases/uib-circulation.yaml", methods=names, folds=5, output=output, log="none"
        )
        methods = result.comparison["methods"]
        table(methods)
        show(
            "uib-circulation: the GPs' lowest R²",
            min(methods[name]["r2"] for name in GPS),
            least=methods["climatology"]["r2"],
        )
        show(
            "uib-circulation: the GPs' highest CRPS",
            max(methods[name]["crps"] for name in GPS),
            most=methods["climatology"]["crps"],
        )
    finish()
