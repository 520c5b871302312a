"""A word cloud."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from swmd_spark.arrays import F64
from swmd_spark.report.findings import HeavyWord
from swmd_spark.report.markup import shorten
from swmd_spark.report.palette import Palette
from swmd_spark.report.pictures import group_of, text_width

WIDE = 680.0  # points, for a laptop and for a phone
NARROW = 290.0
_GRID = 3.0  # points
_LONGEST = 20  # characters


def word_cloud(words: Sequence[HeavyWord], palette: Palette, width: float) -> Figure:
    """Draw every word, from the centre outwards. Where colour is not enough, each word has its class's shape too."""
    values = np.array([word.size for word in words])
    smallest, largest = (10, 30) if width == WIDE else (9.5, 20)
    sizes = smallest + (largest - smallest) * (values - values.min()) / (np.ptp(values) or 1)
    styles = [palette[word.label] for word in words]
    texts = [
        style.glyph * palette.needs_shapes + shorten(word.word, _LONGEST)
        for word, style in zip(words, styles, strict=True)
    ]
    halves = np.array([[text_width(t, size, "bold") + 7, 1.2 * size] for t, size in zip(texts, sizes, strict=True)]) / 2
    centres = _place(halves, width)
    low = (centres - halves).min(axis=0)
    high = (centres + halves).max(axis=0)
    figure = Figure(tuple((high - low) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    for text, size, style, (x, y) in zip(texts, sizes, styles, centres, strict=True):
        axes.text(
            x, y, text, size=size, weight="bold", color=style.colour, ha="center", va="center", gid=group_of(style)
        )
    return figure


def _place(halves: F64, width: float) -> F64:
    """Give each box, of the half widths and heights given, the free place on a grid that is nearest to the centre."""
    width = max(width, 2 * halves[:, 0].max())
    tallest = 2 * (halves[:, 1] + _GRID).sum()  # room for one above the other, wherever the first ones went
    x, y = (_GRID * np.arange(-steps, steps + 1) for steps in (int(width / 2 / _GRID), int(tallest / _GRID)))
    flatness = max(0.4, width**2 / (8 * halves.prod(axis=1).sum()))
    remoteness = (x**2 + (flatness * y[:, None]) ** 2).astype(np.float32)
    centres = np.empty_like(halves)
    for at, half in enumerate(halves):
        free = np.where(np.abs(x) + half[0] <= width / 2, remoteness, np.inf)
        lows = centres[:at] - halves[:at] - half
        highs = centres[:at] + halves[:at] + half
        columns, rows = (np.searchsorted(side, [lows[:, n], highs[:, n]]).T for n, side in enumerate((x, y)))
        for (top, bottom), (left, right) in zip(rows, columns, strict=True):
            free[top:bottom, left:right] = np.inf
        row, column = divmod(free.argmin(), len(x))
        centres[at] = x[column], y[row]
    return centres
