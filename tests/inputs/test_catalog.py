import json
from pathlib import Path

import intake_esm
import pandas as pd
import pytest

import downscaler
from downscaler import job
from downscaler.inputs.catalog.opening import descriptor, open_catalog
from downscaler.inputs.catalog.runs import select_runs
from tests.helpers import ROOT, WebServer, gcm_file

COLUMNS = ["source_id", "experiment_id", "member_id", "table_id", "variable_id", "grid_label", "version"]


def table(*rows):
    frame = pd.DataFrame([row.split() for row in rows], columns=COLUMNS)
    return frame.assign(path="s3://bucket/" + frame.agg("/".join, axis=1))


def whole(model, member, variables="pr", grid="gn", version="1", experiments="historical ssp585"):
    return [f"{model} {e} {member} Amon {v} {grid} {version}" for e in experiments.split() for v in variables.split()]


def select(rows, needed=("pr",), **options):
    catalog = intake_esm.esm_datastore({"esmcat": descriptor("models"), "df": table(*rows)})
    return select_runs(catalog, job.Gcms(catalog="", scenario="ssp585", **options), needed)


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


def test_names_are_never_taken_for_patterns():
    rows = whole("A*", "r1i1p1f1") + whole("AA", "r1i1p1f1") + whole("B", "r1i1p1f1", experiments="ssp585-over")
    assert [run.source_id for run in select(rows, models=["A*"]).runs] == ["A*"]
    assert select(rows, models=["B"]).left_out == {"B": "lacks pr in ssp585"}


@pytest.mark.parametrize("kind", ["folder", "table"])
def test_intake_esm_searches_folders_and_tables(tmp_path, monkeypatch, kind):
    rows = table(*whole("A", "r1i1p1f1", "pr tas"), *whole("B", "r1i1p1f1"))
    rows["path"] = [
        f"{tmp_path}/{r.variable_id}_Amon_{r.source_id}_{r.experiment_id}_r1i1p1f1_gn.nc" for r in rows.itertuples()
    ]
    for path in rows["path"]:
        Path(path).touch()
    rows.to_csv(tmp_path / "rows.csv", index=False)
    path = str(tmp_path if kind == "folder" else tmp_path / "rows.csv")
    catalog, gcms = open_catalog(path), job.Gcms(catalog=path, scenario="ssp585")
    assert sorted(catalog.search(variable_id="tas").df["path"]) == sorted(rows["path"][rows["variable_id"] == "tas"])
    assert [run.source_id for run in select_runs(catalog, gcms, ["pr"]).runs] == ["A", "B"]
    # What Intake-ESM does not find is not selected.
    only_b = catalog.search(source_id="B")
    monkeypatch.setattr(catalog, "search", only_b.search)
    assert [run.source_id for run in select_runs(catalog, gcms, ["pr"]).runs] == ["B"]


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
    described = json.loads((ROOT / "catalogs/pangeo-cmip6.json").read_text())

    def serve(environ, start_response):
        from werkzeug import Response

        return Response(text).make_conditional(environ, accept_ranges=True, complete_length=len(text))(
            environ, start_response
        )

    with WebServer(serve) as server:
        (tmp_path / "catalog.json").write_text(json.dumps(described | {"catalog_file": f"{server.url}/table.csv"}))
        assert open_catalog(str(tmp_path / "catalog.json")).df.values.tolist() == expected.values.tolist()


def test_a_built_catalog_serves_intake_esm_and_the_job(job):
    gcm_file(job).rename(job.parent / "CMIP6/my download.nc")
    path = downscaler.build_catalog(job.parent / "CMIP6")
    found = intake_esm.esm_datastore(path).search(source_id="Generated-B", variable_id="pr", experiment_id="ssp585")
    (dataset,) = found.to_dataset_dict(progressbar=False, threaded=False).values()
    assert dataset.sizes["time"] == 12 * 86
    selection = downscaler.search_catalog(job, settings={"gcms.catalog": path})
    assert selection.runs[0].files["ssp585"]["pr"] == (str(job.parent / "CMIP6/my download.nc"),)
