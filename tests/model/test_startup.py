"""What importing the package and starting TensorFlow do to a process. Each needs a new one."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# Each library is imported first, by name, so that only the package's own lines run between the two looks.
IMPORT_ALL = """
import ast, gc, importlib, json, logging, os, pathlib, random, signal, sys, warnings
import numpy as np

modules = {}
for path in sorted(pathlib.Path("downscaler").rglob("*.py")):
    if path.stem != "__main__":
        modules[".".join(path.with_suffix("").parts).removesuffix(".__init__")] = ast.parse(path.read_text())
for tree in modules.values():
    for line in tree.body:
        if isinstance(line, ast.Import | ast.ImportFrom) and "downscaler" not in ast.unparse(line):
            exec(ast.unparse(line), {})
assert "downscaler" not in sys.modules

def state():
    loggers = {"": logging.root} | logging.root.manager.loggerDict
    return {
        "environment": dict(os.environ),
        "warnings": repr(warnings.filters),
        "logging": {
            name: repr((logger.level, logger.handlers, logger.filters, logger.propagate))
            for name, logger in loggers.items()
            if isinstance(logger, logging.Logger)
            and (logger.level or logger.handlers or logger.filters or not logger.propagate)
        },
        "numpy": repr((np.geterr(), np.get_printoptions())),
        "random": hash((random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2])),
        "signals": [repr(signal.getsignal(number)) for number in signal.Signals],
        "gc": [gc.isenabled(), gc.get_threshold()],
        "stderr": os.fstat(2).st_ino,
    }

before = state()
for name in modules:
    importlib.import_module(name)
print(json.dumps([len(modules), before, state()]))
"""

START = """
import json, os, sys
from downscaler.job import METHODS
from downscaler.model.gp.startup import start_gpflow, start_tensorflow
from downscaler.model.methods.registry import method_named

for name in METHODS:
    method_named(name)
assert "tensorflow" not in sys.modules
start_tensorflow()
assert "gpflow" not in sys.modules
start_gpflow()
from downscaler.model.gp.algebra import inverse_factor
import tensorflow as tf

square = tf.eye(300, dtype=tf.float64)
tf.function(lambda x: inverse_factor(x @ x))(square)
print(json.dumps([dict(os.environ), len(os.listdir("/proc/self/task"))]))
"""


def run(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    options = {"cwd": ROOT, "env": inherited | environment, "capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run([sys.executable, "-c", script], **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_importing_every_module_changes_no_global_state():
    (count, before, after), _ = run(IMPORT_ALL)
    assert count > 100
    assert after == before


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_tensorflow_starts_late_and_quietly_on_one_thread_unless_told_otherwise():
    threads = []
    for own in ({}, {"TF_NUM_INTRAOP_THREADS": "4", "TF_NUM_INTEROP_THREADS": "4"}):
        (environment, count), printed = run(START, **own)
        assert printed == ""
        assert {name: value for name, value in environment.items() if name.startswith("TF_")} == own
        threads.append(count)
    assert threads[1] - threads[0] == 2 * (4 - 1)
