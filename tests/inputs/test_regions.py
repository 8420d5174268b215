import os
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import shapely

from downscaler import InputError, job
from downscaler.core.sites import Sites
from downscaler.inputs.regions import read_regions

SITES = Sites.of_grid(np.arange(30.5, 34), np.arange(-1.5, 2))


def saved(path, outline, crs="EPSG:4326"):
    frame = geopandas.GeoDataFrame({"name": ["A"]}, geometry=[shapely.segmentize(outline, 0.01)], crs="EPSG:4326")
    frame.to_crs(crs).to_file(path)
    return str(path)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", "EPSG:4326"), ("a.gpkg", "EPSG:3857"), ("a.shp", "EPSG:32631")]
)
def test_cells_count_by_their_area_inside(tmp_path, name, crs):
    regions = read_regions(job.Region(subbasins=saved(tmp_path / name, shapely.box(-0.5, 31, 1, 32), crs)), SITES)
    inside = SITES.to_frame(regions.area.toarray()[1] / SITES.area)
    np.testing.assert_allclose(inside[1], [0, 0.5, 1, 0], atol=1e-4)
    assert inside.sum() == pytest.approx(1.5, abs=1e-3)
    assert regions.coverage[1] == pytest.approx(1, abs=1e-3)


def test_coverage_and_the_other_longitude_convention(tmp_path):
    regions = read_regions(job.Region(outline=saved(tmp_path / "a.geojson", shapely.box(356, 30, 360, 34))), SITES)
    assert regions.coverage[0] == pytest.approx(0.5, abs=1e-3)


def test_projected_coordinates_without_their_system_are_refused(tmp_path):
    path = saved(tmp_path / "a.shp", shapely.box(0, 31, 1, 32), "EPSG:32631")
    (tmp_path / "a.prj").unlink()
    with pytest.raises(InputError, match=r"\.prj"):
        read_regions(job.Region(outline=path), SITES)


def test_reading_an_outline_is_silent_and_leaves_proj_data_unset(tmp_path):
    paths = [
        saved(tmp_path / name, shapely.box(0, 31, 1, 32), crs)
        for name, crs in (("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:32631"), ("b.geojson", "EPSG:3857"))
    ]
    script = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from downscaler.inputs.outlines import read_outline
for path in sys.argv[1:]:
    with ThreadPoolExecutor() as fresh:  # GDAL has a context for each thread
        print(round(fresh.submit(read_outline, path).result().area, 3))
print("PROJ_DATA" in os.environ)
"""
    environment = {name: value for name, value in os.environ.items() if name != "PROJ_DATA"}
    done = subprocess.run([sys.executable, "-c", script, *paths], env=environment, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["1.0", "1.0", "1.0", "False"], "")


def test_cells_add_up_to_the_sphere():
    globe = Sites.of_grid(np.arange(-89, 90, 2.0), np.arange(0, 360, 2.0))
    assert globe.area.sum() == pytest.approx(510.06e6, rel=1e-4)
