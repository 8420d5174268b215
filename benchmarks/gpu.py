"""Export the steps of training and drawing as StableHLO, with inputs and the CPU's results.

    python -m benchmarks.gpu FOLDER

A GPU host can then time and check them without TensorFlow. The CPU times printed here are of the
same steps as a CPU worker runs them, but on all of this machine's cores.
"""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import best_of, show
from benchmarks.gps import table, training
from downscaler import job
from downscaler.model.gp.startup import start_gpflow
from downscaler.model.methods import single_location
from downscaler.model.methods.basin_gps import WholeBasin
from downscaler.model.methods.modal import basis_blocks
from downscaler.stats.cycles import CYCLE, SEASON

os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = "0"


def export(folder, name, function, *arguments):
    import tensorflow as tf

    tensors = [tf.constant(argument) for argument in arguments]
    plain = tf.function(function, autograph=False)
    expected = plain(*tensors)
    show(f"{name} on the CPU, ms", 1e3 * best_of(2, plain, *tensors))
    with mock.patch("downscaler.model.gp.device.has_gpu", return_value=True):
        compiled = tf.function(function, jit_compile=True, autograph=False)
        (folder / f"{name}.mlir").write_text(compiled.experimental_get_compiler_ir(*tensors)(stage="stablehlo"))
    np.savez_compressed(folder / f"{name}-inputs.npz", *tensors)
    np.savez_compressed(folder / f"{name}-expected.npz", *expected)


def drawing(scores, patterns, local, mean):
    """The arithmetic of one member once its random numbers exist, which a GPU could take over."""
    import tensorflow as tf

    return (tf.maximum((mean + scores @ patterns + local) / 3 + 1, 0) ** 3,)


if __name__ == "__main__":
    start_gpflow()
    from downscaler.model.gp import local, low_rank, modes, site_gps

    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    data, rng = training(), np.random.default_rng(0)
    _, y, standardiser = table(data, by_site=True)
    sites = site_gps.SiteData.of(y, data.months, standardiser.inputs(data.features))
    start = np.tile(single_location.first_guess(4, paper=True), (len(sites.rows), 1))
    batches = sites.batches()
    show(
        "single-location in a CPU's batches, ms",
        1e3 * best_of(2, lambda: [b.step(start[: len(b.rows)]) for b in batches]),
    )
    export(
        folder,
        "single-location",
        lambda *a: site_gps.step(*a)[:3],
        start,
        sites.years,
        sites.inputs,
        sites.values,
        sites.present,
    )

    gp, _ = WholeBasin.gp(data, job.Method(name="whole-basin"), WholeBasin.regimes(data, None)[0][0])
    export(
        folder, "whole-basin", low_rank._solve.python_function, *gp._blocks(), *gp.roots, gp.reduced, gp.noise.numpy()
    )

    blocks = [block[:, :60] for block in basis_blocks(data.features, None)]
    columns = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    model = modes.ModeGPs(np.hstack(blocks), columns, y[:, :60], free=413)
    step = modes._evidence_step.python_function
    export(folder, "modal", lambda *a: step(*a)[:2], *model.statistics, model.optimise())

    # Generated: 2,048 sites, five blocks of 96 months, and the level with its 12 contrasts.
    inputs, targets = rng.standard_normal((2048, 5, 96, 13)), rng.standard_normal((2048, 5, 96))
    season, cycle = (np.tile(terms, (5, 8, 1)) for terms in (SEASON, CYCLE))
    ratios = local.LocalPrior(0).ratios(rng.uniform(0, 400, (2048, 12))).numpy()
    export(
        folder,
        "local",
        local.posterior_means.python_function,
        inputs,
        season,
        cycle,
        targets,
        np.ones_like(targets),
        ratios,
    )
    basis = local.basis(inputs[:96].reshape(96, 480, 13), season.reshape(480, -1), cycle.reshape(480, -1)).numpy()
    moments = np.einsum("smb,sm->sb", basis, targets[:96].reshape(96, 480))
    export(
        folder,
        "local-evidence",
        local._evidence.python_function,
        basis.swapaxes(1, 2) @ basis,
        moments,
        ratios[:96],
        np.float64(0.8),
    )

    shapes = ((1392, 60), (60, 394), (1392, 394), (1392, 394))
    export(folder, "drawing", drawing, *(rng.standard_normal(shape, dtype=np.float32) / 4 for shape in shapes))
