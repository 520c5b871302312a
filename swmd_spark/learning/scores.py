"""Classification scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from swmd_spark.arrays import F64, I64


def brier_score(probabilities: F64, truth: I64) -> float:
    """Return the mean squared distance between the rows' class probabilities and their true classes."""
    return float(np.square(probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1).mean())


def _spelling(label: Any) -> str | float:
    """Return a form in which a label from CSV equals the number or boolean that it spells."""
    if isinstance(label, str) and label.lower() in ("true", "false"):
        return label.lower() == "true"
    try:
        return float(label)
    except (TypeError, ValueError):
        return str(label)


def as_class(label: Any, classes: Sequence[Any]) -> Any:
    """Return the class that a label of another type spells, or else the label."""
    if label is None or type(label) is type(classes[0]):
        return label
    return next((known for known in classes if _spelling(known) == _spelling(label)), label)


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


def among(shares: F64, numbers: I64, classes: int) -> F64:
    """Return rows of shares among more classes, in which their own have the given numbers."""
    wider = np.zeros((len(shares), classes))
    wider[:, numbers] = shares
    return wider
