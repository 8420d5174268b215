"""Real Dask processes, and real faults."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest

import downscaler
from tests.helpers import BIN, QUIET, browser, cli, free_port, members, scheduler, started, wait_until, worker

KILLS = int(os.environ.get("DOWNSCALER_KILLS", "4"))
MANY = {"ensemble.draws": 400}


def job_process(job, output, *more):
    return started(
        BIN / "downscaler",
        "run",
        job,
        "--output",
        output,
        "--log",
        "json",
        "--dashboard",
        "127.0.0.1:0",
        *more,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )


def log_until(process, text):
    for line in process.stderr:
        if text in line:
            return json.loads(line)
    raise AssertionError(f"the job ended before it said '{text}'")


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def all_ended(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    return not any(map(alive, processes))


def written_chunks(output):
    return list(output.glob(".downscaler/versions/ssp585/*/ensemble.zarr/pr/*.0"))


@pytest.fixture(scope="module")
def many_members(small_world, tmp_path_factory):
    return downscaler.run(small_world, output=tmp_path_factory.mktemp("many"), settings=MANY, **QUIET)


@pytest.fixture
def trained(many_members, tmp_path):
    """An output with the model and its evaluation, and no ensemble."""
    source = os.path.dirname(many_members.path)  # noqa: PTH120
    subprocess.run(["cp", "-a", source, tmp_path / "out"], check=True)
    subprocess.run(
        ["rm", "-r", "ssp585", ".downscaler/versions/ssp585", ".downscaler/cache/ssp585"],
        cwd=tmp_path / "out",
        check=True,
    )
    return tmp_path / "out"


def test_one_worker_or_two_from_a_plain_script(small_world, small_run, tmp_path):
    for count in (1, 2):
        script = tmp_path / "script.py"
        script.write_text(
            f"import downscaler\ndownscaler.run({str(small_world)!r}, output='{tmp_path}/{count}', workers={count})\n"
        )
        said = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stderr
        assert said.count("uses the CPU") == count
        np.testing.assert_array_equal(members(tmp_path / f"{count}/ssp585/ensemble.zarr"), members(small_run))
    summary = json.loads(next((tmp_path / "2/logs").iterdir()).read_text())
    assert summary["peak_memory_bytes"]["worker"] > 1e8
    assert (summary["retries"], len(summary["workers"])) == (0, 2)


def test_kill_9_at_random_moments(small_world, many_members, trained):
    """Each kill comes at a random time after a random stage, so that they spread over the whole run."""
    rng = random.Random(0)
    moments = ["Preparing runs: done", "Preparing runs: done", "Drawing members: done", "stores: done", "dashboard"]
    for number in range(KILLS):
        with job_process(small_world, trained, "--set", "ensemble.draws=400") as process:
            log_until(process, moments[number % len(moments)])
            time.sleep(rng.uniform(0, 1.5))
            children = family(process) if process.poll() is None else []
            process.kill()
        wait_until(lambda children=children: all_ended(children))
        assert not any(downscaler.verify(small_world, output=trained, log="none").values())
        (trained / "ssp585").unlink(missing_ok=True)  # if it finished, there is more to interrupt
    result = downscaler.run(small_world, output=trained, settings=MANY, **QUIET)
    assert result.summary["newly_drawn"] < 800
    np.testing.assert_array_equal(members(result), members(many_members))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_stops_the_job_cleanly(small_world, trained, number):
    with job_process(small_world, trained, "--set", "ensemble.draws=400") as process:
        wait_until(lambda: len(written_chunks(trained)) > 60)
        children = family(process)
        for target in [process, *(children if number == signal.SIGINT else [])]:  # a terminal signals them all
            target.send_signal(number)
        said = process.stderr.read()
        assert process.wait(60) == 1
    assert json.loads(said.splitlines()[-1])["message"].endswith("Run the same command again to resume.")
    assert "Traceback" not in said
    wait_until(lambda: all_ended(children), 5)
    state = downscaler.status(small_world, output=trained, settings=MANY)["ssp585"]
    assert (state.state, state.members) == ("not done", 800)
    assert 0 < state.members_done < 800


def test_a_full_disk(small_world, many_members, trained):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    failed = cli(
        "run", small_world, "--output", trained, "--set", "ensemble.draws=400", "--workers", 1, preexec_fn=limit
    )
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr
    assert not (trained / "ssp585").exists()
    np.testing.assert_array_equal(
        members(downscaler.run(small_world, output=trained, settings=MANY, **QUIET)), members(many_members)
    )


def test_jobs_side_by_side_share_one_training(small_world, small_run, tmp_path):
    with ExitStack() as stack:
        jobs = [
            stack.enter_context(job_process(small_world, tmp_path, "--workers", 0, "--scenario", s))
            for s in ("ssp585", "ssp126", "ssp585")
        ]
        logs = "".join(process.stderr.read() for process in jobs)
        assert [process.wait() for process in jobs] == [0, 0, 0]
    assert (logs.count("Training modal: done"), logs.count("Drawing members: done")) == (1, 2)
    np.testing.assert_array_equal(members(tmp_path / "ssp585/ensemble.zarr"), members(small_run))
    assert set(json.loads((tmp_path / "catalog.json").read_text())["published"]) == {
        "model",
        "evaluation",
        "ssp126",
        "ssp585",
    }


def test_workers_come_and_go_and_then_the_scheduler_is_lost(small_world, many_members, trained):
    port = free_port()
    joining = ("--set", "ensemble.draws=400", "--scheduler", f"127.0.0.1:{port}")
    with scheduler(port) as central, job_process(small_world, trained, *joining) as process:
        log_until(process, "Waiting for a Dask worker")
        with worker(port):
            wait_until(lambda: len(written_chunks(trained)) > 50)
        with worker(port):  # the first was killed in the middle of its writing
            done = len(written_chunks(trained))
            wait_until(lambda: len(written_chunks(trained)) > done + 50)
            central.kill()
            said = process.stderr.read()
    assert process.returncode == 1
    assert "scheduler was lost" in said
    assert not (trained / "ssp585").exists()
    result = downscaler.run(small_world, output=trained, settings=MANY, **QUIET)
    assert result.summary["newly_drawn"] < 760
    np.testing.assert_array_equal(members(result), members(many_members))


def test_each_gpu_belongs_to_one_local_worker(monkeypatch):
    from downscaler.workflow.running.cluster import local_client

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with local_client(3, "127.0.0.1:0") as client:
        client.wait_for_workers(3)
        assert sorted(client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"]).values()) == ["", "3", "5"]


def test_the_dashboard_in_a_browser_during_a_run(small_world, trained, tmp_path):
    line = (
        BIN / "downscaler",
        "run",
        small_world,
        "--output",
        trained,
        "--log",
        "json",
        "--set",
        "ensemble.draws=1500",
    )
    with (
        browser() as chromium,
        started(*line, "--performance-report", tmp_path / "dask.html", stderr=subprocess.PIPE) as process,
    ):
        page = chromium.new_page()
        page.goto(log_until(process, "dashboard")["dashboard"])
        listening = [
            c.laddr.ip
            for p in (psutil.Process(process.pid), *family(process))
            for c in p.net_connections()
            if c.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        names = (
            "window.Bokeh?.documents[0] && [...Bokeh.documents[0].all_models].flatMap(m => [...(m.data?.name ?? [])])"
        )
        page.wait_for_function(f"({names})?.includes('draw 1 Generated A')", timeout=90_000)
        page.close()
        process.stderr.read()
        assert process.wait() == 0
    assert "draw 2 Generated B" in (tmp_path / "dask.html").read_text()


def test_errors_are_json_too_under_log_json(tmp_path):
    line = json.loads(cli("check", tmp_path / "none.yaml", "--log", "json").stderr)
    assert line["error"]
    assert "cannot be read" in line["message"]
