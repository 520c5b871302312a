"""Classification scores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.learning.cutoffs import best_cutoff, count_by_cutoff
from swmd_spark.learning.targets import Targets, are_flags, flags_of, listed

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
Counts = Iterable[tuple[Any, Any, int]]  # a label, a prediction, and the rows that have both


class RowCounts(NamedTuple):
    rows: int
    errors: int
    rejected_as_errors: int


def brier_score(probabilities: F64, truth: Targets) -> float:
    """Return the mean squared distance between the rows' class probabilities and their true classes."""
    return float(np.square(probabilities - flags_of(truth, probabilities.shape[1])).sum(axis=1).mean())


def error_rate(probabilities: F64, truth: Targets) -> float:
    """With several labels, a row is wrong if any is, under the cutoff that suits these rows."""
    if are_flags(truth):
        return best_cutoff(count_by_cutoff(probabilities, truth)).error
    return float(np.mean(probabilities.argmax(axis=1) != truth))


def meaning(label: Any) -> str | Decimal:
    """Return what the spellings of one label have in common: `1`, `1.0` and `true`; or a text, however it is padded."""
    text = unicodedata.normalize("NFC", label.decode(errors="replace") if isinstance(label, bytes) else str(label))
    text = {"true": "1", "false": "0"}.get(text.strip().lower(), text.strip())
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def as_class(label: Any, classes: Sequence[Any]) -> Any:
    """Return the class that a label is, or else the only one that it means, or else the label. A list gives a list."""
    if isinstance(label, list):
        return [as_class(each, classes) for each in label]
    if label is None or (type(label) is type(classes[0]) and label in classes):
        return label
    wanted = meaning(label)
    alike = [known for known in classes if meaning(known) == wanted]
    return alike[0] if len(alike) == 1 else next((known for known in alike if str(known) == str(label)), label)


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
    return _scores(confusion, classes, RowCounts(confusion.total(), errors, rejected)) | {"confusion": cells}


def paired(label: Any, prediction: Any, classes: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Pair the labels of a row with the classes predicted for it. One that the other side lacks is with None."""
    given, predicted = {as_class(each, classes): each for each in listed(label)}, listed(prediction)
    pairs = [(spelling, own if own in predicted else None) for own, spelling in given.items()]
    return pairs + [(None, own) for own in predicted if own not in given]


def several_label_scores(counts: Counts, classes: Sequence[Any], rows: RowCounts) -> dict[str, Any]:
    """Score the pairs of `paired`, each with the number of rows that have it."""
    pairs = _confusion(counts, classes)
    found = sum(count for (label, prediction), count in pairs.items() if label == prediction)
    return _scores(pairs, classes, rows) | {"micro_f1": 2 * found / (found + pairs.total()) if pairs else 1.0}


def _confusion(counts: Counts, classes: Sequence[Any]) -> Counter[tuple[Any, Any]]:
    confusion: Counter[tuple[Any, Any]] = Counter()
    for given, prediction, rows in counts:
        confusion[as_class(given, classes), prediction] += rows
    return confusion


def _scores(pairs: Counter[tuple[Any, Any]], classes: Sequence[Any], rows: RowCounts) -> dict[str, Any]:
    """`macro_f1` is the mean over the classes that occur as a label or a prediction."""
    given, predicted = Counter[Any](), Counter[Any]()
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
