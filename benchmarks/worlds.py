"""Generated worlds of a given size. Their seed is one that nothing was tuned on."""

import json
from pathlib import Path

import numpy as np
import shapely

import downscaler
from downscaler.inputs.outlines import share_inside
from downscaler.inputs.sites import Sites
from downscaler.sample.write import OUTLINE, write_world

UPPER_INDUS_SITES = 394


def world(folder, *, sites=UPPER_INDUS_SITES, models=1, runs=1, **settings):
    """The demo's job, with its outline widened until it holds about this many sites."""
    step = 0.25 if sites < 1000 else 1 / 12
    path = write_world(folder, seed=2027, step=step, models=models, runs=runs, variables=("pr", "prw", "zg"))
    frame = Sites.of_grid(np.arange(30, 38.001, step), np.arange(72, 82.001, step))
    outlines = [OUTLINE.buffer(width) for width in np.linspace(-0.6, 0.6, 121)]
    outline = min(outlines, key=lambda shape: abs((share_inside(shape, frame) > 0).sum() - sites))
    (folder / "basin.geojson").write_text(json.dumps(shapely.geometry.mapping(outline)))
    return downscaler.load_job(path, settings=settings)


def last_log(job):
    return json.loads(max(Path(job.output, "logs").iterdir()).read_text())
