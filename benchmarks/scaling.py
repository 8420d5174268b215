"""How `run` grows with members, sites and workers, and the full Upper Indus job."""

import shutil
import tempfile
from pathlib import Path

import downscaler
from benchmarks.common import command, finish, show, timed
from benchmarks.drawing import bare_rate
from benchmarks.worlds import last_log, world


def measured(job, draws, workers=2):
    """A run's log, once the model is trained and evaluated."""
    options = {"settings": {"ensemble.draws": draws}, "workers": workers, "log": "none"}
    downscaler.evaluate(job, **options)
    output = Path(job.output)
    for name in ("ssp585", ".downscaler/versions/ssp585", ".downscaler/cache/ssp585"):
        (output / name).unlink() if (output / name).is_symlink() else shutil.rmtree(output / name, ignore_errors=True)
    downscaler.run(job, **options)
    return last_log(job)


def growth(scratch):
    small, large = world(scratch / "small"), world(scratch / "large", sites=3940)
    first = {job: timed(downscaler.run, job, log="none")[0] for job in (small, large)}
    show("10× the sites, whole run from nothing: time", first[large] / first[small], most=12)
    show(
        "10× the sites, whole run: peak worker memory, GB", last_log(large)["peak_memory_bytes"]["worker"] / 1e9, most=2
    )
    base, members, sites, single = (
        measured(small, 200),
        measured(small, 2000),
        measured(large, 200),
        measured(small, 2000, 1),
    )
    for name, log in (("members", members), ("sites", sites)):
        show(f"10× the {name}, once trained: time", log["seconds"] / base["seconds"], most=12)
        show(
            f"10× the {name}: time of the drawing stage",
            log["stages"]["Drawing members"] / base["stages"]["Drawing members"],
            most=12,
        )
    for name, log in (("200 members", base), ("2,000 members", members), ("3,940 sites", sites)):
        show(f"{name}: peak worker memory, GB", log["peak_memory_bytes"]["worker"] / 1e9, most=2)
    show(
        "Two workers against one, drawing stage",
        single["stages"]["Drawing members"] / members["stages"]["Drawing members"],
        least=1.7,
    )
    rate = 2000 * 1392 * 394 / members["seconds"]
    show("`run` of 2,000 members once trained, million values/s", rate / 1e6)
    show("The same over one core's bare draw-and-write rate", rate / bare_rate(scratch), least=0.25)


def full_job(scratch):
    job = world(scratch / "full", models=12, runs=3)
    line = ("run", scratch / "full/job.yaml", "--set", "ensemble.draws=30")
    show("12 models × 3 runs × 30 draws × 116 years from nothing, s", command(*line), most=300)
    for stage, seconds in last_log(job)["stages"].items():
        show(f"  {stage}, s", seconds, most=20 if "report" in stage else None)
    size = sum(path.stat().st_size for path in (Path(job.output) / "ssp585/").rglob("*") if path.is_file())
    show("  Size of the scenario's results, GB", size / 1e9)
    show("Rerun of that job, s", command(*line), most=3)


if __name__ == "__main__":
    for part in (full_job, growth):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
    finish()
