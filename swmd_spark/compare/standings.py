"""Score every method's predictions, and test each against the best."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.compare import statistics
from swmd_spark.compare.contest import NO_ANSWER, Outcome, unanswered
from swmd_spark.compare.examples import Split
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.scores import ErrorCounts, classification_scores, multilabel_scores, paired


class SplitScore(NamedTuple):
    """One method on one split."""

    method: str
    split: int
    error: float
    macro_f1: float
    test_rows: int
    unanswered: int
    train_seconds: float
    score_seconds: float
    capped: bool
    settings: str  # JSON
    micro_f1: float | None = None  # with several labels a row


class Standing(NamedTuple):
    """One method over all the splits. Counts are sums, scores and times are means, and settings are the first's."""

    method: str
    error: float
    error_low: float
    error_high: float
    p_value: float
    p_adjusted: float
    macro_f1: float
    test_rows: int
    unanswered: int
    train_seconds: float
    score_seconds: float
    capped: bool
    settings: str
    micro_f1: float | None = None


def judge(
    outcomes: Mapping[str, Sequence[Outcome]], splits: Sequence[Split], labels: Targets, rejected: Targets
) -> tuple[list[Standing], list[SplitScore]]:
    """Return the standings, best first, and the scores of each split.

    `rejected` are the labels of test rows that no method was given. They count as errors.
    """
    tested = [np.append(split.test, len(labels) + np.arange(len(rejected))) for split in splits]
    labels = np.concatenate([labels, rejected])
    test_to_train = len(splits[0].test) / len(splits[0].train)
    scores: dict[str, list[SplitScore]] = {}
    mistakes: dict[str, F64] = {}
    for method, own in outcomes.items():
        scores[method] = []
        mistakes[method] = np.full((len(splits), len(labels)), np.nan)
        for number, (rows, outcome) in enumerate(zip(tested, own, strict=True)):
            predictions = np.concatenate([outcome.predictions, np.full(rejected.shape, NO_ANSWER)])
            mistakes[method][number, rows] = LabelForm.of_targets(labels).differ(predictions, labels[rows])
            scores[method].append(_score(method, number, outcome, predictions, labels[rows]))
    best, *others = sorted(outcomes, key=lambda method: statistics.error_rate(mistakes[method]))
    p_values = np.array([statistics.p_value(mistakes[method], mistakes[best], test_to_train) for method in others])
    tests = zip([best, *others], [1.0, *p_values], [1.0, *statistics.holm(p_values)], strict=True)
    standings = [
        _standing(scores[method], statistics.interval(mistakes[method], test_to_train), p_value, p_adjusted)
        for method, p_value, p_adjusted in tests
    ]
    return standings, [score for standing in standings for score in scores[standing.method]]


def _metrics(predictions: Targets, truth: Targets) -> dict[str, Any]:
    form = LabelForm.of_targets(truth)
    classes = range(truth.shape[1] if form.multilabel else max(truth.max(), predictions.max()) + 1)
    missing = unanswered(predictions)
    given = form.decode(truth, pa.array(classes)).to_pylist()
    predicted = form.decode(predictions, pa.array(classes), missing).to_pylist()
    answers = zip(given, predicted, strict=True)
    if not form.multilabel:
        return classification_scores([(*pair, rows) for pair, rows in Counter(answers).items()], classes)
    rows = ErrorCounts(len(truth), int(form.differ(predictions, truth).sum()), int(missing.sum()))
    return multilabel_scores([(*pair, 1) for answer in answers for pair in paired(*answer, classes)], classes, rows)


def _score(method: str, split: int, outcome: Outcome, predictions: Targets, truth: Targets) -> SplitScore:
    metrics = _metrics(predictions, truth)
    return SplitScore(
        method,
        split,
        metrics["error"],
        metrics["macro_f1"],
        metrics["rows"],
        metrics["rejected_as_errors"],
        outcome.train_seconds,
        outcome.score_seconds,
        outcome.capped,
        json.dumps(outcome.settings),
        metrics.get("micro_f1"),
    )


def _standing(scores: list[SplitScore], interval: tuple[float, float], p_value: float, p_adjusted: float) -> Standing:
    def each(name: str) -> Any:
        return np.array([getattr(score, name) for score in scores])

    return Standing(
        method=scores[0].method,
        error=float(each("error").mean()),
        error_low=interval[0],
        error_high=interval[1],
        p_value=float(p_value),
        p_adjusted=float(p_adjusted),
        macro_f1=float(each("macro_f1").mean()),
        test_rows=int(each("test_rows").sum()),
        unanswered=int(each("unanswered").sum()),
        train_seconds=float(each("train_seconds").mean()),
        score_seconds=float(each("score_seconds").mean()),
        capped=bool(each("capped").any()),
        settings=scores[0].settings,
        micro_f1=None if scores[0].micro_f1 is None else float(each("micro_f1").mean()),
    )
