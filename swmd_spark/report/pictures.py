"""matplotlib figures, as files and as SVG inside the page."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from swmd_spark.report.markup import abridge
from swmd_spark.report.palette import Style

_STYLE = {
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "svg.hashsalt": "swmd",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#767676",
    "legend.frameon": False,
}
_SMALLEST_SCALE = 0.72  # a picture shrinks this far to fit a narrow screen, and then scrolls


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save figures in this block, whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """Return the width in points. A character that the font lacks, such as a Chinese one, counts for a full square."""
    font = FontProperties(size=size, weight=weight)
    narrow = "".join(each for each in text if each < "\u2e80")
    return text_to_path.get_text_width_height_descent(narrow, font, False)[0] + size * (len(text) - len(narrow))


def group_of(style: Style) -> str:
    """Return the `gid` by which the page finds a class's marks."""
    return f"class{style.number}"


def add_legend(figure: Figure, entries: Sequence[tuple[Any, Style]]) -> None:
    """Put a legend under a figure that is to stand alone. The page has legends of its own."""
    labels = [abridge(label) for label, _ in entries]
    handles = [Line2D([], [], linestyle="", marker=style.marker, color=style.colour) for _, style in entries]
    columns = max(1, int(72 * figure.get_figwidth() / (40 + max(text_width(label, 9.5) for label in labels))))
    figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, handletextpad=0.1)


def saved(figure: Figure, kind: str, *, cropped: bool = True) -> bytes:
    """Return a png or svg file, `cropped` or widened to all that is drawn."""
    out = io.BytesIO()
    undated = {"Date": None} if kind == "svg" else None
    figure.savefig(out, format=kind, dpi=150, metadata=undated, bbox_inches="tight" if cropped else None)
    return out.getvalue()


def inline(svg: bytes, description: str) -> Markup:
    """Return an <svg> element. matplotlib has escaped all text, so the patterns here match only its own tags."""
    source = svg.decode()
    box = re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', source)[0]
    body = source.partition("</defs>")[2]  # what comes before is a header, and a style that would reach the whole page
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r'<g id="class(-?\d+)"', r'<g data-class="\1"', body))
    pixels = float(box[0]) * 4 / 3
    style = f"max-width:{1.15 * pixels:.0f}px;min-width:{_SMALLEST_SCALE * pixels:.0f}px"
    opening = Markup('<svg class="picture" role="img" aria-label="{}" viewBox="0 0 {} {}" style="{}">')
    return opening.format(description, *box, style) + Markup(body)
