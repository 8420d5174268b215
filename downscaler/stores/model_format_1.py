"""Model format 1, which release 0.2.0 wrote, as a tree whose components are all at version 1.

Format 1 has three parts, each a JSON file whose arrays are keys into a NumPy archive. Both ends of this
migration are fixed, so it names every field itself and uses no class of the model or the job.
"""

import io
import json
from typing import Any

import numpy as np
import xarray as xr

from downscaler.stores.folder import Folder
from downscaler.stores.trees import Nodes, labelled

Tree = dict[str, Any]  # a part's JSON, with its arrays in place

_MONTH = "calendar_month"
_TRANSFORMS = {"pr": "warp", "prw": "log", "hus": "log", "huss": "log"}


def read_format_1(folder: Folder) -> xr.DataTree:
    setting, method, scatter = (_read_part(folder, name) for name in ("setting", "method", "scatter"))
    name = setting["method"]["name"]
    regression, options = _METHODS[name]
    root = _node(
        reference=setting["reference"],
        calendar_months=setting["calendar_months"],
        method={key: setting["method"][key] for key in ("name", *options)},
        change=setting["change"],
        credits=setting["credits"],
    )
    components = {
        "": {"": root},
        "/sites": _sites(setting["sites"]),
        "/coarse_grid": {"": _node(**setting["home"])},
        "/features": _features(setting["features"]),
        "/present": _present(setting["present"], scatter["warp"]),
        "/regression": regression(method),
        "/residuals": _residuals(scatter, setting["present"]["hindcast_factor"]),
    }
    nodes: Nodes = {}
    for path, component in components.items():
        component[""].attrs["component_version"] = 1
        nodes |= {path + below or "/": node for below, node in component.items()}
    return xr.DataTree.from_dict(nodes)


def _read_part(folder: Folder, name: str) -> Tree:
    with np.load(io.BytesIO(folder[f"{name}.npz"]), allow_pickle=False) as archive:
        arrays = dict(archive)

    def with_arrays(value: Any, key: str) -> Any:
        if key in ("credits", "names", "name", "path"):  # the user's own words, which may look like an array's key
            return value
        if isinstance(value, dict):
            return {key: with_arrays(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [with_arrays(item, key) for item in value]
        return arrays[value] if isinstance(value, str) and value.startswith("array_") else value

    return with_arrays(json.loads(folder[f"{name}.json"]), name)


def _array(values: np.ndarray | None, *dims: str, units: str = "1") -> xr.Variable | None:
    return None if values is None else labelled(values, dims, units)


def _node(**parts: Any) -> xr.Dataset:
    """Variables, and the plain values as attributes. None is an absent array."""
    variables = {name: part for name, part in parts.items() if isinstance(part, xr.Variable)}
    plain = {name: part for name, part in parts.items() if name not in variables and part is not None}
    return xr.Dataset(variables, attrs={name: json.dumps(part) for name, part in plain.items()})


def _sites(old: Tree) -> Nodes:
    lat_dims, lon_dims = (["lat"], ["lon"]) if old["dims"] == ["lat", "lon"] else (old["dims"], old["dims"])
    node = _node(
        dims=old["dims"],
        frame_lat=_array(old["frame_lat"], *lat_dims, units="degrees_north"),
        frame_lon=_array(old["frame_lon"], *lon_dims, units="degrees_east"),
        index=_array(old["index"], "site"),
        elevation=_array(old["elevation"], "site", units="m"),
        names=old["names"],
    )
    return {"": node}


def _features(old: Tree) -> Nodes:
    climate = old["climate"]
    nodes = {
        "": _node(limits=_array(old["limits"], "predictor")),
        "/climate": _node(
            correlation=_array(climate["correlation"], _MONTH, "feature", "other_feature"),
            autocorrelation=_array(climate["memory"], "feature"),
        ),
        "/climate/margins": _node(**{name: _array(v, _MONTH, "feature") for name, v in climate["margins"].items()}),
    }
    for number, (encoder, group) in enumerate(zip(old["encoders"], old["groups"], strict=True)):
        predictor = {key: encoder["predictor"][key] for key in ("variable", "index", "level", "box", "lag")}
        transform = _TRANSFORMS.get(predictor["variable"], "none")
        nodes[f"/encoders/{number}"] = _node(
            predictor={"label": group["label"], **predictor, "transform": transform},
            warp=encoder["warp"],
            removes=encoder["removes"],
            cells=_array(encoder["cells"], "cell"),
            left_out=_array(encoder["left_out"], "unused_cell"),
            area=_array(encoder["area"], "cell"),
            cycle=_array(encoder["cycle"], _MONTH, "cell", units="predictor"),
            spread=_array(encoder["spread"], _MONTH, "cell", units="predictor"),
            loadings=_array(encoder["loadings"], "cell", "score", units="1/predictor"),
            patterns=_array(encoder["patterns"], "score", "cell", units="predictor"),
        )
        nodes[f"/groups/{number}"] = _node(
            label=group["label"],
            first=group["first"],
            count=group["count"],
            cycle=_array(group["cycle"], _MONTH, "score"),
            to_sites=_array(group["to_sites"], "score", "site", units="predictor"),
            site_cycle=_array(group["site_cycle"], _MONTH, "site", units="predictor"),
        )
    return nodes


def _present(old: Tree, warp: Tree) -> Nodes:
    node = _node(
        mean=_array(old["mean"], _MONTH, "site", units="mm/day"),
        variance=_array(old["variance"], _MONTH, "site", units="mm2/day2"),
        dry_share=_array(np.full_like(old["mean"], np.nan), _MONTH, "site"),
    )
    return {"": node, "/margin": _margin(old["factor"], warp)}


def _margin(factor: np.ndarray, warp: Tree) -> xr.Dataset:
    """A month was dry below the warp's zero."""
    zero = (warp["offset"] ** warp["power"] - 1) / warp["power"]
    return _node(threshold=_array(np.full_like(factor, zero), _MONTH, "site"), factor=_array(factor, _MONTH, "site"))


def _residuals(old: Tree, hindcast_factor: np.ndarray) -> Nodes:
    """`basin_gain` is not carried over, since it moved the mean."""
    noise = old["noise"]
    return {
        "": _node(warp=old["warp"], bias=_array(old["offset"], _MONTH, "site")),
        "/margin": _margin(hindcast_factor, old["warp"]),
        "/noise": _node(
            scale=_array(noise["scale"], _MONTH, "site"),
            patterns=_array(noise["patterns"], "pattern", "site"),
            autocorrelation=_array(noise["memory"], "pattern"),
            neighbours=_array(noise["neighbours"], "site", "neighbour"),
            local_weights=_array(noise["local"], "site", "neighbour"),
            mean_error=_array(noise["lasting"], _MONTH, "cycle_term"),
        ),
    }


def _climatology(old: Tree) -> xr.Dataset:
    return _node(mean=_array(old["mean"], _MONTH, "site"), scale=_array(old["scale"], _MONTH, "site"))


def _modal(old: Tree) -> Nodes:
    node = _node(
        structure=old["settings"],
        patterns=_array(old["patterns"], "mode", "site"),
        inducing=_array(old["inducing"], "point", "feature"),
        basis_cycle=_array(old["basis_cycle"], _MONTH, "basis"),
        weights=_array(old["weights"], "mode", "basis"),
        weights_root=_array(old["weights_root"], "mode", "basis", "other_basis"),
    )
    return {"": node, "/climatology": _climatology(old["seasons"])}


def _additive(old: Tree) -> Nodes:
    frame, curves = old["frame"], old["curves"]
    nodes = {
        "": _node(
            spans=_array(old["spans"], "input", "end"),
            training_months=_array(old["training_months"], "month", units="months since 0000-01"),
            variance=old["variance"],
        ),
        "/standardiser": _node(paper=frame["paper"]),
        "/standardiser/climatology": _climatology(frame["seasons"]),
        "/curves": _node(
            constant=_array(curves["constant"], "site"),
            time=_array(curves["time"], "time_point", "site"),
            of_inputs=_array(curves["of_inputs"], "input", "curve_point", "site"),
        ),
        "/read_outs": _node(**{name: _array(values, "site") for name, values in old["read_outs"].items()}),
    }
    for number, (centre, size) in enumerate(zip(frame["centres"], frame["sizes"], strict=True)):
        nodes[f"/standardiser/scales/{number}"] = _node(
            mean=_array(centre, "place", units="predictor"), spread=_array(size, "place", units="predictor")
        )
    return nodes


def _reduction(old: Tree) -> Nodes:
    node = _node(
        patterns=_array(old["patterns"], "mode", "site"),
        cycle=_array(old["cycle"], _MONTH, "feature"),
        components=_array(old["components"], "feature", "component"),
    )
    return {"/reduction": node, "/reduction/climatology": _climatology(old["seasons"])}


def _linear(old: Tree) -> Nodes:
    node = _node(coefficients=_array(old["coefficients"], "component", "mode"), diagnostics=old["found"])
    return {"": node} | _reduction(old["reduction"])


def _learner(old: Tree, estimator: xr.Dataset) -> Nodes:
    return {"": _node(hyperparameters=old["settings"]), "/estimator": estimator} | _reduction(old["reduction"])


def _svr(old: Tree) -> Nodes:
    arrays = old["arrays"]
    estimator = _node(
        gamma=float(arrays["gamma"]),
        points=_array(arrays["points"], "point", "component"),
        weights=_array(arrays["weights"], "point", "mode"),
        intercepts=_array(arrays["intercepts"], "mode"),
    )
    return _learner(old, estimator)


def _forest(old: Tree) -> Nodes:
    arrays = old["arrays"]
    estimator = _node(
        depth=int(arrays["depth"]),
        roots=_array(arrays["roots"], "tree"),
        children=_array(arrays["children"], "node", "side"),
        split_on=_array(arrays["feature"], "node"),
        threshold=_array(arrays["threshold"], "node"),
        value=_array(arrays["value"][:, :, 0], "node", "mode"),
    )
    return _learner(old, estimator)


def _mlp(old: Tree) -> Nodes:
    arrays = old["arrays"]
    nodes = _learner(old, _node(activation="tanh" if arrays["tanh"] else "relu"))
    for number in range(len(arrays) - 1):
        layer = arrays[f"layer {number}"]  # the last row holds the intercepts
        nodes[f"/estimator/layers/{number}"] = _node(
            weights=_array(layer[:-1], "input", "output"), intercepts=_array(layer[-1], "output")
        )
    return nodes


def _qdm(old: Tree) -> Nodes:
    node = _node(
        warp=old["warp"],
        quantiles=_array(old["quantiles"], _MONTH, "quantile", "site", units="mm/day"),
        factors=_array(old["factors"], _MONTH, "quantile", "site"),
    )
    return {"": node}


# Each method's reader, and the options that applied to it.
_METHODS = {
    "modal": (_modal, ["modes"]),
    "single-location": (_additive, ["form", "sample"]),
    "cluster": (_additive, ["form", "sample", "clusters", "threshold"]),
    "whole-basin": (_additive, ["form", "sample"]),
    "non-stationary": (_additive, ["form", "sample"]),
    "pls": (_linear, ["components"]),
    "pcr": (_linear, []),
    "svr": (_svr, ["trials"]),
    "random-forest": (_forest, ["trials"]),
    "mlp": (_mlp, ["trials"]),
    "qdm": (_qdm, []),
}
