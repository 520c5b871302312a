"""The confusion matrix, the worth of the confidence, and the records of training."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from swmd_spark.classify.breakdown import OTHERS
from swmd_spark.report.findings import AcceptanceFindings
from swmd_spark.report.markup import abridge, group_name
from swmd_spark.report.palette import BLUE, GREY, SKY, VERMILION

MOST_CONFUSED = 30  # classes in the matrix
_CHART = (4.1, 2.7)  # inches; at this width the type is still legible on a phone
_MARGINS = {"left": 0.18, "right": 0.98, "bottom": 0.15, "top": 0.98}
_MOST_TICKS = 7
_GRID = "#e6e6e6"
_STRENGTHS = {"l1": "L1 strength", "l2": "L2 strength", "group_strength": "Group strength"}


def confusion_matrix(metrics: Mapping[str, Any]) -> Figure:
    """Draw counts, shaded by their share of the row. Past MOST_CONFUSED classes, the smallest are put together."""
    per_class = metrics["per_class"]
    largest = {each["label"] for each in sorted(per_class, key=lambda each: -each["support"])[:MOST_CONFUSED]}
    places = {label: at for at, label in enumerate(each["label"] for each in per_class if each["label"] in largest)}
    rows = [abridge(label) for label in places] + ["(others)"] * (len(per_class) > len(places))
    columns = rows + ["(rejected)"] * bool(metrics["rejected_as_errors"])
    counts = np.zeros((len(rows), len(columns)), np.int64)
    for cell in metrics["confusion"]:
        column = -1 if cell["prediction"] is None else places.get(cell["prediction"], len(places))
        counts[places.get(cell["label"], len(places)), column] += cell["rows"]
    shades = np.sqrt(counts / np.maximum(1, counts.sum(axis=1, keepdims=True)))  # the root makes rare mistakes show

    side = max(min(0.8, 2.6 / len(columns)), 0.09 * len(str(counts.max())) + 0.04, 0.27)
    figure = Figure((side * len(columns), side * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1), xlabel="Predicted", ylabel="Label")
    axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shades[row, column] > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, str(counts[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _chart(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure(_CHART)
    axes = figure.subplots(subplot_kw={"xlabel": xlabel, "ylabel": ylabel}, gridspec_kw=_MARGINS)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(axis="y", color=_GRID)
    return figure, axes


def _chart_of_shares(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = _chart(xlabel, ylabel)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure, axes


def acceptance_curve(findings: AcceptanceFindings) -> Figure:
    """Draw the error among the rows that are accepted, as more are."""
    figure, axes = _chart_of_shares("Share accepted", "Error among them")
    for cuts, style, colour, name in (
        (findings.held_out, "--", GREY, "held out"),
        (findings.measured, "-", BLUE, "these rows"),
    ):
        if cuts:
            axes.plot([cut.share for cut in cuts], [cut.error for cut in cuts], style, color=colour, label=name)
            axes.plot(cuts[-1].share, cuts[-1].error, ".", color=colour)
    axes.set(xlim=(0, 1.03), ylim=(0, max(0.01, axes.get_ylim()[1])))
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=2)
    return figure


def calibration_curve(findings: AcceptanceFindings) -> Figure:
    figure, axes = _chart_of_shares("Confidence", "Share that is right")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(
        [band.confidence for band in findings.bands],
        [band.accuracy for band in findings.bands],
        "o-",
        color=BLUE,
        markersize=4,
    )
    axes.set(xlim=(0, 1.03), ylim=(0, 1.03))
    return figure


def error_by_group(metrics: Mapping[str, Any]) -> Figure | None:
    """Draw the error of each group of a series, with its interval. Rows that have no value are not in the series."""
    groups = [group for group in metrics["by"] if group["value"] not in (None, OTHERS)]
    if not metrics["breakdown"]["ordered"] or len(groups) < 2:
        return None
    figure, axes = _chart_of_shares("", "Error")
    places = np.arange(len(groups))
    lows, highs = np.transpose([group["error_interval"] for group in groups])
    axes.axhline(metrics["error"], color=GREY, linestyle=":", label="all rows")
    axes.vlines(places, lows, highs, color=SKY, linewidth=min(3, 120 / len(groups)), label="95% interval")
    axes.plot(places, [group["error"] for group in groups], ".-", color=BLUE, linewidth=1)
    ticks = places[:: math.ceil(len(groups) / _MOST_TICKS)]
    names = [abridge(group_name(groups[place]), 18) for place in ticks]
    axes.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=2)
    return figure


def training_curve(training: Mapping[str, Any]) -> Figure | None:
    """Draw the losses of the S-WMD steps, if any were taken."""
    if not training.get("batch_loss"):
        return None
    figure, axes = _chart("S-WMD step", "Loss")
    losses = pd.Series(training["batch_loss"], range(1, len(training["batch_loss"]) + 1), float)
    axes.plot(losses, color=SKY, linewidth=0.7, alpha=0.6)
    axes.plot(losses.rolling(15, min_periods=1, center=True).mean(), color=BLUE, label="batches")
    if checks := training["held_out_loss"]:
        steps, values = ([check[name] for check in checks] for name in ("step", "loss"))
        axes.plot(steps, values, "s-", color=VERMILION, markersize=4, label="held out")
    axes.axvline(training["kept_step"], color=GREY, linestyle=":", label="step kept")
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, columnspacing=1, handlelength=1.5)
    return figure


def admm_curve(history: Sequence[Mapping[str, float]]) -> Figure | None:
    """Draw the objective of the last fit, at the start of each iteration."""
    if not history:
        return None
    figure, axes = _chart("ADMM iteration", "Objective")
    axes.plot(range(1, len(history) + 1), [each["objective"] for each in history], ".-", color=BLUE)
    return figure


def regularisation_path(training: Mapping[str, Any]) -> dict[str, Figure]:
    """Draw the held-out error and the words kept along each strength that tuning moved.

    Tuning walks one strength at a time. Each value shows the point of least loss among those that had it.
    """
    path = pd.DataFrame(training.get("tuning", {}).get("path", []))
    moved = [name for name in _STRENGTHS if name in path and path[name].nunique() > 1]
    return {name: _along(path, name) for name in moved}


def _along(path: pd.DataFrame, name: str) -> Figure:
    figure = Figure((3.6, 3.3))
    points = path.loc[path.groupby(name)["loss"].idxmin()]
    panels = figure.subplots(2, sharex=True, gridspec_kw=_MARGINS)
    values = points[name].to_numpy()
    places = np.where(values > 0, values, values[values > 0].min() / 10)  # 0 stands a decade to the left
    for axes, column, title in zip(panels, ("error", "words_kept"), ("Held-out error", "Words kept"), strict=True):
        axes.plot(places, points[column], "o-", color=BLUE, markersize=4)
        axes.axvline(places[points["loss"].argmin()], color=GREY, linestyle=":")
        low = path[column].min()  # of the whole path, so that the figures compare
        high = path[column].max()
        margin = max(0.005, 0.1 * (high - low))
        axes.set(xscale="log", ylabel=title, ylim=(low - margin, high + margin))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        axes.grid(axis="y", color=_GRID)
    middle = np.abs(np.log(places / np.sqrt(places[0] * places[-1]))).argmin()
    ticks = sorted({0, middle, len(places) - 1})
    panels[1].set_xticks(places[ticks], [f"{value:.2g}" for value in values[ticks]])
    panels[1].xaxis.set_minor_locator(NullLocator())
    panels[1].set_xlabel(_STRENGTHS[name])
    return figure
