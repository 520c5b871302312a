"""Supervised Word Mover's Distance as a Spark ML estimator and model."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, SparkSession

from swmd_spark.classify.blend_trainer import trainer_for
from swmd_spark.classify.described_training import read_partly_labelled
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.record import Recorded
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.documents.inputs import as_documents, as_pairs
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.ml.functions import distance_function
from swmd_spark.ml.model import ClassifierModel
from swmd_spark.ml.params import Stage, with_params
from swmd_spark.options import option_name, options_of
from swmd_spark.search.neighbors import as_neighbors
from swmd_spark.search.pairs import SINKHORN_COLUMNS, refuse_too_many, resolve_pairs
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.distance import SearchSettings, SolverSettings
from swmd_spark.settings.inputs import ColumnSettings, QueryColumnsOption
from swmd_spark.settings.limits import MOST_PAIRS


@with_params(options_of(DistanceTraining))
class SupervisedWMD(Stage, Estimator["SupervisedWMDModel"], DefaultParamsWritable, DefaultParamsReadable[Any]):
    """Learns a Word Mover's Distance from labelled texts. Its Params are the options of `swmd train`, in camel case.

    model = SupervisedWMD(textCol="body", labelCol="queue").fit(tickets)
    """

    __module__ = "swmd_spark"  # the name under which pipelines save it

    def _fit(self, dataset: DataFrame) -> "SupervisedWMDModel":
        with self._engine(dataset) as engine:
            options = self._settings(DistanceTraining)
            columns = self._settings(ColumnSettings)
            read = partial(self._training_documents, engine, dataset)
            source = read_partly_labelled(read, columns) if options.classes else read(needs_labels=True)
            table = ClassTable.read(engine, options.classes, columns.label_column) if options.classes else None
            trainer = trainer_for(engine, options, table=table)
            return SupervisedWMDModel._fitted_by(self, Recorded.fit(engine, source, trainer, self._values()))


@with_params(each for each in options_of(DistanceTraining) if each.name != "classes")  # which are its labels
class SupervisedWMDModel(ClassifierModel):
    """A learned distance, and the training documents that vote. Of its training Params, `k` and `exact` still act.

    `transform` is lazy, and also takes a streaming DataFrame, if the model is small enough to send to each task.
    """

    __module__ = "swmd_spark"
    _has_distance = True

    @classmethod
    def load(cls, path: str, movedVectors: str | None = None) -> Self:
        """Open a model folder. `movedVectors` says where its word vectors are now, if they have moved."""
        return cls.read().load(path, movedVectors)

    def neighbors(
        self,
        queries: DataFrame,
        corpus: DataFrame | None = None,
        *,
        k: int | None = None,
        maxDistance: float | None = None,
        excludeSelf: bool = False,
        queryTextCol: Any = None,
    ) -> DataFrame:
        """Return the rows of `neighbors/`: each query's nearest in `corpus`, or among the training documents.

        `queryTextCol` names the queries' text, where that differs from `textCol`.
        """
        given = {"queries": queries}
        if corpus is not None and (corpus is not queries or queryTextCol):
            given["corpus"] = corpus
        with self._engine(*given.values()) as engine:
            wanted = SearchSettings(k=k, max_distance=maxDistance, exclude_self=excludeSelf)
            columns = QueryColumnsOption(query_text_column=queryTextCol or ()).for_queries(
                self._settings(ColumnSettings)
            )
            sources = [
                as_documents(engine, engine.source(queries), "queries", columns, text_option="query_text_column")
            ]
            if "corpus" in given:
                sources.append(self._documents(engine, "corpus", given["corpus"]))
            distance, prepared = self._vote.distance.prepare(engine, sources)
            _warn_of_rejects(engine, (each.row_counts for each in prepared))
            others = self._vote.corpus if corpus is None else prepared[-1].corpus
            matches = distance.neighbors(engine, prepared[0].corpus, others, wanted)
            return engine.frozen(as_neighbors(matches, others.labelled))

    def distances(
        self,
        documents: DataFrame,
        pairs: DataFrame | None = None,
        *,
        solver: str = "exact",
        epsilon: float = 0.1,
        maxPairs: int = MOST_PAIRS,
    ) -> DataFrame:
        """Return the rows of `distances/`, for the `left_id` and `right_id` of `pairs`, or for each unordered pair."""
        frames = [documents] if pairs is None else [documents, pairs]
        with self._engine(*frames) as engine:
            solving = SolverSettings(solver=solver, epsilon=epsilon)
            source = self._documents(engine, "input", documents)
            check = partial(refuse_too_many, maxPairs) if pairs is None else None
            distance, (prepared,) = self._vote.distance.prepare(engine, [source], check=check)
            listed = None
            row_counts = prepared.row_counts
            if pairs is not None:
                listed, row_counts = resolve_pairs(engine, as_pairs(engine.source(pairs)), prepared.source)
            _warn_of_rejects(engine, [row_counts])
            return engine.frozen(distance.distances(engine, listed or prepared.corpus, solving).drop(*SINKHORN_COLUMNS))

    def register(self, name: str = "swmd_distance", spark: SparkSession | None = None) -> Any:
        """Register the exact distance between two texts as a SQL function, and return it for use on columns.

        It is NULL if either text has no known word, or is too long.
        """
        with self._engine_on(spark or SparkSession.active()) as engine:
            return engine.spark.udf.register(name, distance_function(engine, self._vote.distance))

    @property
    def _vote(self) -> KNNClassifier:
        assert self._recorded.model.vote is not None
        return self._recorded.model.vote


def _warn_of_rejects(engine: Engine, input_counts: Iterable[RowCounts]) -> None:
    for row_counts in input_counts:
        if row_counts.rejected:
            (first,) = row_counts.rejected_rows.first(1, ["id"]).to_pylist()
            engine.progress.warn(
                f"{row_counts.rejected:,} rows of {option_name(row_counts.source)} are not in the result, "
                f"such as the id {first['id']!r} ({first['reason']})."
            )
