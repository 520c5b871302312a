"""Classes that are described, and have no labelled row. The other classifiers rule them out, so this one decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import NEW_CLASSES, ScoreFunction, Scores
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.classify.names import ClassVectors, unit_rows
from swmd_spark.columns import Batch
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine
from swmd_spark.search.context import Embedder
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft

_SOFTENING = 0.65  # of the scale, as found by hiding one class at a time from training


@dataclass(frozen=True, eq=False)
class NewClassClassifier(EmbeddingClassifier):
    """Gives the probabilities of the new classes, and zeros for the others. It is not pooled with the rest."""

    name = NEW_CLASSES
    table = "new_class_weights"

    new: tuple[int, ...] = ()  # their places among the classes

    @classmethod
    def fit(
        cls,
        embedder: Embedder,
        described: ClassVectors,
        class_sums: F64,
        classes: pa.Array,
        form: LabelForm,
        new: Sequence[int],
    ) -> Self:
        """A new class must beat the mean of two cosines of each other one: to its description, and to its rows.

        By descriptions alone, it would take several times as many rows that belong to the others.
        """
        means = unit_rows(class_sums)
        vectors = np.where(described.are_known[:, None], described.vectors, means)
        if form.multilabel:  # whose labels do not compete
            competing = ClassVectors(vectors, described.scale)
        else:
            means = np.where(means.any(axis=1, keepdims=True), means, vectors)
            competing = ClassVectors((vectors + means) / 2, _SOFTENING * described.scale)
        return cls(embedder, competing.weights(), classes, form, tuple(new))

    def score_function(self, engine: Engine) -> ScoreFunction:
        score = super().score_function(engine)
        is_new = np.isin(np.arange(len(self.classes)), self.new)

        def score_new(batch: Batch) -> Scores:
            return Scores(score(batch).probabilities * is_new)

        return score_new

    def write(self, draft: Draft) -> dict[str, Any]:
        return {self.name: super().write(draft)[self.name] | {"new": self.new}}

    @classmethod
    def read(cls, saved: SavedFolder, classes: pa.Array, form: LabelForm) -> Self:
        return replace(super().read(saved, classes, form), new=tuple(saved.details[cls.name]["new"]))
