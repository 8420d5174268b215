"""One entry of `predictors`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from downscaler.core.geometry import Extent
from downscaler.core.variables import PRECIPITATION, of_kind
from downscaler.job.box import Box
from downscaler.job.section import Count, Section

COARSE_PR = (PRECIPITATION, f"{PRECIPITATION} local")  # the labels of coarse precipitation at the sites
_SURFACE, _ON_LEVELS = of_kind("surface"), of_kind("level")


class Predictor(Section):
    variable: str | None = Field(
        default=None,
        description=f"`{'`, `'.join(_SURFACE)}`, or one of those with a `level`. Give this, `index` or `static`.",
    )
    index: Literal["nao", "nino34", "nino4"] | None = None
    """`nao`, `nino34` or `nino4`: computed from `psl` or `ts`, or read from the NOAA PSL file in `path`."""
    static: Literal["elevation", "slope", "angle"] | None = None
    """`elevation`, `slope` or `angle` of each site. Only the methods with a spatial kernel use it."""
    level: float | None = Field(
        default=None, ge=1, le=1000, description=f"Pressure in hPa, for `{'`, `'.join(_ON_LEVELS)}`."
    )
    box: Box | None = None
    """By default the extent of the target."""
    eofs: Count | None = None
    """Keep this many leading EOFs. By default every coarse cell counts."""
    mean: bool = False
    """Keep only the mean over the box."""
    local: bool = False
    """Interpolate the coarse field to each site."""
    lag: int = Field(default=0, ge=0, le=24, strict=True)
    """Use the value of this many months earlier."""
    path: str | None = None
    """Read it from here, and not from `reanalysis.paths`."""
    units: str | None = None
    """Overrides the units in the reanalysis file."""
    name: str | None = None
    """Its name in the reanalysis file, if that is not a usual one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(kind is not None for kind in (self.variable, self.index, self.static)) != 1:
            raise ValueError("give exactly one of `variable`, `index` and `static`.")
        known = _SURFACE + _ON_LEVELS
        if self.variable is not None and self.variable not in known:
            raise ValueError(f"'{self.variable}' is no CMIP6 name. Choose from: {', '.join(known)}.")
        if self.variable in _ON_LEVELS and self.level is None:
            raise ValueError(f"{self.variable} needs a level in hPa, such as `level: 500`.")
        if self.variable not in _ON_LEVELS and self.level is not None:
            raise ValueError("this predictor has no levels. Remove `level`.")
        if self.mean + self.local + bool(self.eofs) > 1:
            raise ValueError("give only one of `mean`, `eofs` and `local`, or list it twice.")
        if not self.variable and (self.mean or self.local or self.eofs or self.box):
            raise ValueError("`box`, `mean`, `eofs` and `local` go only with `variable`.")
        return self

    @property
    def extent(self) -> Extent | None:
        return self.box.extent if self.box else None

    @property
    def anywhere(self) -> "Predictor":
        """Without the keys that say where and how the reanalysis holds it."""
        return self.model_copy(update={"path": None, "units": None, "name": None})

    @property
    def is_local(self) -> bool:
        """Whether it has a value at each site: if asked to, or if it is the plain field over them."""
        return self.local or bool(self.variable and not (self.box or self.mean or self.eofs))

    @property
    def label(self) -> str:
        name = self.variable or self.index or self.static
        words = [f"{name}{self.level:g}" if self.level else f"{name}"]
        if self.mean:
            words.append("mean")
        if self.local:
            words.append("local")
        if self.lag:
            words.append(f"lag {self.lag}")
        if self.box:
            words.append("{:g}..{:g}N {:g}..{:g}E".format(*self.box.lat, *self.box.lon))
        return " ".join(words)
