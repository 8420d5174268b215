"""Large shared values reach a job's own workers through files, and not through the scheduler."""

import gc
import tempfile
import weakref

import numpy as np
import psutil

from downscaler.workflow.running.cluster_workers import ClusterOptions, ClusterWorkers
from downscaler.workflow.running.mapped import Mapped, mapped_if_large, with_values
from downscaler.workflow.running.progress import Progress
from downscaler.workflow.running.workers import Phase


def large():
    return np.arange(2.0**20).reshape(1024, 1024)


def test_local_workers_map_one_file_and_the_job_keeps_no_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def look(nested):
        mapped = {part.path for part in psutil.Process().memory_maps() if "/downscaler-" in part.path}
        return nested[0][0].sum(), {path for path in mapped if path.startswith(str(tmp_path))}

    with ClusterWorkers(Progress("none"), ClusterOptions(2, dashboard="127.0.0.1:0")) as workers:
        tasks, values = workers.tasks("look", ""), large()
        shared, alive = tasks.shared(values), weakref.ref(values)
        assert tasks.shared(values) is shared
        del values
        assert alive() is None
        (seen,) = workers.run(tasks, Phase(None, [tasks(look, [[shared]]) for _ in range(4)]))
        (file,) = tmp_path.glob("*/downscaler-*/*")
        assert seen == [(large().sum(), {str(file)})] * 4
    assert not file.parent.exists()


def test_a_mapped_value_is_the_same_and_its_file_ends_with_it(tmp_path):
    value = {"rows": large(), "columns": large().T, "strided": large()[::2, ::3], "odd": np.arange(3, dtype=np.int8)}
    mapped = mapped_if_large(value, tmp_path)
    found = with_values(mapped)
    for name, array in value.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    found["rows"][:] = 0  # as a careless task might
    np.testing.assert_array_equal(Mapped(mapped.path, mapped.parts).value["rows"], large())
    del mapped
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_small_value_travels_as_itself_and_so_does_one_that_cannot_be_written(tmp_path):
    small, values = np.ones(10), large()
    assert mapped_if_large(small, tmp_path) is small
    assert mapped_if_large(values, tmp_path / "absent") is values
