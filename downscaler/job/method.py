"""The registry of methods, and the `method` section."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from downscaler.core.words import suggest
from downscaler.job.section import Count, Section


class Entry(NamedTuple):
    """What is known of a method without importing it."""

    location: str  # its class below `downscaler.model.methods`, imported only when it is used
    options: tuple[str, ...] = ()  # the fields of `Method` that it reads
    libraries: tuple[str, ...] = ()  # the distributions, besides NumPy and SciPy, that affect its numbers
    version: int = 1  # raised when its fit gives other numbers
    needs_coarse_pr: bool = False  # it maps coarse precipitation, and reads no other predictor


_GP_OPTIONS = ("form", "sample")
_GPFLOW = ("gpflow", "tensorflow")
_SKLEARN = ("scikit-learn",)
_TUNED = ("scikit-learn", "optuna")

METHODS = {
    "modal": Entry("modal:Modal", ("modes",), _GPFLOW),
    "single-location": Entry("single_location:SingleLocation", _GP_OPTIONS, _GPFLOW),
    "cluster": Entry("basin_gps:Cluster", (*_GP_OPTIONS, "clusters", "threshold"), _GPFLOW + _SKLEARN),
    "whole-basin": Entry("basin_gps:WholeBasin", _GP_OPTIONS, _GPFLOW),
    "non-stationary": Entry("basin_gps:NonStationary", _GP_OPTIONS, _GPFLOW),
    "pls": Entry("linear:Pls", ("components",), _SKLEARN),
    "pcr": Entry("linear:Pcr", (), _SKLEARN),
    "svr": Entry("learners:Svr", ("trials",), _TUNED),
    "random-forest": Entry("learners:RandomForest", ("trials",), _TUNED),
    "mlp": Entry("learners:Mlp", ("trials",), _TUNED),
    "qdm": Entry("qdm:Qdm", (), ("xsdba",), needs_coarse_pr=True),
    "bcsd": Entry("bcsd:Bcsd", needs_coarse_pr=True),
}


class Method(Section):
    name: str = Field(default="modal", description=f"One of `{'`, `'.join(METHODS)}`.")
    modes: Count | None = Field(default=None, le=500)
    """`modal`: use this many global modes. By default it uses local GPs where `pr` is a predictor, and
    otherwise as many modes as cross-validation chooses."""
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
            if option not in ("name", *self.entry.options) and getattr(self, option) != field.default:
                raise ValueError(f"`{option}` is no option of {self.name}. Remove it.")
        return self

    @property
    def entry(self) -> Entry:
        return METHODS[self.name]

    @property
    def chosen(self) -> dict[str, Any]:
        """The name and the options that apply to it, so that another method's default changes nothing here."""
        return {"name": self.name} | {option: getattr(self, option) for option in self.entry.options}
