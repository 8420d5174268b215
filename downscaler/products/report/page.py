"""The parts of a page, and putting them together. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

PERIOD_COLOURS = ("#52606d", "#e69f00", "#b2182b", "#6a3d9a", "#0072b2", "#009e73")
BLUE = "#0072b2"
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays a name
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Picture:
    png: str  # base64
    caption: str


@dataclass(frozen=True)
class Table:
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


def picture(draw: Any, *arguments: Any) -> Picture:
    """`draw(figure, *arguments)` fills the figure and returns its caption."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9.5, 3.2), layout="constrained")
        caption = draw(figure, *arguments)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=125, pil_kwargs={"compress_level": 3})
    return Picture(base64.b64encode(content.getvalue()).decode(), caption)


def render(title: str, subtitle: str, sections: dict[str, list[Any]], generated: str | None) -> bytes:
    template = jinja2.Template((Path(__file__).parent / "page.html").read_text(), autoescape=True, trim_blocks=True)
    return template.render(title=title, subtitle=subtitle, sections=sections, generated=generated).encode()


def colour(period: int) -> str:
    return PERIOD_COLOURS[period % len(PERIOD_COLOURS)]
