import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import RegularGridInterpolator

from downscaler import InputError
from downscaler.core.sites import Sites
from downscaler.grids.coarse import CoarseGrid
from downscaler.grids.regrid import coarsen
from downscaler.grids.terrain import at_sites, terrain_at
from downscaler.grids.weights import regridder_for
from downscaler.inputs.gridded.fields import read_field
from downscaler.inputs.gridded.request import Request
from downscaler.job import Box, Reanalysis
from tests.helpers import grid_file

needs_xesmf = pytest.mark.skipif(regridder_for(Reanalysis()) != "xesmf", reason="ESMF comes only from conda")
REGRIDDERS = [pytest.param("xesmf", marks=needs_xesmf), "xarray-regrid"]


def coarse(path, box, regridder="xarray-regrid"):
    grid = CoarseGrid(Box(lat=box[:2], lon=box[2:]).extent, 2)
    field = read_field([str(path)], Request("pr", box=grid.whole_cells))
    return coarsen(field, grid, regridder, quantity="pr").values


@pytest.mark.parametrize("regridder", [*REGRIDDERS, "inverse-distance"])
@pytest.mark.parametrize("lon", [(-7, 5), (353, 5), (173, -175), (70, 80)])
def test_a_constant_globe_stays_constant(tmp_path, regridder, lon):
    path = grid_file(tmp_path / "a.nc", 3, lat=np.arange(90, -91, -2.5), lon=np.arange(0, 360, 2.5))
    np.testing.assert_allclose(coarse(path, (30, 37, *lon), regridder), 3)


@pytest.mark.parametrize("regridder", REGRIDDERS)
def test_cells_are_area_means(tmp_path, regridder):
    lat, lon = np.arange(30.125, 34, 0.25), np.arange(70.125, 76, 0.25)
    values = np.random.default_rng(0).gamma(4, 1, (12, len(lat), len(lon)))
    area = np.cos(np.radians(lat)).reshape(2, 8, 1, 1)
    expected = (values.reshape(12, 2, 8, 3, 8) * area).mean(axis=(2, 4)) / area.mean(axis=1)[:, 0]
    found = coarse(grid_file(tmp_path / "a.nc", values, lat=lat, lon=lon), (30, 34, 70, 76), regridder)
    np.testing.assert_allclose(found, expected.reshape(12, 6), rtol=2e-3)


@needs_xesmf
def test_both_regridders_agree_from_a_coarser_grid(tmp_path):
    """On white noise, the worst case. ESMF's cell edges are great circles and not parallels."""
    lat, lon = np.arange(27, 42, 2.8), np.arange(67.5, 88, 3.75)
    path = grid_file(
        tmp_path / "a.nc", np.random.default_rng(0).gamma(9, 1, (12, len(lat), len(lon))), lat=lat, lon=lon
    )
    np.testing.assert_allclose(coarse(path, (31, 37, 72, 82), "xesmf"), coarse(path, (31, 37, 72, 82)), rtol=0.015)


def test_inverse_square_distance_by_hand(tmp_path):
    values = np.array([[1, 2], [3, 4]])
    found = coarse(
        grid_file(tmp_path / "a.nc", values, lat=(0.5, 2), lon=(0.5, 2)), (0.1, 1.9, 0.1, 1.9), "inverse-distance"
    )
    weights = 1 / np.array([[0.5, 1.25], [1.25, 2]])
    np.testing.assert_allclose(found, (weights * values).sum() / weights.sum(), rtol=1e-3)


@needs_xesmf
def test_a_curvilinear_grid(tmp_path):
    y, x = np.mgrid[-20:20, -20:20] / 2
    lat, lon = 34 + 0.9 * y + 0.3 * x, 76 + 0.9 * x - 0.3 * y
    time = xr.load_dataset(grid_file(tmp_path / "a.nc", 1))["time"]
    coords = {"time": time, "latitude": (("j", "i"), lat), "longitude": (("j", "i"), lon)}
    xr.Dataset(
        {"pr": (("time", "j", "i"), np.tile(lat + lon / 10, (12, 1, 1)), {"units": "mm/day"})}, coords
    ).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_allclose(coarse(tmp_path / "a.nc", (32, 36, 74, 76), "xesmf")[0], [40.5, 42.5], atol=0.02)
    with pytest.raises(InputError, match="uncovered"):
        coarse(tmp_path / "a.nc", (32, 50, 74, 76), "xesmf")


@pytest.mark.parametrize(("lon", "count"), [((70, 71, 72), 2), (range(240, 262), 4)])
def test_part_of_a_box_is_never_zero_rain(tmp_path, lon, count):
    with pytest.raises(InputError, match=f"leaves {count} of 4 coarse cells uncovered"):
        coarse(grid_file(tmp_path / "a.nc", 3, lat=range(30, 35), lon=lon), (30, 34, 70, 74))


def test_sea_does_not_count_and_a_passing_gap_blanks_its_cell(tmp_path):
    values = np.full((12, 2, 4), 3.0)
    values[:, 0, 0] = values[5, 0, 3] = np.nan
    found = coarse(grid_file(tmp_path / "a.nc", values, lat=(30.5, 31.5), lon=np.arange(70.5, 74)), (30, 32, 70, 74))
    assert np.argwhere(np.isnan(found)).tolist() == [[5, 1]]
    np.testing.assert_allclose(found[np.isfinite(found)], 3)


def test_cached_weights_are_not_used_for_another_grid_of_the_same_shape(tmp_path):
    values = np.arange(6.0)
    here, there = (grid_file(tmp_path / f"{n}.nc", values, lat=(30.5, 31.5), lon=69.5 + n / 2 + values) for n in (0, 1))
    assert [coarse(path, (30, 32, 70, 72))[0, 0] for path in (here, there, here)] == pytest.approx([1.5, 1, 1.5])


def test_both_users_of_bilinear_weights_match_scipy():
    rng, grid = np.random.default_rng(0), CoarseGrid(Box(lat=(30, 38), lon=(-6, 6)).extent, 2)
    values, lat, lon = rng.random((4, 6)), rng.uniform(30, 38, 7), rng.uniform(-6, 6, 9)
    sites = Sites.of_grid(np.sort(lat), np.sort(lon) % 360)
    inward = np.c_[sites.lat.clip(31, 37), ((sites.lon + 180) % 360 - 180).clip(-5, 5)]
    expected = RegularGridInterpolator(([31, 33, 35, 37], [-5, -3, -1, 1, 3, 5]), values)(inward)
    weights = grid.interpolation(sites.lat, sites.lon, np.arange(24))
    np.testing.assert_allclose(weights @ values.ravel(), expected, atol=1e-8)
    field = xr.DataArray(values, [("lat", grid.lat), ("lon", grid.lon)], attrs={"credits": {"a": {}}})
    np.testing.assert_allclose(at_sites(field, sites), expected)


def test_a_missing_cell_leaves_its_weight_to_the_others():
    grid = CoarseGrid(Box(lat=(0, 4), lon=(0, 4)).extent, 2)
    # A quarter of the way from the south-western centre, the weights are 9, 3, 3 and 1 sixteenths.
    weights = grid.interpolation(np.array([1.5, 9]), np.array([1.5, 2.5]), np.array([0, 1, 3]))
    np.testing.assert_allclose(weights.toarray(), [[9 / 13, 3 / 13, 1 / 13], [0, 0, 1]], atol=1e-8)
    field = xr.DataArray([[1, 2], [np.nan, 4]], [("lat", grid.lat), ("lon", grid.lon)], attrs={"credits": {"a": {}}})
    assert at_sites(field, Sites.of_grid(np.array([1.5]), np.array([1.5]))) == pytest.approx(19 / 13)


def test_terrain_of_a_plane():
    lat, lon = np.arange(-2, 2.1, 0.25), np.arange(10, 14, 0.25)
    plane = xr.DataArray(
        (1000 + 111.195 * (lat[:, None] + lon))[None],
        [("time", [0]), ("lat", lat), ("lon", lon)],
        attrs={"credits": {"a": {}}},
    )
    terrain = terrain_at(plane, Sites.of_grid(np.array([0.1]), np.array([12.1])))
    assert [terrain[name][0] for name in ("elevation", "slope", "angle")] == pytest.approx(
        [2356.6, 2**0.5 / 1000, np.pi / 4], rel=1e-3
    )
