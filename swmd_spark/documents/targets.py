"""The form of labels: one a row, or any number a row.

A column of labels holds single values, or lists. Encoded as *targets*, they are class numbers of shape (rows,), or an
indicator matrix of shape (rows, classes). A `LabelForm` does all that differs between the two.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import as_array, as_lists, lengths_of, positions
from swmd_spark.documents.decision_rules import DecisionRule, ScoredRule, best_cutoff, count_by_cutoff

Targets: TypeAlias = np.ndarray
Labels: TypeAlias = pa.Array | pa.ChunkedArray


class LabelForm(ABC):
    """`SINGLE_LABEL` or `MULTILABEL`. Margins and probabilities have shape (rows, classes)."""

    multilabel: ClassVar[bool]
    default_rule: ClassVar[DecisionRule]  # for a model that has no held-out rows to choose one on

    @staticmethod
    def of(multilabel: bool) -> "LabelForm":
        return MULTILABEL if multilabel else SINGLE_LABEL

    @staticmethod
    def of_column(column_type: pa.DataType) -> "LabelForm":
        return LabelForm.of(pa.types.is_list(column_type))

    @staticmethod
    def of_targets(targets: Targets) -> "LabelForm":
        return LabelForm.of(targets.ndim == 2)

    @abstractmethod
    def column_type(self, class_type: pa.DataType) -> pa.DataType:
        """Return the type of a column of labels or predictions."""

    @abstractmethod
    def encode(self, labels: Labels, classes: pa.Array) -> Targets:
        """Return the targets of a column. A label that is not among the classes is −1, or sets no indicator."""

    @abstractmethod
    def decode(self, targets: Targets, classes: pa.Array, missing: Mask | None = None) -> pa.Array:
        """Return the column that some targets stand for, with NULL in the `missing` rows."""

    @abstractmethod
    def indicators(self, targets: Targets, class_count: int) -> Mask:
        """Return whether each row has each class."""

    @abstractmethod
    def memberships(self, targets: Targets, class_count: int) -> F64:
        """Divide each row evenly among its classes. Multilabel rows that have none fill one more column."""

    @abstractmethod
    def strata(self, targets: Targets) -> I64:
        """Return the groups that a stratified split spreads evenly. Multilabel rows are all one group."""

    @abstractmethod
    def similarity(self, left: Targets, right: Targets) -> np.ndarray:
        """Return the Jaccard index of the labels of each left row and each right one. Two empty sets have 1."""

    @abstractmethod
    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        """Apply the log of the softmax, or of each class's own sigmoid."""

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(margins))

    @abstractmethod
    def likelihood(self, targets: Targets, probabilities: F64) -> F64:
        """Return the probability of each row's label, or of exactly its set of labels, taken as independent."""

    @abstractmethod
    def differ(self, one: Targets, other: Targets) -> Mask:
        """Return the rows in which any label differs."""

    @abstractmethod
    def count_outcomes(self, probabilities: F64, truth: Targets) -> F64:
        """Count what each candidate rule gets right and wrong, for `best_rule`. The counts of shards add up."""

    @abstractmethod
    def best_rule(self, counts: F64) -> ScoredRule:
        """Return the rule with the best micro-F1."""

    def choose_rule(self, probabilities: F64, truth: Targets) -> ScoredRule:
        return self.best_rule(self.count_outcomes(probabilities, truth))


@dataclass(frozen=True)
class SingleLabel(LabelForm):
    multilabel = False
    default_rule = DecisionRule()

    def column_type(self, class_type: pa.DataType) -> pa.DataType:
        return class_type

    def encode(self, labels: Labels, classes: pa.Array) -> Targets:
        return positions(labels, classes)

    def decode(self, targets: Targets, classes: pa.Array, missing: Mask | None = None) -> pa.Array:
        return classes.take(pa.array(targets, mask=missing))

    def indicators(self, targets: Targets, class_count: int) -> Mask:
        return targets[:, None] == np.arange(class_count)

    def memberships(self, targets: Targets, class_count: int) -> F64:
        return self.indicators(targets, class_count).astype(np.float64)

    def strata(self, targets: Targets) -> I64:
        return targets

    def similarity(self, left: Targets, right: Targets) -> np.ndarray:
        return left[:, None] == right

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        shifted = margins - margins.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

    def likelihood(self, targets: Targets, probabilities: F64) -> F64:
        return probabilities[np.arange(len(targets)), targets]

    def differ(self, one: Targets, other: Targets) -> Mask:
        return one != other

    def count_outcomes(self, probabilities: F64, truth: Targets) -> F64:
        wrong = self.default_rule.decide(probabilities) != truth
        return np.array([wrong.sum(), len(truth)], np.float64)

    def best_rule(self, counts: F64) -> ScoredRule:
        wrong_rows, rows = counts
        error = float(wrong_rows / max(rows, 1))
        return ScoredRule(self.default_rule, error, micro_f1=1 - error)


@dataclass(frozen=True)
class Multilabel(LabelForm):
    multilabel = True
    default_rule = DecisionRule(cutoff=0.5)

    def column_type(self, class_type: pa.DataType) -> pa.DataType:
        return pa.list_(class_type)

    def encode(self, labels: Labels, classes: pa.Array) -> Targets:
        rows, values, _ = exploded(labels)
        numbers = positions(values, classes)
        known = numbers >= 0
        indicators = np.zeros((len(labels), len(classes)), bool)
        indicators[rows[known], numbers[known]] = True
        return indicators

    def decode(self, targets: Targets, classes: pa.Array, missing: Mask | None = None) -> pa.Array:
        rows, numbers = np.nonzero(targets)
        lists = as_lists(classes.take(numbers), np.bincount(rows, minlength=len(targets)))
        return lists.take(pa.array(np.arange(len(targets)), mask=missing))

    def indicators(self, targets: Targets, class_count: int) -> Mask:
        return targets

    def memberships(self, targets: Targets, class_count: int) -> F64:
        indicators = np.column_stack([targets, ~targets.any(axis=1)])
        return indicators / indicators.sum(axis=1, keepdims=True)

    def strata(self, targets: Targets) -> I64:
        return np.zeros(len(targets), np.int64)

    def similarity(self, left: Targets, right: Targets) -> np.ndarray:
        left = left.astype(np.float32)
        right = right.astype(np.float32)
        intersection = left @ right.T
        union = left.sum(axis=1)[:, None] + right.sum(axis=1) - intersection
        return np.divide(intersection, union, out=np.ones_like(intersection), where=union > 0)

    def log_probabilities(self, margins: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -margins)

    def likelihood(self, targets: Targets, probabilities: F64) -> F64:
        return np.where(targets, probabilities, 1 - probabilities).prod(axis=1)

    def differ(self, one: Targets, other: Targets) -> Mask:
        return (one != other).any(axis=1)

    def count_outcomes(self, probabilities: F64, truth: Targets) -> F64:
        return count_by_cutoff(probabilities, truth)

    def best_rule(self, counts: F64) -> ScoredRule:
        return best_cutoff(counts)


SINGLE_LABEL: LabelForm = SingleLabel()
MULTILABEL: LabelForm = Multilabel()


def class_type(column_type: pa.DataType) -> pa.DataType:
    """Return the type of the classes in a column of either form."""
    return column_type.value_type if pa.types.is_list(column_type) else column_type


def listed(label: Any) -> list[Any]:
    """Return the labels of one row."""
    if label is None:
        return []
    return label if isinstance(label, list) else [label]


def exploded(labels: Labels) -> tuple[I64, pa.Array, Mask]:
    """Return each label's row, the label, and whether it is the row's first. A row that has none gives one NULL."""
    labels = as_array(labels, labels.type)
    if not pa.types.is_list(labels.type):
        return np.arange(len(labels)), labels, np.ones(len(labels), bool)
    lengths = lengths_of(labels)
    rows = np.repeat(np.arange(len(labels)), lengths.clip(1))
    present = lengths[rows] > 0
    values = labels.flatten().take(pa.array(np.cumsum(present) - 1, mask=~present))
    return rows, values, np.diff(rows, prepend=-1) > 0


def distinct(labels: Labels) -> tuple[pa.Array, I64]:
    """Return the distinct values of a column, taking each list as a whole, and each row's place among them."""
    numbers: dict[Any, int] = {}
    places = np.array([numbers.setdefault(tuple(listed(each)), len(numbers)) for each in labels.to_pylist()], np.int64)
    first_rows = np.unique(places, return_index=True)[1]
    return as_array(labels, labels.type).take(first_rows), places
