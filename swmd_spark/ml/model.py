"""What the Spark ML models share: the columns that they add, and their folders."""

import json
import os
import time
from dataclasses import replace
from typing import Any, ClassVar, Self

import pyarrow as pa
from pyspark import ml
from pyspark.ml.functions import array_to_vector
from pyspark.ml.util import DefaultParamsReader, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.classify.model import Model
from swmd_spark.classify.record import Recorded
from swmd_spark.documents.column_finder import ColumnFinder
from swmd_spark.documents.inputs import as_documents, find_features
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.rows import column
from swmd_spark.errors import InputError
from swmd_spark.ml import functions
from swmd_spark.ml.params import Stage, param_name
from swmd_spark.options import option_name
from swmd_spark.settings.inputs import ColumnSettings, PredictionColumns, name_or_list
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.manifest import SavedFolder

_METADATA = "metadata/part-00000.txt"  # where a pipeline looks for a stage's class and Params
_KEY = "_swmd_key"
_CONTENT = "_swmd_content"
_ANSWER = "_swmd_answer"


class ClassifierModel(Stage, ml.Model, MLWritable, MLReadable[Any]):
    _has_distance: ClassVar[bool]
    _recorded: Recorded

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the probabilities."""
        return self._recorded.model.classes.to_pylist()

    @property
    def summary(self) -> dict[str, Any]:
        """The content of the model folder's summary.json."""
        return self._recorded.summary

    def write(self) -> MLWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> "_ModelReader":
        return _ModelReader(cls)

    @classmethod
    def _fitted_by(cls, estimator: Stage, recorded: Recorded) -> Self:
        """Take the estimator's Params and its uid, so that a grid of its Params also applies to the model."""
        model = cls()
        model._recorded = recorded
        model._resetUid(estimator.uid)
        return estimator._copyValues(model)

    @property
    def _k(self) -> int | None:
        """The number of voters, if it has been set."""
        return self.getOrDefault("k") if self._has_distance else None

    @property
    def _configured(self) -> Model:
        """The model under the Params that act on a fitted one."""
        return self._recorded.model.with_k(self._k).configured(self._settings(ScoringSettings))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        with self._engine(dataset) as engine:
            table = engine.source(dataset)
            finder = ColumnFinder(table, "input")
            names = self._added_names(finder)
            if "novelty" in names or "accepted" in names:
                self._recorded = self._recorded.measured(engine)
            content = functions.content_column(dataset, finder, self._settings(ColumnSettings))
            model = self._recorded.model
            found = find_features(table, "input", model.feature_columns)
            features = [functions.feature_column(dataset, name) for name in found]
            settings = self._settings(ScoringSettings)
            if functions.fits_in_tasks(engine, model):
                self._configured.warn_about(engine, settings)  # nobody would see a task's warning
                rows = dataset
                answer = functions.answer_function(engine, model, self._k, settings)(content, *features)
            else:
                rows, answer = self._searched(engine, dataset, content, features)
        added = (self._added(role, answer).alias(name) for role, name in names.items())
        return rows.select(*map(column, dataset.columns), *added)

    def _added_names(self, finder: ColumnFinder) -> dict[str, str]:
        """Return the name of each column that is wanted, by its role."""
        given = {key.removesuffix("_column"): name for key, name in vars(self._settings(PredictionColumns)).items()}
        given["accepted"] = None if self.getOrDefault("maxError") is None else given["accepted"]
        names = {role: name for role, name in given.items() if name}
        for role, name in names.items():
            if finder.has(name):
                raise InputError(
                    f"{option_name('input')} already has a column {name!r}. "
                    f"Drop it, or set {option_name(role + '_column')}."
                )
        return names

    def _added(self, role: str, answer: Column) -> Column:
        model = self._configured
        if role == "probability":
            return array_to_vector(answer["probabilities"])
        if role == "prediction" and pa.types.is_integer(model.classes.type):  # Spark's evaluators take only doubles
            return answer[role].cast("array<double>" if model.form.multilabel else "double")
        return answer[role]

    def _searched(
        self, engine: SparkEngine, dataset: DataFrame, content: Column, features: list[Column]
    ) -> tuple[DataFrame, Column]:
        """Label each distinct row now, with jobs, and join the answers back by a hash of its text and features."""
        if dataset.isStreaming:
            raise InputError(
                "This model is too large to send to each task, so it cannot label a stream as it is. Call transform() "
                "inside foreachBatch()."
            )
        model = self._configured
        read = [content.alias(_CONTENT)]
        read += [values.alias(own.name) for values, own in zip(features, model.feature_columns, strict=True)]
        keyed = dataset.withColumn(_KEY, sf.sha2(sf.to_json(sf.struct(*read)), 256))
        distinct = engine.source(keyed.select(_KEY, *read).dropDuplicates([_KEY]))
        tokens_column = self._settings(ColumnSettings).tokens_column and _CONTENT
        columns = ColumnSettings(id_column=_KEY, text_column=(_CONTENT,), tokens_column=tokens_column)
        source = as_documents(engine, distinct, "input", columns, features=model.feature_columns)
        source = replace(source, unique=True, skip_text_checks=True)
        answers = engine.frozen(model.classify(engine, source, self._settings(ScoringSettings)).answers(engine))
        answers = answers.select(sf.col("id").alias(_KEY), sf.struct(*model.answer_types).alias(_ANSWER))
        changed = sf.raise_error("The DataFrame has a text that it lacked when transform() read it. Cache it first.")
        return keyed.join(answers, _KEY, "left"), sf.coalesce(_ANSWER, changed)


def _metadata(model: ClassifierModel, spark: SparkSession) -> dict[str, Any]:
    """Return what `DefaultParamsWriter` saves. It would write from an executor, which may not reach the folder."""
    values = {param.name: model.getOrDefault(param) for param in model.params}
    return {
        "class": f"{type(model).__module__}.{type(model).__name__}",
        "timestamp": time.time_ns() // 1_000_000,
        "sparkVersion": spark.version,
        "uid": model.uid,
        "paramMap": {name: value for name, value in values.items() if model.isSet(name)},
        "defaultParamMap": {name: value for name, value in values.items() if not model.isSet(name)},
    }


class _ModelWriter(MLWriter):
    def __init__(self, model: ClassifierModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        """Unlike Spark's own writers, this keeps an old folder until the new one is complete."""
        model = self._model
        spark = self.sparkSession
        scoring = model._settings(ScoringSettings)
        params = {"k": model._k, "exact": scoring.exact, "no_cascade": scoring.no_cascade}
        changed = {name: value for name, value in params.items() if value}
        recorded = replace(model._recorded, model=model._configured).with_settings(**changed)
        with model._engine_on(spark) as engine:
            metadata = {_METADATA: json.dumps(_metadata(model, spark)).encode()}
            recorded.save(engine, os.fspath(path), overwrite=self.shouldOverwrite, more=metadata)


class _ModelReader(MLReader[Any]):
    def __init__(self, kind: type[ClassifierModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str, movedVectors: str | None = None) -> Any:
        model = self._kind()
        with model._engine_on(self.sparkSession) as engine:
            saved = SavedFolder(engine.locate(os.fspath(path)), "model")
            moved = os.fspath(movedVectors) if movedVectors else None
            model._recorded = Recorded.read(engine, saved, moved, with_distance=model._has_distance)
            if (saved.place / _METADATA).exists():
                metadata = json.loads((saved.place / _METADATA).read())
                model._resetUid(metadata["uid"])
                DefaultParamsReader.getAndSetParams(model, metadata)
            else:  # a command wrote it, or a local estimator, whose stop words may be a list
                used = model._recorded.settings
                options = (each for each in model._options if isinstance(used.get(each.name), str | int | float))
                model._set(**{param_name(each): used[each.name] for each in options})
                if saved.text_columns:
                    model._set(textCol=name_or_list(saved.text_columns))
                if columns := model._recorded.model.feature_columns:
                    model._set(featureCols=[each.name for each in columns])
        return model
