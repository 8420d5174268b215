"""deploy/: each file through its validator, and the commands in them as real processes on loopback."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib import metadata

import numpy as np
import pytest
from ruamel.yaml import YAML

from tests.helpers import BIN, ROOT, cli, free_port, members, started, tool

DEPLOY = ROOT / "deploy"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates") / "tls"
    subprocess.run([DEPLOY / "make-certificates.sh", folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def data(small_world, small_run, tmp_path):
    """A /data folder whose Upper Indus job is the small world's, already trained."""
    shutil.copytree(os.path.dirname(small_run.path), tmp_path / "results", symlinks=True)  # noqa: PTH120
    (tmp_path / "results/ssp585").unlink()
    shutil.rmtree(tmp_path / "results/.downscaler/versions/ssp585")
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/uib-ssp585.yaml").write_text(f"extends: {small_world}\noutput: ../results\n")
    return tmp_path


def documents(name):
    return list(YAML(typ="safe").load_all(DEPLOY / "kubernetes" / name))


def compose_commands():
    line = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile", "*", "config", "--format", "json"]
    services = json.loads(
        subprocess.run(line, env=os.environ | {"USER_ID": "1000"}, capture_output=True, check=True).stdout
    )["services"]
    assert [(port["host_ip"], port["target"]) for s in services.values() for port in s.get("ports", ())] == [
        ("127.0.0.1", 8787)
    ]
    return [services[name]["command"] for name in ("scheduler", "worker", "job")]


def kubernetes_commands():
    cluster, cron = (
        documents("cluster.yaml")[0]["spec"],
        documents("cronjobs.yaml")[-1]["spec"]["jobTemplate"]["spec"]["template"],
    )
    return [part["spec"]["containers"][0]["args"] for part in (cluster["scheduler"], cluster["worker"], cron)]


@pytest.mark.parametrize("commands", [compose_commands, kubernetes_commands])
def test_scheduler_worker_and_job_run_with_mutual_tls(commands, data, tls, small_run):
    port = str(free_port())
    here = {"/tls": str(tls), "/data": str(data), "//scheduler": "//127.0.0.1", "//downscaler-scheduler": "//127.0.0.1",
            "0.0.0.0": "127.0.0.1", ":8787": ":0", "8786": port, "$(DASK_WORKER_NAME)": "one"}  # fmt: skip

    def localised(words):
        for there, local in here.items():
            words = [word.replace(there, local) for word in words]
        return words

    scheduler, worker, job = map(localised, commands())
    with ExitStack() as stack:
        stack.enter_context(started(BIN / scheduler[0], *scheduler[1:]))
        stack.enter_context(
            started(
                BIN / worker[0], *worker[1:], "--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
            )
        )
        environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        done = cli(*job[1:])
        assert done.returncode == 0, done.stderr
        (data / "results/ssp585").rename(data / "results/kept")
        without_certificate = cli(*job[1 : job.index("--tls-cert")], env=environment)
        assert without_certificate.returncode == 1
    np.testing.assert_array_equal(members(data / "results/kept/ensemble.zarr"), members(small_run))


def test_kubernetes_manifests_are_valid():
    import jsonschema
    import kubernetes_validate

    crons = documents("cronjobs.yaml")
    assert [cron["metadata"]["name"][-6:] for cron in crons] == ["ssp126", "ssp245", "ssp370", "ssp585"]
    for cron in crons:
        kubernetes_validate.validate(cron, kubernetes_validate.latest_version(), strict=True)
    definitions = {path.name: path.locate() for path in metadata.files("dask-kubernetes") if "crds" in path.parts}
    for document in documents("cluster.yaml"):
        definition = YAML(typ="safe").load(definitions[f"{document['kind'].lower()}.yaml"])
        jsonschema.validate(document, definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])


def test_the_systemd_units_are_valid_and_their_command_runs(data):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/downscaler/.venv/bin", str(BIN)).replace("/opt/downscaler", str(data))
        (data / unit.name).write_text(text)
    names = [str(data / f"downscaler@ssp585.{kind}") for kind in ("service", "timer")]
    verified = subprocess.run([tool("systemd-analyze"), "verify", *names], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    line = next(
        line for line in (data / "downscaler@.service").read_text().splitlines() if line.startswith("ExecStart=")
    )
    subprocess.run(
        shlex.split(line.removeprefix("ExecStart=").replace("%i", "ssp585")), check=True, capture_output=True
    )
    assert (data / "results/ssp585/report.html").exists()


def test_the_slurm_script_with_stand_ins_for_sbatch_and_scancel(data, tls, small_run):
    """The stand-in runs the real batch script on this machine."""
    (data / "sbatch").write_text(
        f'#!/bin/sh\ncp "$1" {data}/batch.sh\nsetsid bash {data}/batch.sh >/dev/null 2>&1 &\n'
        'echo "Submitted batch job $!"\n'
    )
    (data / "scancel").write_text('#!/bin/bash\nkill -- "-$1" 2>/dev/null || true\n')
    for name in ("sbatch", "scancel"):
        (data / name).chmod(0o755)
    line = [
        sys.executable,
        DEPLOY / "slurm/run.py",
        data / "jobs/uib-ssp585.yaml",
        "--tls",
        tls,
        "--workers",
        "1",
        "--gpus",
        "1",
        "--host",
        "127.0.0.1",
    ]
    subprocess.run(line, env=os.environ | {"PATH": f"{data}:{os.environ['PATH']}"}, check=True, timeout=200)
    assert all(words in (data / "batch.sh").read_text() for words in ("#SBATCH --gres=gpu:1", "tls://127.0.0.1"))
    np.testing.assert_array_equal(members(data / "results/ssp585/ensemble.zarr"), members(small_run))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_dockerfiles_choice_of_tensorflow_and_its_command(device, tmp_path):
    """Its two install steps are those of `make env`; the image itself is not built here."""
    text = (DEPLOY / "Dockerfile").read_text()
    steps = dict(line.split(" ", 1) for line in text.splitlines() if line.startswith(("RUN ", "USER ", "CMD ")))
    shutil.copy(ROOT / "environment.yml", tmp_path)
    choose = steps["RUN"].removesuffix("\\")
    subprocess.run(["sh", "-ec", choose], cwd=tmp_path, env=os.environ | {"DEVICE": device}, check=True)
    assert f"tensorflow=2.19.*={device}*" in YAML(typ="safe").load(tmp_path / "environment.yml")["dependencies"]
    assert int(steps["USER"]) > 0
    program, *words = json.loads(steps["CMD"])
    assert "evaluate" in subprocess.run([BIN / program, *words], capture_output=True, text=True, check=True).stdout
