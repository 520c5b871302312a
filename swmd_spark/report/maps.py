"""t-SNE maps of documents (van der Maaten and Hinton, 2008)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from swmd_spark.arrays import F64
from swmd_spark.report.findings import Atlas, Layout
from swmd_spark.report.markup import abridge
from swmd_spark.report.palette import Palette, Style
from swmd_spark.report.pictures import add_legend, group_of, text_width
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest

FEWEST_MAPPED = 8
_PERPLEXITY = 12
_SIDE = 4.6  # inches
_NAME_SIZE = 9.0  # points
_CROWD = 8  # a class is named where most of this many nearest points are its own


def lay_out(documents: Documents, seed: int, title: str, metric: Metric) -> Layout:
    """Map documents by their exact distances. t-SNE needs only each one's 3 × perplexity nearest."""
    count = len(documents)
    perplexity = min(_PERPLEXITY, (len(documents) - 2) // 3)
    found = nearest(metric, documents, documents, SearchSettings(k=3 * perplexity + 2))
    lengths = np.sqrt(found.distance) if metric.squared else found.distance  # t-SNE squares them
    lengths = lengths / (lengths.max() or 1) + 1e-6  # a 0 would be no edge
    neighbors = found.neighbor.reshape(count, -1)
    graph = csr_array((lengths, found.neighbor, np.arange(count + 1) * neighbors.shape[1]), shape=(count, count))
    embedding = TSNE(perplexity=perplexity, metric="precomputed", init="random", random_state=seed)
    with threadpool_limits(1, "openmp"):
        points = embedding.fit_transform(graph)
    points = 0.04 + 0.92 * (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    others = np.where(neighbors[:, 0] == np.arange(count), neighbors[:, 1], neighbors[:, 0])
    return Layout(title, points.astype(np.float64), others.tolist())


def agreement(layout: Layout, labels: Sequence[Any]) -> float:
    """Return the share of the labelled documents whose nearest other one has the same label."""
    pairs = zip(labels, layout.nearest, strict=True)
    return float(np.mean([label == labels[other] for label, other in pairs if label is not None] or [0]))


def one_map(layout: Layout, labels: Sequence[Any], palette: Palette) -> Figure:
    """Draw a map that fills its figure, so that the page can find a point under the pointer."""
    figure = Figure((_SIDE, _SIDE))
    _draw(figure.add_axes((0, 0, 1, 1)), layout.points, labels, palette)
    return figure


def side_by_side(atlas: Atlas, palette: Palette) -> Figure:
    figure = Figure((1.03 * _SIDE * len(atlas.layouts), _SIDE))
    row = figure.subplots(1, len(atlas.layouts), squeeze=False)[0]
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.04)
    for axes, layout in zip(row, atlas.layouts, strict=True):
        _draw(axes, layout.points, atlas.labels, palette)
        axes.set_title(f"{layout.title}: {agreement(layout, atlas.labels):.0%} have their nearest neighbour's label")
    add_legend(figure, palette.legend(atlas.labels))
    return figure


def _draw(axes: Axes, points: F64, labels: Sequence[Any], palette: Palette) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#d5d9de")
    numbers = np.array([palette[label].number for label in labels])
    area = np.clip(9000 / len(points), 18, 44)
    crowds = (numbers[KDTree(points).query(points, _CROWD)[1]] == numbers[:, None]).mean(axis=1)
    named: list[Bbox] = []
    for label, style in palette.legend(labels):
        own = np.flatnonzero(numbers == style.number)
        x, y = points[own].T
        marks = axes.scatter(x, y, area * (1.7 if style.marker == "*" else 1), marker=style.marker)
        marks.set(color=style.colour, alpha=0.85, linewidth=0, gid=group_of(style))
        central = own[np.argsort(np.abs(points[own] - np.median(points[own], axis=0)).sum(axis=1))]
        spots = central[(crowds[central] > 0.6) & (crowds[central] >= crowds[own].max() - 0.2)]
        _name(axes, abridge(label), style, points[spots], named)


def _name(axes: Axes, name: str, style: Style, spots: F64, named: list[Bbox]) -> None:
    """Write a class's name above the first of the spots where it covers no other name."""
    half = np.array([text_width(name, _NAME_SIZE) + 8, 1.7 * _NAME_SIZE]) / (2 * 72 * _SIDE)
    for spot in spots:
        centre = np.clip(spot + np.array([0, 0.045]), half, 1 - half)
        box = Bbox([centre - half, centre + half])
        if not box.count_overlaps(named):
            named.append(box)
            backing = {"boxstyle": "round,pad=0.18", "facecolor": "#ffffffbb", "edgecolor": style.colour}
            x, y = centre
            axes.text(x, y, name, size=_NAME_SIZE, ha="center", va="center", bbox=backing, gid=group_of(style))
            return
