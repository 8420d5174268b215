"""Graphs of tasks on real Dask processes."""

import os
import signal
import time
from contextlib import contextmanager

import distributed
import pytest
import threadpoolctl

import downscaler
from downscaler.core.errors import RunError
from downscaler.workflow.running import cluster_workers, worker_side
from downscaler.workflow.running.cluster import local_client
from downscaler.workflow.running.cluster_workers import ClusterOptions, ClusterWorkers
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.workers import Phase, Workers
from tests.helpers import ROOT, free_port, installed, scheduler, wait_until, worker


class Watcher(distributed.SchedulerPlugin):
    name = "watcher"

    def start(self, scheduler):
        self.scheduler, self.most_ready, self.spans = scheduler, 0, {}

    def transition(self, key, start, finish, *_, **__):
        ready = [task for task in self.scheduler.tasks.values() if task.state in ("queued", "processing")]
        self.most_ready = max(self.most_ready, sum(task.key[0].endswith(" fit") for task in ready))
        if finish in ("processing", "memory"):
            self.spans[key[0]] = self.spans.get(key[0], [time.time()])[0], time.time()


@contextmanager
def watched():
    with local_client(2, "127.0.0.1:0") as client:
        client.wait_for_workers(2)
        client.cluster.scheduler.add_plugin(watcher := Watcher())
        watcher.start(client.cluster.scheduler)
        yield {"scheduler": client.scheduler.address, "log": "none"}, watcher


def test_folds_and_stages_overlap_under_labels_that_differ_early(small_world, tmp_path):
    with watched() as (options, watcher):
        downscaler.run(small_world, output=tmp_path, **options)
        assert watcher.spans["fold 1 fit"][0] < watcher.spans["train"][1]
        assert watcher.spans["train"][0] < watcher.spans["fold 1 fit"][1]
        assert watcher.spans["prep 1 Generated A"][0] < watcher.spans["thresholds"][1]
        downscaler.evaluate(small_world, folds=5, output=tmp_path, **options)  # on workers that are warm and quick
    assert watcher.most_ready >= 25
    shown = {distributed.utils.key_split(label)[:12] for label in watcher.spans}
    assert len(shown) == len(watcher.spans)
    assert {"draw 1 Gener", "draw 2 Gener", "read 2 Gener"} <= shown


def joined(port):
    return ClusterWorkers(Progress("none"), ClusterOptions(scheduler=f"127.0.0.1:{port}"))


def test_fits_prefer_gpu_workers_and_nothing_waits_for_ever(monkeypatch):
    """The workers have no real GPU, so their devices are stated."""
    port = free_port()
    monkeypatch.setattr(cluster_workers, "PATIENCE", 1)
    with scheduler(port), joined(port) as workers:
        tasks = workers.tasks("where", "")

        def addresses(kind):
            asked = [tasks(lambda: distributed.get_worker().address, kind=kind) for _ in range(2)]
            return set(workers.run(tasks, Phase(None, asked))[0])

        with pytest.raises(RunError, match="no worker"):
            addresses("fit")
        with worker(port), worker(port):
            wait_until(lambda: len(workers.client.nthreads()) == 2)
            assert addresses("fit")  # with no GPU anywhere
            with_gpu, without = workers.devices
            workers.devices[with_gpu] = "GPU 0"
            assert (addresses("fit"), addresses("read")) == ({with_gpu}, {without})


def test_tasks_that_share_their_data_use_every_worker():
    with ClusterWorkers(Progress("none"), ClusterOptions(2, dashboard="127.0.0.1:0")) as workers:
        tasks = workers.tasks("short", "")
        asked = [tasks(lambda pause: time.sleep(pause) or os.getpid(), tasks.shared(0.5)) for _ in range(4)]
        assert len(set(workers.run(tasks, Phase(None, asked))[0])) == 2


def test_a_scheduler_that_dies_while_a_result_is_fetched():
    port = free_port()
    with scheduler(port) as central, worker(port), joined(port) as workers:
        pid = central.pid

        class Fatal:
            def __reduce__(self):  # called only when the finished result is sent
                os.kill(pid, signal.SIGKILL)
                return int, ()

        tasks = workers.tasks("fatal", "")
        with pytest.raises(RunError, match="scheduler was lost"):
            workers.compute(tasks, tasks(lambda: Fatal()))


@pytest.mark.parametrize("count", [0, 1])
def test_reads_and_writes_are_tried_four_times_and_fits_once(tmp_path, monkeypatch, count):
    def failing(times, log):
        with log.open("a") as file:
            file.write("x")
        if len(log.read_text()) <= times:
            raise OSError("passing")
        return "read"

    monkeypatch.setattr(worker_side, "PAUSE", 0)
    options = ClusterOptions(count, dashboard="127.0.0.1:0")
    with ClusterWorkers(Progress("none"), options) if count else Workers(Progress("none")) as workers:
        tasks = workers.tasks("failing", "")
        assert workers.compute(tasks, tasks(failing, 3, tmp_path / "a", kind="read")) == "read"
        wait_until(lambda: workers.usage()["retries"] == 3, 10)
        for kind, times in (("write", 4), ("fit", 1)):
            with pytest.raises(OSError, match="passing"):
                workers.compute(tasks, tasks(failing, 9, tmp_path / kind, kind=kind))
            assert len((tmp_path / kind).read_text()) == times


def test_a_worker_with_another_version_of_a_declared_library_is_refused(small_world, tmp_path):
    port, path = free_port(), os.pathsep.join([str(installed(tmp_path / "site", "scikit-learn")), str(ROOT)])
    options = {
        "output": tmp_path / "out",
        "scheduler": f"127.0.0.1:{port}",
        "settings": {"method": "pcr"},
        "log": "none",
    }
    with (
        scheduler(port),
        worker(port, env=os.environ | {"PYTHONPATH": path}),
        pytest.raises(downscaler.InputError, match="another version of scikit-learn"),
    ):
        downscaler.train(small_world, **options)


def test_a_task_that_ends_leaves_its_neighbour_on_one_thread():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2):
        assert threads() == {2}
        worker_side.guarded(lambda: None, abs, 0)
        assert threads() == {1}
