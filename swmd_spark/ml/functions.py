"""A model as functions on columns. Each task gives its batches to the same model on a local engine."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.types import DoubleType, FloatType, TimestampType

from swmd_spark.classify.model import Model
from swmd_spark.columns import DOUBLE, TEXT, TEXTS, as_batch, in_order
from swmd_spark.documents.column_finder import ColumnFinder
from swmd_spark.documents.features import FeatureTable
from swmd_spark.documents.inputs import of_contents
from swmd_spark.documents.text_columns import COLUMN_BREAK, PARAGRAPH_SEPARATOR
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.rows import column, timestamp_without_zone
from swmd_spark.engine.spark.versions import text_function
from swmd_spark.errors import InputError
from swmd_spark.io.parquet import spark_type
from swmd_spark.progress import Progress
from swmd_spark.search.distance import Distance
from swmd_spark.settings.inputs import ColumnSettings
from swmd_spark.settings.scoring import ScoringSettings

_MOST_SENT_BYTES = 1 << 30  # of the vectors' files, which every executor needs to look up new words


def _files_of(value: Model | Distance) -> list[Path]:
    """Return the files of all the vectors and encoders that are still there."""
    files: list[Path] = []
    value.placed(lambda source: files.extend(source.files))
    return [file for file in dict.fromkeys(files) if file.exists()]


def fits_in_tasks(engine: Engine, model: Model) -> bool:
    size = 0 if engine.in_process else sum(file.stat().st_size for file in _files_of(model))
    return model.vote is None or (model.vote.corpus.portable and size <= _MOST_SENT_BYTES)


@dataclass(frozen=True)
class _Shipped:
    """A model or a distance, with the files of its sources if those are as they were."""

    value: Shared[Any]
    files: tuple[tuple[Path, Shared[Path]], ...]

    @classmethod
    def of(cls, engine: Engine, value: Model | Distance) -> "_Shipped":
        distance = value if isinstance(value, Distance) else value.vote and value.vote.distance
        source = distance and distance.source
        changed = source.files if distance and source and not source.still_has(distance.lexicon.fingerprint) else ()
        files = (file for file in _files_of(value) if file not in changed)
        return cls(engine.share(value), tuple((file, engine.files.share(file)) for file in files))

    @functools.lru_cache(maxsize=4)  # noqa: B019 (a worker is meant to keep them, with what they have looked up)
    def get(self) -> Any:
        copies = {file: copy.get() for file, copy in self.files}
        return self.value.get().placed(
            lambda source: source.at(map(copies.get, source.files)) if copies.keys() >= {*source.files} else None
        )


def content_column(frame: DataFrame, finder: ColumnFinder, settings: ColumnSettings) -> Column:
    """Return a DataFrame's text or tokens. Several columns are joined as `join_columns` joins them."""
    names = finder.content(settings)
    if len(names) == 1:
        return column(names[0])
    cells = []
    for name in names:
        values = column(name)
        text = values.cast("string")
        if isinstance(frame.schema[name].dataType, FloatType | DoubleType):  # Arrow spells 7.0 as 7
            is_whole = (sf.abs(values) < 1e15) & (values % 1 == 0)
            text = sf.when(is_whole, values.cast("long").cast("string")).when(sf.abs(values) < float("inf"), text)
        cells.append(sf.coalesce(sf.translate(text, PARAGRAPH_SEPARATOR, "\n"), sf.lit("")))
    return sf.concat_ws(COLUMN_BREAK, *cells)


def feature_column(frame: DataFrame, name: str) -> Column:
    """Return a feature column in a form that no session's time zone changes on its way to Python."""
    if not isinstance(frame.schema[name].dataType, TimestampType):
        return column(name)
    return timestamp_without_zone(sf.unix_micros(column(name)))


def answer_function(engine: SparkEngine, model: Model, k: int | None, settings: ScoringSettings) -> Any:
    """Return a function from the text and any features to a struct of `Classified.answers`, less the id."""
    shipped = _Shipped.of(engine, model)
    types = model.answer_types
    feature_columns = model.feature_columns

    def answer(*columns: pa.Array) -> pa.Array:
        contents, *cells = columns
        with LocalEngine(Progress(), threads=1) as here:
            features = FeatureTable.of(feature_columns, cells, here.progress) if feature_columns else None
            source = of_contents(here, contents, features=features)
            answers = shipped.get().with_k(k).classify(here, source, settings).answers(here)
            return as_batch(in_order(answers.collect(), ["id"]), types).to_struct_array()

    return text_function(engine.spark, answer, pa.struct(types))


def distance_function(engine: SparkEngine, distance: Distance) -> Any:
    """Return the exact distance between two columns, which is NULL where a text has no known word."""
    shipped = _Shipped.of(engine, distance)

    def solve(left: pa.Array, right: pa.Array) -> pa.Array:
        for values in (left, right):
            if spark_type(values.type) not in (TEXT, TEXTS, pa.null(), pa.list_(pa.null())):
                raise InputError(f"The distance takes two texts or arrays of tokens, not {values.type}.")
        with LocalEngine(Progress(), threads=1) as here:
            distances = shipped.get().between(here, left, right)
        return pa.array(distances, mask=np.isnan(distances))

    return text_function(engine.spark, solve, DOUBLE)
