"""Every command and its Python function, on a world and on one ten times its size."""

import tempfile
from pathlib import Path

import downscaler
from benchmarks.common import command, finish, show, timed
from benchmarks.worlds import world

# Each command's words after the job, and its function's arguments.
COMMANDS = {
    "check": ((), downscaler.check, {}),
    "catalog search": ((), downscaler.search_catalog, {}),
    "train": ((), downscaler.train, {}),
    "evaluate": ((), downscaler.evaluate, {}),
    "run": ((), downscaler.run, {}),
    "status": ((), downscaler.status, {}),
    "verify": ((), downscaler.verify, {}),
    "export": (("series",), downscaler.export, {"what": "series"}),
    "report": ((), downscaler.report, {}),
}

if __name__ == "__main__":
    show("--help, s", min(command("--help") for _ in range(3)), most=0.3)
    print(
        "| Command | Small: command, s | Function, s | 10× the sites: command, s | Function, s |\n|---|---|---|---|---|"
    )
    seconds = {name: [] for name in COMMANDS}
    for sites in (394, 3940):
        with tempfile.TemporaryDirectory() as scratch:
            job = world(Path(scratch), sites=sites, models=3)
            for name, (words, function, arguments) in COMMANDS.items():
                seconds[name].append(command(*name.split(), Path(scratch, "job.yaml"), *words))
                seconds[name].append(timed(function, job, output=Path(scratch, "again"), log="none", **arguments)[0])
    for name, times in seconds.items():
        print(f"| `{name}` | " + " | ".join(f"{time:.1f}" for time in times) + " |")
    show("check on local files, s", seconds["check"][0], most=3)
    finish()
