import pytest

import downscaler
from downscaler import InputError, load_job
from tests.helpers import ROOT, SMALL_JOB, cli


@pytest.fixture
def path(tmp_path):
    (tmp_path / "job.yaml").write_text(SMALL_JOB)
    return tmp_path / "job.yaml"


def test_paths_are_relative_to_the_file_that_holds_them(path, tmp_path):
    child = tmp_path / "elsewhere" / "child.yaml"
    child.parent.mkdir()
    child.write_text("extends: ../job.yaml\ngcms: {scenario: ssp126}\noutput: out\n")
    job = load_job(child)
    assert job.target.paths == (str(tmp_path / "era5/tp_*.nc"),)
    assert (job.gcms.catalog, job.gcms.scenario) == (str(tmp_path / "CMIP6"), "ssp126")
    assert job.output == str(child.parent / "out")


def test_overrides(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    job = load_job(path, output="here", scenario="ssp245", settings={"predictors.1.lag": 2, "method.modes": 4})
    assert (job.output, job.gcms.scenario) == (str(tmp_path.parent / "here"), "ssp245")
    assert (job.predictors[1].lag, job.method.modes) == (2, 4)
    assert load_job(job) == job


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ensemble.drwas": 3}, "unknown key 'drwas'. Did you mean 'draws'"),
        ({"method": "modl"}, "Did you mean 'modal'"),
        ({"method": {"name": "pls", "modes": 3}}, "no option of pls"),
        ({"periods.test": [2005, 2014]}, "overlap"),
        ({"periods.train": [2009, 1995]}, "2009 is after 1995"),
        ({"periods.reference": [1960, 1990]}, "within the fitted years"),
        ({"predictors.0.variable": "zg"}, "needs a level"),
        ({"predictors.0.box": {"lat": [70, 100], "lon": [30, 38]}}, "swapped"),
        ({"predictors.0.box": {"lat": [30, 38], "lon": [82, 72]}}, "western edge first"),
        ({"predictors.7.eofs": 2}, "no such place"),
        ({"ensemble.draws": 0}, "ensemble.draws"),
        ({"gcms.scenario": "../../etc"}, "is no scenario"),
        ({"extremes.events": [{"name": "a", "months": [6, 9], "above": {"mm": 1}}]}, "every month"),
        ({"extremes.events": [{"name": "../a", "months": [6], "above": {"mm": 1}}]}, "only letters"),
    ],
)
def test_a_bad_job_is_explained(path, settings, message):
    with pytest.raises(InputError, match=message):
        load_job(path, settings=settings)


BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{last}'] * 9)}]\n" for last, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: [unclosed", "line 1: not valid YAML"),
        ("output: a\noutput: b", "duplicate key"),
        ("output: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("extends: job.yaml", "circle"),
        ("", "set of `key: value` lines"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("#" * 300_000, "larger than 256 KiB"),
        (BOMB, "more than 20,000 entries"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_job_is_refused(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_job(path)


def test_a_job_saved_on_windows_reads_the_same(path):
    clean = load_job(path)
    path.write_bytes(SMALL_JOB.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_job(path) == clean


def test_the_scenario_jobs_differ_only_in_their_scenario():
    base = load_job(ROOT / "jobs/uib.yaml")
    for scenario in base.gcms.common_to:
        assert load_job(ROOT / f"jobs/uib-{scenario}.yaml") == load_job(base, scenario=scenario)
    assert len(base.gcms.common_to) == 4


def test_the_command_line_exits_with_2_and_no_traceback(path):
    failed = cli("run", path, "--set", "ensemble.drwas=3")
    assert failed.returncode == 2
    assert f"{path}: ensemble: unknown key" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not (path.parent / "results").exists()


def test_every_public_name_exists():
    assert all(callable(getattr(downscaler, name)) for name in downscaler.__all__)
