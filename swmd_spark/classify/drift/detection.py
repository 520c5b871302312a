"""Tell whether a batch has drifted from a model's held-out rows, and what moved.

Each test here compares a share of the batch's distinct texts with that of the held-out ones: those in the worst
tail of a score, or those predicted as one class. The gap is Cohen's h, 2 asin √p − 2 asin √q, whose standard error is
√(1/n + 1/m) whatever the shares are. A share has moved if h is surely above TOLERANCE.

Words that surge have a test of their own, in `surging_words`.
"""

from collections import Counter
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.classify.drift.baseline import FEWEST_TEXTS
from swmd_spark.classify.drift.surging_words import Frequencies, TrainingFrequencies, find_surge
from swmd_spark.classify.drift.unseen_words import draw_rows, with_unseen_words
from swmd_spark.classify.leakage import hashed_columns
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import Batch, as_mask, positions
from swmd_spark.documents.targets import exploded
from swmd_spark.engine.base import Engine

# Held-out scores come from fits to fewer rows, so even new rows of the same kind differ from them a little. It also
# keeps a trifle from counting, however large the batch is.
TOLERANCE = 0.05
FALSE_ALARMS = 0.02  # at most, among batches that differ by just the tolerance; each signal has an equal part
TAILS = (0.05, 0.15, 0.4)  # of the held-out rows
NO_BASELINE = "the model has no record of enough held-out rows"
_SIGNALS = ("confidence", "novelty", "class_share", "unseen_words", "surging_words")
SIGNAL_LEVEL = FALSE_ALARMS / len(_SIGNALS)
_UNKNOWN = "no_known_words"  # a row that is rejected for this still tells of unseen words
_EXAMPLES = 5
_WORDS = 10
_LONGEST_WORD = 30


@dataclass(frozen=True)
class Change:
    """A share of the texts that has moved."""

    signal: str  # one of _SIGNALS
    share: float
    held_out_share: float
    example_ids: list[Any]
    cutoff: float | None = None  # of a score, past which a text is counted
    label: Any = None  # of a class
    words: list[str] | None = None  # the commonest unseen ones, or those that have surged

    def describe(self) -> str:
        words = self.words or []
        if self.signal == "confidence":
            finding = f"Confidence fell: {self.share:.0%} of the texts are below {self.cutoff:.3g}"
        elif self.signal == "novelty":
            finding = f"Novelty rose: {self.share:.0%} of the texts are above {self.cutoff:.3g}"
        elif self.signal == "unseen_words":
            amount = f"more than {self.cutoff:.0%} of the words are" if self.cutoff else "some word is"
            finding = f"There are more unseen words: in {self.share:.0%} of the texts {amount} new"
        elif self.signal == "surging_words":
            finding = f"The word {words[0]!r} surged: it is in {self.share:.1%} of the texts"
        else:
            verb = "grew" if self.share > self.held_out_share else "shrank"
            finding = f"The class {str(self.label)!r} {verb}: it is predicted for {self.share:.1%} of the texts"
        digits = 1 if self.signal in ("class_share", "surging_words") else 0
        sentences = [f"{finding}, where {self.held_out_share:.{digits}%} were expected."]
        if self.signal == "unseen_words":
            sentences.append(f"The commonest are {', '.join(words)}.")
        elif words[1:]:
            sentences.append(f"So did {', '.join(words[1:])}.")
        if self.example_ids:
            sentences.append(f"See the ids {', '.join(repr(str(each)) for each in self.example_ids)}.")
        return " ".join(sentences)

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None} | {"message": self.describe()}


@dataclass(frozen=True)
class Drift:
    """The verdict on one batch."""

    moved: tuple[Change, ...] = ()
    texts: int | None = None  # distinct ones, in the sample that was compared
    held_out_rows: int | None = None
    not_judged: str | None = None  # why, if it was not

    @property
    def drifted(self) -> bool | None:
        return None if self.not_judged else bool(self.moved)

    def summary(self) -> dict[str, Any]:
        return {
            "drifted": self.drifted,
            "not_judged": self.not_judged,
            "texts": self.texts,
            "held_out_rows": self.held_out_rows,
            "moved": [change.summary() for change in self.moved],
        }


def check_drift(engine: Engine, result: Classified) -> Drift:
    if result.model.drift_baseline is None:
        return Drift(not_judged=NO_BASELINE)
    with engine.stage("Checking for drift"):
        return compare(result.model, sample_answers(result))


def sample_answers(result: Classified) -> pa.Table:
    """Return the answers and the words of some of the distinct texts."""
    model = result.model
    assert model.drift_baseline is not None

    def has_words(batch: Batch) -> Mask:
        return as_mask(batch["reason"].is_null()) | (positions(batch["reason"], pa.array([_UNKNOWN])) == 0)

    rows = result.rows.select("id", "reason", "prediction", "confidence", "novelty", *hashed_columns(result.rows))
    count = result.row_counts.used + result.row_counts.reasons.get(_UNKNOWN, 0)
    return with_unseen_words(
        draw_rows(rows, count).filter(has_words), model.drift_baseline.known_words, model.feature_columns
    )


def compare(model: Model, texts: pa.Table) -> Drift:
    """Judge a table from `sample_answers`. The model must be configured as it was when it gave them."""
    baseline = model.drift_baseline
    assert baseline is not None
    held_out = baseline.answers_under(model.cascade)
    answered = texts.filter(texts["reason"].is_null())
    changes = []
    if len(answered) >= FEWEST_TEXTS:
        changes += _tail_change("confidence", answered, np.asarray(held_out["confidence"]))
        changes += _tail_change("novelty", answered, np.asarray(held_out["novelty"]))
        changes += _class_changes(answered, held_out, model.classes)
    if len(texts) >= FEWEST_TEXTS:
        changes += _tail_change("unseen_words", texts, baseline.unseen_shares)
        changes += _surge_change(texts, baseline.frequencies)
    if len(answered) < FEWEST_TEXTS and not changes:
        reason = f"that takes {FEWEST_TEXTS} distinct texts with a prediction, and the batch has {len(answered)}"
        return Drift(texts=len(texts), held_out_rows=len(held_out), not_judged=reason)
    return Drift(tuple(changes), len(texts), len(held_out))


def _angles(frequencies: Frequencies) -> F64:
    """Anscombe's (1948) form, which holds for small counts too."""
    return 2 * np.arcsin(np.sqrt((frequencies.counts + 3 / 8) / (frequencies.total + 3 / 4)))


def _excess(larger: Frequencies, smaller: Frequencies, tests: int) -> F64:
    """Return how far the lower limit of each h is above the tolerance. The level is shared among so many `tests`."""
    standard_errors = -NormalDist().inv_cdf(SIGNAL_LEVEL / tests)
    margin = standard_errors * np.sqrt(1 / larger.total + 1 / smaller.total)
    return _angles(larger) - _angles(smaller) - margin - TOLERANCE


def _tail_change(signal: str, texts: pa.Table, held_out_scores: F64) -> list[Change]:
    """Return the tail that has grown most, if any has. Scores that are better than expected are no change."""
    sign = -1 if signal == "confidence" else 1  # so that higher is worse
    scores = sign * np.asarray(texts["unseen_share" if signal == "unseen_words" else signal])
    held_out_scores = sign * held_out_scores
    cutoffs = np.quantile(held_out_scores, 1 - np.array(TAILS), method="lower")
    found = Frequencies((scores[:, None] > cutoffs).sum(axis=0), len(scores))
    expected = Frequencies((held_out_scores[:, None] > cutoffs).sum(axis=0), len(held_out_scores))
    excess = _excess(found, expected, len(TAILS))
    tail = excess.argmax()
    if excess[tail] <= 0:
        return []
    change = Change(
        signal,
        float(found.shares[tail]),
        float(expected.shares[tail]),
        _highest_ids(texts, scores, np.flatnonzero(scores > cutoffs[tail])),
        cutoff=float(sign * cutoffs[tail]),
        words=_commonest_words(texts) if signal == "unseen_words" else None,
    )
    return [change]


def _surge_change(texts: pa.Table, training: TrainingFrequencies) -> list[Change]:
    surge = find_surge(texts, training, SIGNAL_LEVEL)
    if surge is None:
        return []
    example_ids = _highest_ids(texts, surge.words_in_text.astype(float), np.flatnonzero(surge.words_in_text))
    words = [word[:_LONGEST_WORD] for word in surge.words[:_WORDS]]
    return [Change("surging_words", surge.share, surge.training_share, example_ids, words=words)]


def _class_changes(texts: pa.Table, held_out: pa.Table, classes: pa.Array) -> list[Change]:
    """Return the classes that have grown or shrunk, the clearest first.

    The better a model fits some rows, the nearer are its predicted shares to the true ones, and on training rows they
    are the same. So a class has moved only if it has left both those of the held-out predictions and of their labels.
    """
    found = _class_counts(texts["prediction"], classes)
    predicted = _class_counts(held_out["prediction"], classes)
    labelled = _class_counts(held_out["label"], classes)
    most = Frequencies(np.maximum(predicted.counts, labelled.counts), len(held_out))
    least = Frequencies(np.minimum(predicted.counts, labelled.counts), len(held_out))
    tests = 2 * len(classes)
    growth = _excess(found, most, tests)
    excess = np.maximum(growth, _excess(least, found, tests))

    rows, predictions, _ = exploded(texts["prediction"])
    numbers = positions(predictions, classes)
    novelty = np.asarray(texts["novelty"])
    changes = []
    for number in np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 0)].tolist():
        example_ids = _highest_ids(texts, novelty, rows[numbers == number]) if growth[number] > 0 else []
        share = float(found.shares[number])
        expected = float(predicted.shares[number])
        changes.append(Change("class_share", share, expected, example_ids, label=classes[number].as_py()))
    return changes


def _class_counts(labels: pa.ChunkedArray, classes: pa.Array) -> Frequencies:
    numbers = positions(exploded(labels)[1], classes)
    return Frequencies(np.bincount(numbers[numbers >= 0], minlength=len(classes)), len(labels))


def _highest_ids(texts: pa.Table, scores: F64, rows: I64) -> list[Any]:
    """Return the ids of those of some rows that have the highest scores."""
    order = np.argsort(-scores[rows].round(6), kind="stable")
    return texts["id"].take(rows[order[:_EXAMPLES]]).to_pylist()


def _commonest_words(texts: pa.Table) -> list[str]:
    """Return the unseen words that the most texts have."""
    counts = Counter(word for words in texts["unseen_words"].to_pylist() for word in dict.fromkeys(words))
    return [word[:_LONGEST_WORD] for word, _ in counts.most_common(_WORDS)]
