import os
import shutil
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import downscaler
from downscaler.sample.write import write_world
from tests.helpers import DAILY_JOB, ROOT, SMALL_JOB, S3Server

# No client may go looking for cloud credentials.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "NO_GCE_CHECK": "true",
}
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if "DOWNSCALER_DATA" not in os.environ:
        pytest.skip("real data: set DOWNSCALER_DATA to the folder that holds cases/ and data/")
    return Path(os.environ["DOWNSCALER_DATA"]).resolve()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """The demo's job on a half-degree grid, with three runs of each model."""
    return write_world(tmp_path_factory.mktemp("world"), step=0.5, runs=3, scenarios=("ssp585", "ssp126"))


@pytest.fixture(scope="session")
def projected(world):
    return downscaler.run(world, workers=0, log="none")


@pytest.fixture(scope="session")
def small_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    job = write_world(folder, seed=1, step=1.0, models=2, scenarios=("ssp585", "ssp126"), variables=("pr", "prw"))
    job.write_text(SMALL_JOB)
    return job


@pytest.fixture(scope="session")
def small_run(small_world, tmp_path_factory):
    """An unbroken run, to compare others with."""
    return downscaler.run(small_world, output=tmp_path_factory.mktemp("unbroken"), workers=0, log="none")


@pytest.fixture(scope="session")
def daily_world(tmp_path_factory):
    """The small world with observed days, two models with their own days, and sub-basins."""
    folder = tmp_path_factory.mktemp("daily")
    job = write_world(folder, seed=2, step=1.0, models=2, variables=("pr", "tas"), daily=True, gcm_days=True)
    job.write_text(DAILY_JOB)
    return job


@pytest.fixture(scope="session")
def daily_run(daily_world):
    return downscaler.run(daily_world, workers=0, log="none")


@pytest.fixture
def job(small_world, tmp_path):
    """A copy of the small world that a test may spoil."""
    return shutil.copytree(small_world.parent, tmp_path / "world") / "job.yaml"


@pytest.fixture
def released(tmp_path):
    """A generated job with its inputs, what release 0.2.0 wrote for it, and each method's model and members."""
    with tarfile.open(ROOT / "tests/data/release-0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="tar")
    return tmp_path / "released"


@pytest.fixture
def s3(monkeypatch):
    import s3fs

    with S3Server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        s3fs.S3FileSystem.clear_instance_cache()
        server.fs = s3fs.S3FileSystem()
        server.fs.mkdir("bucket")
        yield server
