"""A trained classifier: a weight for each word and class."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64
from swmd_spark.documents.targets import LabelForm
from swmd_spark.training.logistic_loss import class_probabilities
from swmd_spark.training.sparse.features import weigh
from swmd_spark.training.vocabulary import count_matrix, in_vocabulary


@dataclass(frozen=True)
class SparseModel:
    """p(class | document) = softmax(x · weights + intercepts), where x is the document's features.

    `weights` has shape (words, outputs). Two classes have one output, the log odds of the second class. Words whose
    weights are zero stay in `words`: they still count towards the length that log-tfidf features are scaled by.
    """

    classes: list[Hashable]
    words: list[str]
    features: str
    idf: F64
    weights: F64
    intercepts: F64
    multilabel: bool = False  # each class then has the sigmoid of its own output

    @property
    def form(self) -> LabelForm:
        return LabelForm.of(self.multilabel)

    @property
    def words_kept(self) -> int:
        return int(self.weights.any(axis=1).sum())

    def count(self, bags: Iterable[tuple[Sequence[str], Sequence[int]]]) -> csr_array:
        """Return the counts of the known words, of shape (documents, words), for bags of distinct words and counts."""
        bags = list(bags)
        words, counts = count_matrix([words for words, _ in bags], [counts for _, counts in bags])
        return in_vocabulary(counts, self.columns(words.to_pylist()), len(self.words))

    def margins(self, counts: csr_array) -> F64:
        """Return x · weights + intercepts, of shape (documents, outputs), for the result of `count`."""
        return weigh(counts, self.features, self.idf) @ self.weights + self.intercepts

    def probabilities(self, counts: csr_array) -> F64:
        """Return the probabilities, of shape (documents, classes), for the result of `count`."""
        return class_probabilities(self.margins(counts), self.form)

    def columns(self, words: Iterable[str]) -> I64:
        """Return each word's number, or −1 for one that is not in the vocabulary."""
        return np.fromiter((self._numbers.get(word, -1) for word in words), np.int64)

    def answers(self, bags: Iterable[tuple[Sequence[str], Sequence[int]]]) -> F64:
        """Return the probabilities for bags. One with no known word has only zeros."""
        counts = self.count(bags)
        return self.probabilities(counts) * (np.diff(counts.indptr) > 0)[:, None]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}
