"""Supervised Word Mover's Distance as a scikit-learn classifier."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.blend_trainer import trainer_for
from swmd_spark.classify.fitting import BlendTrainer
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.trainer import Trainer
from swmd_spark.columns import Batch, in_order
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import Texts, on_disk
from swmd_spark.local.base import Location, TextClassifier, parameters
from swmd_spark.local.descriptions import as_class_table, as_partial_labels
from swmd_spark.options import options_of
from swmd_spark.report.explanations import PairExplanation, explain_pairs
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import as_neighbors
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.distance import SearchSettings, SolverSettings, TextSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.text.contents import Content
from swmd_spark.transport.documents import Documents

_Parameters: Any = parameters([*options_of(TrainingSettings), *options_of(TextSettings)], n_jobs=-1)


class SupervisedWMD(_Parameters, TextClassifier):
    """Learns a Word Mover's Distance from labelled texts, and classifies by the vote of the nearest ones.

    The parameters are the options of `swmd train`, with underscores. `stop_words` may also be a list of words,
    `n_jobs` is the number of threads, and `verbose` shows progress. A text may be given as a list of tokens.
    X may be a DataFrame, if `text_column` names one or more of its columns, and must be one for
    `feature_columns`. Distances are of the text alone.

        model = SupervisedWMD(vectors="glove.txt").fit(texts, labels)
        model.predict(["the printer is on fire"])
        model.distance("the printer is on fire", "my copier is burning")
    """

    _has_distance = True

    def fit(self, X: Texts, y: Any = None) -> Self:
        """With `classes`, a table's path or a mapping of labels to descriptions, any label or y itself may be None."""
        return self._fit(X, y)

    @classmethod
    def load(cls, path: Location, *, moved_vectors: Location | None = None) -> Self:
        """Open a model folder. `moved_vectors` says where its word vectors are now, if they have moved."""
        return cls._load(path, os.fspath(moved_vectors) if moved_vectors else None)

    @property
    def word_weights_(self) -> dict[str, float]:
        """The learned weight of each training word."""
        distance = self._vote.distance
        if distance.parameters is None:
            return dict.fromkeys(distance.words, 1.0)
        return dict(zip(distance.words, distance.parameters.weights.tolist(), strict=False))

    def kneighbors(self, X: Texts, k: int = 10) -> tuple[F64, np.ndarray]:
        """Return the distances to each text's k nearest training documents, and those documents' ids.

        An id is a place in the X of `fit`, or else what the saved model had. Both arrays have a row for each text.
        """
        with self._engine() as engine:
            wanted = SearchSettings(k=k)
            corpus = self._vote.corpus
            distance, (queries,) = self._prepare(engine, X=X)
            found = as_neighbors(distance.neighbors(engine, queries, corpus, wanted), labelled=False).collect()
        found = in_order(found, ["query_id", "rank"])
        shape = (queries.count, min(k, corpus.count))
        return np.array(found["distance"]).reshape(shape), np.array(found["neighbor_id"]).reshape(shape)

    def distances(self, X: Texts, Y: Texts | None = None) -> F64:
        """Return the exact distance from each text of X to each of Y, or to each of X."""
        with self._engine() as engine:
            sides = {"X": X} if Y is None else {"X": X, "Y": Y}
            distance, (left, *right) = self._prepare(engine, **sides)
            matrix = np.zeros((left.count, right[0].count if right else left.count))

            def fill(batch: Batch) -> list[Batch]:
                matrix[batch["left_id"], batch["right_id"]] = batch["distance"]
                return []

            distance.distances(engine, left, SolverSettings(), *right).map(fill, {}).collect()
        return matrix + matrix.T if Y is None else matrix

    def distance(self, left: Content, right: Content) -> float:
        """Return the exact distance between two texts."""
        return float(self.distances([left], [right])[0, 0])

    def explain_pair(self, left: Content, right: Content) -> PairExplanation:
        """Return the word flows that make up the distance between two texts. A notebook draws them."""
        with self._engine() as engine:
            distance, sides = self._prepare(engine, X=[left], Y=[right])
            return explain_pairs(distance, *(Documents.from_table(side.table) for side in sides))[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An unpickled model may be on another machine, so its vectors are opened as a loaded one's are."""
        super().__setstate__(state)
        if "_recorded" in state:
            with self._engine() as engine:
                model = self._model.reopened(engine)
            self._recorded = replace(self._recorded, model=model)

    @property
    def _vote(self) -> KNNClassifier:
        assert self._model.vote is not None
        return self._model.vote

    def _trainer(self, engine: Engine, has_trees: bool) -> Trainer | BlendTrainer:
        if isinstance(self.classes, Mapping):
            options = self._settings(DistanceTraining, classes="a mapping")
            return trainer_for(engine, options, self._stop_words, as_class_table(self.classes))
        options = self._settings(DistanceTraining)
        table = ClassTable.read(engine, on_disk(options.classes)) if options.classes else None
        return trainer_for(engine, options, self._stop_words, table)

    def _labels(self, y: Any, rows: int) -> tuple[np.dtype | None, pa.Array]:
        """The described classes may have longer names than y's type holds."""
        return super()._labels(y, rows) if self.classes is None else (None, as_partial_labels(y, rows))

    def _values(self) -> dict[str, Any]:
        values = super()._values()
        if isinstance(self.classes, Mapping):
            values["classes"] = as_class_table(self.classes).descriptions
        return values

    def _prepare(self, engine: Engine, **sides: Texts) -> tuple[Distance, list[Corpus]]:
        """Refuse texts of which one is not usable, because no number would be right for it."""
        sources = [of_contents(engine, self._contents(texts, name)) for name, texts in sides.items()]
        distance, prepared = self._vote.distance.prepare(engine, sources)
        for name, each in zip(sides, prepared, strict=True):
            if each.row_counts.rejected:
                first = each.row_counts.rejected_rows.first(1, ["id"])["id"][0]
                raise InputError(f"{name}[{first}] has no known word, and so no distance. Leave it out.")
        return distance, [each.corpus for each in prepared]
