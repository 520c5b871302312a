"""The classifier of an ensemble that compares a text with the name and the descriptions of each class.

    p(class) ∝ exp(scale × cosine(the text's embedding, the class's vector))

It is fitted to no label, so every held-out row can judge it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.dense import EmbeddingClassifier, embeddings_of
from swmd_spark.classify.members import BlendData, Candidate
from swmd_spark.documents.class_names import class_texts
from swmd_spark.documents.targets import SINGLE_LABEL, LabelForm
from swmd_spark.encoders.encoder import embed
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.search.context import Embedder

_SHARPNESS = 20.0  # the scale, times the mean cosine distance between texts, which differs from encoder to encoder
_LEAST_DISTANCE = 0.2
_ROUNDS = 3  # of self-training; more would let a small class drift into a large one
_PRIOR_ROWS = 3  # a class that draws so many unlabelled rows moves half as far as one that draws many
_CENTRING = 0.5  # the share of the rows' mean that self-training takes out of each row
_DEFAULT_WEIGHT = 0.4


class NamesClassifier(EmbeddingClassifier):
    name = "names"
    table = "name_weights"


@dataclass(frozen=True, eq=False)
class ClassVectors:
    """Where each class lies among the embeddings, by what is said of it."""

    vectors: F64  # (classes, c), at unit length; a class of which nothing is said has zeros
    scale: float

    @classmethod
    def of(cls, embedder: Embedder, texts: Sequence[Sequence[str]], sample: F64 | None) -> "ClassVectors":
        """Take each class's texts, of which there is at least one in all, and the embeddings of some documents."""
        assert embedder.encoder is not None
        embeddings = embed(embedder.encoder.encoder_files, [text for own in texts for text in own]).astype(np.float64)
        sums = np.zeros((len(texts), embeddings.shape[1]))
        np.add.at(sums, np.repeat(np.arange(len(texts)), list(map(len, texts))), embeddings)
        return cls(unit_rows(sums), _scale_for(embeddings if sample is None or len(sample) < 2 else sample))

    @property
    def are_known(self) -> Mask:
        return np.asarray(self.vectors.any(axis=1))

    def self_trained(self, unlabelled: F64, form: LabelForm) -> "ClassVectors":
        """Move each vector up to halfway to the mean of the rows that it draws. A name alone is unlike any text.

        The rows are partly centred first. Where one class has most of them, their mean is like that class, and every
        vector that moved towards it would take that class's rows. With several labels a row, centring lowers F1.

        If nothing is said of a class, its rows would draw the others astray, so then none moves.
        """
        if not self.are_known.all():
            return self
        centred = unlabelled if form.multilabel else unlabelled - _CENTRING * unlabelled.mean(axis=0)
        moved = self.vectors
        for _ in range(_ROUNDS):
            shares = SINGLE_LABEL.probabilities(self.scale * unlabelled @ moved.T)
            sizes = shares.sum(axis=0)[:, None]
            moved = unit_rows(self.vectors + unit_rows(shares.T @ centred) * sizes / (sizes + _PRIOR_ROWS))
        return ClassVectors(moved, self.scale)

    def weights(self) -> F64:
        """Return those of an `EmbeddingClassifier`. A class of which nothing is said gets the mean of the others.

        With several labels a row, a label is likelier than not if a softmax would put it well above the others.
        """
        gaps = (self.vectors - self.vectors[self.are_known].mean(axis=0)) * self.are_known[:, None]
        return np.column_stack([self.scale * gaps, np.full(len(gaps), -1 - np.log(len(gaps)))])


@dataclass(frozen=True, eq=False)
class NamesTrainer:
    described: ClassVectors | None = None  # or else the labels are read as names

    def fit(self, engine: Engine, data: BlendData) -> Candidate | None:
        """Names alone may mislead, so they are not used where no rows are held out to judge them."""
        targets = data.targets
        if data.embedder is None or (self.described is None and targets.vote is None):
            return None
        with one_blas_thread(), engine.stage("Reading the class names"):
            held_out = embeddings_of(data.held_out_rows).astype(np.float64) if targets.vote else None
            texts = list(map(class_texts, targets.classes.to_pylist()))
            if self.described is None and sum(map(bool, texts)) < 2:
                return None
            weights = (self.described or ClassVectors.of(data.embedder, texts, held_out)).weights()
            if held_out is not None and targets.form.multilabel:  # a typical text then gets each label's prior
                shares = data.class_shares.clip(0.5 / data.row_count, 1 - 0.5 / data.row_count)
                weights[:, -1] = np.log(shares / (1 - shares)) - weights[:, :-1] @ held_out.mean(axis=0)
            classifier = NamesClassifier(data.embedder, weights, targets.classes, targets.form)
            answers = np.empty((0, len(weights))) if held_out is None else classifier.probabilities(held_out)
        return Candidate(classifier, answers, _DEFAULT_WEIGHT)


def unit_rows(matrix: F64) -> F64:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)


def _scale_for(embeddings: F64) -> float:
    mean = embeddings.mean(axis=0)
    count = len(embeddings)
    mean_distance = (1 - float(mean @ mean)) * count / max(count - 1, 1)
    return _SHARPNESS / max(mean_distance, _LEAST_DISTANCE)
