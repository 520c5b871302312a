"""Classification scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.documents.classes import as_class
from swmd_spark.documents.targets import LabelForm, Targets, listed

Counts = Iterable[tuple[Any, Any, int]]  # a label, a prediction, and the rows that have both


class ErrorCounts(NamedTuple):
    rows: int
    errors: int
    rejected_as_errors: int


def brier_score(probabilities: F64, truth: Targets) -> float:
    """Return the mean squared distance between the rows' class probabilities and their true classes."""
    indicators = LabelForm.of_targets(truth).indicators(truth, probabilities.shape[1])
    return float(np.square(probabilities - indicators).sum(axis=1).mean())


def error_rate(probabilities: F64, truth: Targets) -> float:
    """A multilabel row is wrong if any of its labels is, under the cutoff that suits these rows."""
    return LabelForm.of_targets(truth).choose_rule(probabilities, truth).error


def is_wrong(label: Any, prediction: Any, classes: Sequence[Any]) -> bool:
    """A prediction of None is a rejected row, which is wrong. So is a list that lacks a label or has one too many."""
    return prediction is None or {*listed(as_class(label, classes))} != {*listed(prediction)}


def classification_scores(counts: Counts, classes: Sequence[Any]) -> dict[str, Any]:
    """Score (label, prediction, rows) triples. A prediction of None is a rejected row, and counts as an error."""
    confusion = _confusion(counts, classes)
    errors = sum(rows for (label, prediction), rows in confusion.items() if label != prediction)
    rejected = sum(rows for (_, prediction), rows in confusion.items() if prediction is None)
    cells = [
        {"label": label, "prediction": prediction, "rows": rows}
        for (label, prediction), rows in sorted(confusion.items(), key=str)
    ]
    return _scores(confusion, classes, ErrorCounts(confusion.total(), errors, rejected)) | {"confusion": cells}


def paired(label: Any, prediction: Any, classes: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Pair the labels of a row with the classes predicted for it. One that the other side lacks is with None."""
    given = {as_class(each, classes): each for each in listed(label)}
    predicted = listed(prediction)
    pairs = [(spelling, own if own in predicted else None) for own, spelling in given.items()]
    return pairs + [(None, own) for own in predicted if own not in given]


def multilabel_scores(counts: Counts, classes: Sequence[Any], rows: ErrorCounts) -> dict[str, Any]:
    """Score the pairs of `paired`, each with the number of rows that have it."""
    pairs = _confusion(counts, classes)
    found = sum(count for (label, prediction), count in pairs.items() if label == prediction)
    return _scores(pairs, classes, rows) | {"micro_f1": 2 * found / (found + pairs.total()) if pairs else 1.0}


def _confusion(counts: Counts, classes: Sequence[Any]) -> Counter[tuple[Any, Any]]:
    confusion: Counter[tuple[Any, Any]] = Counter()
    for given, prediction, rows in counts:
        confusion[as_class(given, classes), prediction] += rows
    return confusion


def _scores(pairs: Counter[tuple[Any, Any]], classes: Sequence[Any], rows: ErrorCounts) -> dict[str, Any]:
    """`macro_f1` is the mean over the classes that occur as a label or a prediction."""
    given: Counter[Any] = Counter()
    predicted: Counter[Any] = Counter()
    for (label, prediction), count in pairs.items():
        given[label] += count
        predicted[prediction] += count
    seen = {*given, *predicted} - {None}
    unseen = sorted(seen - set(classes), key=str)
    per_class = [
        {
            "label": label,
            "support": given[label],
            "precision": pairs[label, label] / max(1, predicted[label]),
            "recall": pairs[label, label] / max(1, given[label]),
            "f1": 2 * pairs[label, label] / (given[label] + predicted[label]),
        }
        for label in [*filter(seen.__contains__, classes), *unseen]
    ]
    return {
        "error": rows.errors / rows.rows,
        "macro_f1": sum(scores["f1"] for scores in per_class) / len(per_class) if per_class else 1.0,
        **rows._asdict(),
        "unseen_labels": [{"label": label, "rows": given[label]} for label in unseen],
        "per_class": per_class,
    }


def among(shares: F64, numbers: I64, classes: int) -> F64:
    """Return rows of shares among more classes, in which their own have the given numbers."""
    wider = np.zeros((len(shares), classes))
    wider[:, numbers] = shares
    return wider
