"""Classification scores."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from swmd_spark.arrays import F64, I64

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)


def brier_score(probabilities: F64, truth: I64) -> float:
    """Return the mean squared distance between the rows' class probabilities and their true classes."""
    return float(np.square(probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1).mean())


def meaning(label: Any) -> str | Decimal:
    """Return what the spellings of one label have in common: `1`, `1.0` and `true`; or a text, however it is padded."""
    text = unicodedata.normalize("NFC", label.decode(errors="replace") if isinstance(label, bytes) else str(label))
    text = {"true": "1", "false": "0"}.get(text.strip().lower(), text.strip())
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def as_class(label: Any, classes: Sequence[Any]) -> Any:
    """Return the class that a label is, or else the only one that it means, or else the label."""
    if label is None or (type(label) is type(classes[0]) and label in classes):
        return label
    wanted = meaning(label)
    alike = [known for known in classes if meaning(known) == wanted]
    return alike[0] if len(alike) == 1 else next((known for known in alike if str(known) == str(label)), label)


def classification_scores(counts: Iterable[tuple[Any, Any, int]], classes: Sequence[Any]) -> dict[str, Any]:
    """Score (label, prediction, rows) triples. A prediction of None is a rejected row, and counts as an error.

    `macro_f1` is the mean over the classes that occur as a label or a prediction.
    """
    from sklearn.metrics import precision_recall_fscore_support  # slow to import, and only `evaluate` needs it

    confusion: Counter[tuple[Any, Any]] = Counter()
    for given, prediction, rows in counts:
        confusion[as_class(given, classes), prediction] += rows
    seen = {label for pair in confusion for label in pair} - {None}
    unseen = sorted(seen - set(classes), key=str)
    numbers = {label: number for number, label in enumerate([*filter(seen.__contains__, classes), *unseen])}
    truth, answers = np.array([[numbers.get(label, -1) for label in pair] for pair in confusion]).T
    scores = precision_recall_fscore_support(
        truth, answers, labels=list(numbers.values()), sample_weight=list(confusion.values()), zero_division=0
    )
    per_class = [
        {"label": label, "support": round(support), "precision": precision, "recall": recall, "f1": f1}
        for label, precision, recall, f1, support in zip(numbers, *(each.tolist() for each in scores), strict=True)
    ]
    support = {each["label"]: each["support"] for each in per_class}
    errors = sum(rows for (label, prediction), rows in confusion.items() if label != prediction)
    return {
        "error": errors / confusion.total(),
        "macro_f1": sum(scores["f1"] for scores in per_class) / len(per_class),
        "rows": confusion.total(),
        "errors": errors,
        "rejected_as_errors": sum(rows for (_, prediction), rows in confusion.items() if prediction is None),
        "unseen_labels": [{"label": label, "rows": support[label]} for label in unseen],
        "per_class": per_class,
        "confusion": [
            {"label": label, "prediction": prediction, "rows": rows}
            for (label, prediction), rows in sorted(confusion.items(), key=str)
        ],
    }


def accepted_scores(counts: Sequence[tuple[Any, Any, int]], classes: Sequence[Any], rows: int) -> dict[str, Any]:
    """Score the triples that were accepted, among so many `rows`."""
    taken = sum(count for _, _, count in counts)
    errors = sum(count for label, prediction, count in counts if as_class(label, classes) != prediction)
    return {"share": taken / rows, "error": errors / taken if taken else None, "rows": taken, "errors": errors}


def among(shares: F64, numbers: I64, classes: int) -> F64:
    """Return rows of shares among more classes, in which their own have the given numbers."""
    wider = np.zeros((len(shares), classes))
    wider[:, numbers] = shares
    return wider
