"""A colour and a shape for each class.

The colours are those of Okabe and Ito (2008), chosen for colour-blind readers. Their yellow is too pale
on white. More colours could not be told apart by anyone, so further classes differ in shape.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
PINK = "#cc79a7"
ORANGE = "#e69f00"
SKY = "#56b4e9"
BLACK = "#222222"
COLOURS = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, BLACK)
GREY = "#767676"
_SHAPES = (("o", "●"), ("^", "▲"), ("s", "■"), ("D", "◆"), ("v", "▼"), ("P", "✚"), ("*", "★"))
_STRIDE = 4  # shifts the shapes when the colours start again, so that green and pink are slow to share one


class Style(NamedTuple):
    number: int
    colour: str
    marker: str  # matplotlib's name for the shape
    glyph: str


class Palette:
    """The first 49 labels get styles of their own. Any other, and a missing label, is a grey cross."""

    OTHER = Style(-1, GREY, "X", "✖")

    def __init__(self, labels: Iterable[Any]) -> None:
        count = len(COLOURS)
        self._styles = {
            label: Style(at, COLOURS[at % count], *_SHAPES[(at + _STRIDE * (at // count)) % count])
            for at, label in zip(range(count * count), labels, strict=False)
        }

    @property
    def needs_shapes(self) -> bool:
        """Whether colour alone would not do. Only the first two colours are far apart for every reader."""
        return len(self._styles) > 2

    def __getitem__(self, label: Any) -> Style:
        return self._styles.get(label, self.OTHER)

    def legend(self, labels: Iterable[Any]) -> list[tuple[Any, Style]]:
        """Return the entries that a picture with these labels needs."""
        present = set(labels)
        entries = [(label, style) for label, style in self._styles.items() if label in present]
        return entries + [("other or none", self.OTHER)] * (len(entries) < len(present))
