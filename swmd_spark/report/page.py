"""Put findings together as one page that needs nothing else, and as image files."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from swmd_spark.classify.evaluation import error_interval
from swmd_spark.report import charts, cloud, diagrams, maps
from swmd_spark.report.findings import Atlas, Findings, HeavyWord
from swmd_spark.report.markup import abridge, asset, render, shorten
from swmd_spark.report.palette import Palette
from swmd_spark.report.pictures import add_legend, house_style, inline, saved

PAGE = "report.html"


class _Gallery:
    """Draws the pictures that the templates ask for, and keeps each as image files too."""

    def __init__(self, palette: Palette) -> None:
        self._palette = palette
        self.files: dict[str, bytes] = {}

    def _keep(self, name: str, figure: Figure) -> None:
        self.files |= {f"figures/{name}.{kind}": saved(figure, kind) for kind in ("png", "svg")}

    def show(self, name: str, figure: Figure, description: str) -> Markup:
        self._keep(name, figure)
        return inline(self.files[f"figures/{name}.svg"], description)

    def clouds(self, name: str, words: Sequence[HeavyWord]) -> list[Markup]:
        """Return a cloud for wide screens, and one for narrow ones."""
        figures = [cloud.word_cloud(words, self._palette, width) for width in (cloud.WIDE, cloud.NARROW)]
        drawn = [inline(saved(each, "svg", cropped=False), "A cloud of the words in the table") for each in figures]
        add_legend(figures[0], self._palette.legend(word.label for word in words))
        self._keep(name, figures[0])
        return drawn

    def maps(self, atlas: Atlas) -> list[Markup]:
        self._keep("maps", maps.side_by_side(atlas, self._palette))
        figures = {layout.title: maps.one_map(layout, atlas.labels, self._palette) for layout in atlas.layouts}
        return [inline(saved(figure, "svg", cropped=False), title) for title, figure in figures.items()]


def _hover_data(atlas: Atlas) -> dict[str, Any]:
    rows = zip(atlas.ids, atlas.labels, atlas.texts, strict=True)
    return {
        "documents": [
            [abridge(name, 80), "no label" if label is None else abridge(label, 80), shorten(text, 320)]
            for name, label, text in rows
        ],
        "maps": [layout.points.round(4).tolist() for layout in atlas.layouts],
    }


def report_files(findings: Findings) -> dict[str, bytes]:
    """Return the page and `figures/`, by relative path."""
    palette = Palette(findings.classes)
    gallery = _Gallery(palette)
    script = asset("report.js")
    with house_style():
        page = render(
            "report.html",
            found=findings,
            palette=palette,
            gallery=gallery,
            charts=charts,
            diagrams=diagrams,
            agreement=maps.agreement,
            hover_data=_hover_data,
            error_interval=error_interval,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    return {PAGE: page.encode(errors="replace")} | gallery.files
