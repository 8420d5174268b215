"""How jobs grow with members, sites, months, files and workers, and the full Upper Indus job."""

import shutil
from dataclasses import replace

import downscaler
from benchmarks.common import best_of, command, finish, scratch, show, timed
from benchmarks.peers.ensembles import bare_rate
from benchmarks.worlds import Size, last_log, world

USUAL = Size()
LINEAR = 12  # the most that ten times the work may cost


def once_trained(path, draws, workers=2):
    """The log of a run that starts its own cluster."""
    options = {"settings": {"ensemble.draws": draws}, "workers": workers, "log": "none"}
    downscaler.evaluate(path, **options)
    output = path.parent / "results"
    (output / "ssp585").unlink()
    for name in ("versions", "cache"):
        shutil.rmtree(output / ".downscaler" / name / "ssp585")
    downscaler.run(path, **options)
    return last_log(path)


def peak(log):
    return log["peak_memory_bytes"]["worker"] / 1e9


def from_nothing(path):
    downscaler.run(path, log="none")
    return last_log(path)


def members_and_sites(folder):
    usual, wide = world(folder / "usual", USUAL), world(folder / "wide", replace(USUAL, sites=3940))
    first, wider = from_nothing(usual), from_nothing(wide)
    show("10× the sites, whole run from nothing: time", wider["seconds"] / first["seconds"], most=LINEAR)
    show("10× the sites, whole run from nothing: peak worker memory, GB", peak(wider), most=2)
    base, single = once_trained(usual, 200), once_trained(usual, 2000, workers=1)
    larger = {"members": once_trained(usual, 2000), "sites": once_trained(wide, 200)}
    show("200 members: peak worker memory, GB", peak(base), most=2)
    for name, log in larger.items():
        drawing = log["stages"]["Drawing members"] / base["stages"]["Drawing members"]
        show(f"10× the {name}, once trained: time", log["seconds"] / base["seconds"], most=LINEAR)
        show(f"10× the {name}: time of the drawing stage", drawing, most=LINEAR)
        show(f"10× the {name}: peak worker memory, GB", peak(log), most=2)
    speed_up = single["stages"]["Drawing members"] / larger["members"]["stages"]["Drawing members"]
    show("Two workers against one, drawing stage", speed_up, least=1.7)
    rate = 2000 * 1392 * USUAL.sites / larger["members"]["seconds"]
    show("`run` of 2,000 members once trained, million values/s", rate / 1e6)
    show("The same over one core's bare draw-and-write rate", rate / bare_rate(folder), least=0.25)


def months_and_files(folder):
    """In this process and warm, so that no fixed cost hides the growth."""
    quiet = {"workers": 0, "log": "none"}
    downscaler.train(world(folder / "warm", Size(years=6)), **quiet)
    short, long = (world(folder / f"{years}", replace(USUAL, years=years)) for years in (12, 120))
    seconds = [timed(downscaler.train, path, **quiet)[0] for path in (short, long)]
    show("10× the observed months, `train`: time", seconds[1] / seconds[0], most=LINEAR)
    few, many = (world(folder / f"{n} files", replace(USUAL, files=12 * n, runs=n)) for n in (3, 30))
    seconds = [best_of(2, downscaler.check, path, **quiet) for path in (few, many)]
    show("10× the files, `check`: time", seconds[1] / seconds[0], most=LINEAR)


def full_job(folder):
    path = world(folder, replace(USUAL, models=12, runs=3, draws=30))
    show("12 models × 3 runs × 30 draws × 116 years from nothing, s", command("run", path), most=300)
    for stage, seconds in last_log(path)["stages"].items():
        show(f"  {stage}, s", seconds, most=20 if "report" in stage else None)
    size = sum(file.stat().st_size for file in (folder / "results/ssp585").rglob("*") if file.is_file())
    show("  Size of the scenario's results, GB", size / 1e9)
    show("Rerun of that job, s", command("run", path), most=3)


if __name__ == "__main__":
    for part in (full_job, members_and_sites, months_and_files):
        with scratch() as folder:
            part(folder)
    finish()
