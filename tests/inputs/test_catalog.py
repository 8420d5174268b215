import json

import intake_esm
import pandas as pd
import pytest

import downscaler
from downscaler import job
from downscaler.inputs.catalog.opening import open_catalog
from downscaler.inputs.catalog.runs import select_runs
from tests.helpers import ROOT, WebServer, gcm_file

COLUMNS = ["source_id", "experiment_id", "member_id", "table_id", "variable_id", "grid_label", "version"]


def table(*rows):
    frame = pd.DataFrame([row.split() for row in rows], columns=COLUMNS)
    return frame.assign(path="s3://bucket/" + frame.agg("/".join, axis=1))


def whole(model, member, variables="pr", grid="gn", version="1", experiments="historical ssp585"):
    return [f"{model} {e} {member} Amon {v} {grid} {version}" for e in experiments.split() for v in variables.split()]


def select(rows, needed=("pr",), **options):
    return select_runs(table(*rows), job.Gcms(catalog="", scenario="ssp585", **options), needed)


def test_the_newest_version_on_a_grid_that_history_and_scenario_share():
    rows = whole("A", "r1i1p1f1", version="v20190101") + whole("A", "r1i1p1f1", version="v20200101")
    (run,) = select([*rows, "A ssp585 r1i1p1f1 Amon pr gr v20210101", "A ssp585 r1i1p1f1 day pr gn v20220101"]).runs
    assert run.paths == [f"s3://bucket/A/{e}/r1i1p1f1/Amon/pr/gn/v20200101" for e in ("historical", "ssp585")]


def test_runs_are_taken_in_numerical_order():
    rows = [row for number in (10, 2, 1, 11) for row in whole("A", f"r{number}i1p1f2")]
    assert [run.variant_label for run in select(rows).runs] == ["r1i1p1f2", "r2i1p1f2", "r10i1p1f2"]


def test_a_scenario_is_never_spliced_to_another_runs_history():
    selection = select(whole("A", "r1i1p1f1", experiments="historical") + whole("A", "r2i1p1f1", experiments="ssp585"))
    assert not selection.runs


def test_what_each_model_lacks():
    rows = whole("A", "r1i1p1f1", "pr huss ps", experiments="historical ssp585 ssp126") + whole(
        "B", "r1i1p1f1", "pr tdps"
    )
    selection = select(
        [*rows, *whole("C", "r1i1p1f1", "pr huss", experiments="ssp585 ssp126")], ("pr", "tdps"), common_to=["ssp126"]
    )
    assert [run.source_id for run in selection.runs] == ["A"]
    assert selection.left_out == {"B": "lacks pr, tdps in ssp126", "C": "lacks tdps in ssp585 and tdps in ssp126"}


@pytest.mark.parametrize(
    "names",
    [
        {},
        {"member_id": "variant_label"},
        {
            "source_id": "model",
            "experiment_id": "experiment",
            "member_id": "ensemble_member",
            "table_id": "mip_table",
            "variable_id": "variable",
        },
    ],
    ids=["Pangeo", "LEAP", "CMIP5"],
)
def test_catalog_schemas_behind_our_pangeo_descriptor(tmp_path, names):
    expected = table(*whole("A", "r1i1p1f1", version="20190101"))
    text = expected.rename(columns=names | {"path": "zstore"}).to_csv(index=False).encode()
    descriptor = json.loads((ROOT / "catalogs/pangeo-cmip6.json").read_text())

    def serve(environ, start_response):
        from werkzeug import Response

        return Response(text).make_conditional(environ, accept_ranges=True, complete_length=len(text))(
            environ, start_response
        )

    with WebServer(serve) as server:
        (tmp_path / "catalog.json").write_text(json.dumps(descriptor | {"catalog_file": f"{server.url}/table.csv"}))
        assert open_catalog(str(tmp_path / "catalog.json")).values.tolist() == expected.values.tolist()


def test_a_built_catalog_serves_intake_esm_and_the_job(job):
    gcm_file(job).rename(job.parent / "CMIP6/my download.nc")
    path = downscaler.build_catalog(job.parent / "CMIP6")
    found = intake_esm.esm_datastore(path).search(source_id="Generated-B", variable_id="pr", experiment_id="ssp585")
    (dataset,) = found.to_dataset_dict(progressbar=False, threaded=False).values()
    assert dataset.sizes["time"] == 12 * 86
    selection = downscaler.search_catalog(job, settings={"gcms.catalog": path})
    assert selection.runs[0].files["ssp585"]["pr"] == (str(job.parent / "CMIP6/my download.nc"),)
