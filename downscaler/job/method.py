"""The registry of methods, and the `method` section."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from downscaler.core.words import suggest
from downscaler.job.section import Count, Section


class Entry(NamedTuple):
    home: str  # its class below `downscaler.model.methods`, imported only when it is used
    options: tuple[str, ...] = ()


METHODS = {
    "modal": Entry("modal:Modal", ("modes",)),
    "single-location": Entry("single_location:SingleLocation", ("form", "sample")),
    "cluster": Entry("basin_gps:Cluster", ("form", "sample", "clusters", "threshold")),
    "whole-basin": Entry("basin_gps:WholeBasin", ("form", "sample")),
    "non-stationary": Entry("basin_gps:NonStationary", ("form", "sample")),
    "pls": Entry("linear:Pls", ("components",)),
    "pcr": Entry("linear:Pcr"),
    "svr": Entry("learners:Svr", ("trials",)),
    "random-forest": Entry("learners:RandomForest", ("trials",)),
    "mlp": Entry("learners:Mlp", ("trials",)),
    "qdm": Entry("qdm:Qdm"),
}


class Method(Section):
    name: str = Field(default="modal", description=f"One of `{'`, `'.join(METHODS)}`.")
    modes: Count | None = Field(default=None, le=500)
    """`modal`: the number of modes. By default cross-validation chooses it."""
    form: Literal["anomalies", "paper"] = "anomalies"
    """Tazi et al.'s four GPs: on seasonal `anomalies`, or in the `paper`'s exact form."""
    sample: Count | None = None
    """Those four: train on this many values, stratified by location. By default on all."""
    clusters: Count = Field(default=3, le=20)
    """`cluster`: the number of regimes."""
    threshold: float = Field(default=0.6, ge=0, le=1)
    """`cluster`: the membership from which a site trains its regime's GP."""
    components: Count | None = None
    """`pls`: the number of components. By default cross-validation chooses it."""
    trials: Count = Field(default=24, le=1000)
    """`svr`, `random-forest` and `mlp`: the number of settings that TPE tries."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.name not in METHODS:
            raise ValueError(f"there is no method '{self.name}'. {suggest(self.name, METHODS)}")
        for option, field in type(self).model_fields.items():
            if option not in ("name", *METHODS[self.name].options) and getattr(self, option) != field.default:
                raise ValueError(f"`{option}` is no option of {self.name}. Remove it.")
        return self
