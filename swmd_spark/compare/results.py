"""The standings of `swmd compare` as tables, a chart and text."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from swmd_spark.compare.contest import Outcome, unanswered
from swmd_spark.compare.examples import Split
from swmd_spark.compare.gathering import Gathered
from swmd_spark.compare.standings import SplitScore, Standing
from swmd_spark.compare.statistics import CONFIDENCE
from swmd_spark.documents.metadata import output_names
from swmd_spark.documents.targets import LabelForm
from swmd_spark.options import option_name
from swmd_spark.storage.output import Draft

CHART = "errors.png"
_LEVEL = round(1 - CONFIDENCE, 6)


def write(draft: Draft, standings: list[Standing], scores: list[SplitScore], prepared: Mapping[str, float]) -> None:
    """`prepared` has the seconds that each method's vectors, encodings or trees took."""
    results = [each._asdict() | {"prepare_seconds": prepared[each.method]} for each in standings]
    for name, rows in (("results", results), ("splits", [score._asdict() for score in scores])):
        written = pa.Table.from_pylist(rows)
        if scores[0].micro_f1 is None:
            written = written.drop_columns("micro_f1")
        draft.write_table(name, written)
    (draft.place / CHART).write(chart(standings))


def predictions(gathered: Gathered, splits: Sequence[Split], outcomes: Mapping[str, Sequence[Outcome]]) -> pa.Table:
    tables = []
    labels = gathered.material.rows.labels
    form = LabelForm.of_targets(labels)
    for method in sorted(outcomes):
        for number, ((_, rows), outcome) in enumerate(zip(splits, outcomes[method], strict=True)):
            columns = {
                "method": pa.repeat(method, len(rows)),
                "split": np.full(len(rows), number),
                "source": np.where(rows < gathered.input_counts[0].used, "train", "test"),
                "id": gathered.ids.take(rows),
                "prediction": form.decode(outcome.predictions, gathered.classes, unanswered(outcome.predictions)),
                "label": form.decode(labels[rows], gathered.classes),
            }
            kept = {name: gathered.kept[own].take(rows) for name, own in output_names(gathered.kept, columns).items()}
            tables.append(pa.table(columns | kept))
    return pa.concat_tables(tables)


def table(standings: Sequence[Standing], splits: int) -> str:
    best = standings[0]
    shown = Table("Method", box=None, pad_edge=False)
    scores = {"Macro F1": "macro_f1"} | ({} if best.micro_f1 is None else {"Micro F1": "micro_f1"})
    for name in ("Error", f"{CONFIDENCE:.0%} interval", "p", *scores, "Train s", "Score s"):
        shown.add_column(name, justify="right")
    for each in standings:
        name = f"{each.method}*" if each.capped else each.method
        p_value = "best" if each is best else _format_p_value(each.p_adjusted)
        error = f"{each.error:.2%}"
        interval = f"{each.error_low:.1%} to {each.error_high:.1%}"
        seconds = f"{each.train_seconds:,.1f}", f"{each.score_seconds:,.1f}"
        own = (f"{getattr(each, score):.4f}" for score in scores.values())
        shown.add_row(name, error, interval, p_value, *own, *seconds)
    printed = io.StringIO()
    Console(file=printed, width=200, color_system=None).print(shown)
    text = printed.getvalue().splitlines()
    if any(each.capped for each in standings):
        text.append(f"* Time ended its tuning; see {option_name('tune_seconds')}.")
    return "\n".join([*text, _verdict(standings, splits)])


def _format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _verdict(standings: Sequence[Standing], splits: int) -> str:
    best, *others = standings
    verdict = f"Lowest error: {best.method}, on {best.test_rows:,} test rows"
    if splits > 1:
        verdict += f" in {splits} splits"
    if not others:
        return f"{verdict}."
    test = "the corrected resampled t test" if splits > 1 else "McNemar's exact test"
    close = ", ".join(each.method for each in others if each.p_adjusted >= _LEVEL)
    finding = f"Not significantly worse: {close}" if close else "Every other method is significantly worse"
    return f"{verdict}. {finding} (p is from {test} against it, with Holm's correction)."


def chart(standings: Sequence[Standing]) -> bytes:
    """Draw each method's error and its interval, the best at the top, as a PNG."""
    figure = Figure(figsize=(8, 1.3 + 0.27 * len(standings)), layout="constrained")
    axes = figure.subplots()
    names = [each.method for each in standings]
    kinds = (("not significantly worse than the best", "#0b5cad", "o"), ("significantly worse", "#777777", "s"))
    for worse, (label, colour, marker) in enumerate(kinds):
        if places := [at for at, each in enumerate(standings) if (each.p_adjusted < _LEVEL) == worse]:
            error, low, high = (
                100 * np.array([(each.error, each.error_low, each.error_high) for each in standings])[places].T
            )
            axes.hlines(places, low, high, color=colour, linewidth=1.5)
            axes.plot(error, places, marker, color=colour, markersize=5, label=label)
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6), xlim=(0, None))
    axes.set_xlabel(f"Test error in percent, with its {CONFIDENCE:.0%} interval")
    axes.secondary_yaxis("right").set_yticks(range(len(names)), [f"{each.error:.1%}" for each in standings])
    axes.grid(axis="x", color="#e3e3e3")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
