"""A model as functions on columns. Each task gives its batches to the same model on a local engine."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.columns import DOUBLE, TEXT, TEXTS, as_batch, in_order
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.versions import text_function
from swmd_spark.errors import InputError
from swmd_spark.files.parquet import spark_type
from swmd_spark.models.distance import Distance
from swmd_spark.models.model import Model
from swmd_spark.progress import Progress
from swmd_spark.steps.inputs import of_contents
from swmd_spark.steps.vectors import still_open

_MOST_SENT_BYTES = 1 << 30  # of the vectors' files, which every executor needs to look up new words


def fits_in_tasks(engine: Engine, model: Model) -> bool:
    if model.vote is None:
        return True
    files = source.files if (source := model.vote.distance.source) and not engine.in_process else ()
    return (
        model.vote.corpus.portable and sum(file.stat().st_size for file in files if file.exists()) <= _MOST_SENT_BYTES
    )


@dataclass(frozen=True)
class _Sent:
    """A model or a distance, with the files of its vectors if those are still there."""

    value: Shared[Any]
    files: tuple[Shared[Path], ...]

    @classmethod
    def of(cls, engine: Engine, value: Model | Distance) -> "_Sent":
        distance = value if isinstance(value, Distance) else value.vote and value.vote.distance
        source = distance and still_open(engine, distance.lexicon, distance.source)
        return cls(engine.share(value), tuple(map(engine.share_file, source.files if source else ())))

    @functools.lru_cache(maxsize=4)  # noqa: B019 (a worker is meant to keep them, with what they have looked up)
    def get(self) -> Any:
        def placed(distance: Distance) -> Distance:
            files = [file.get() for file in self.files]
            return replace(distance, source=distance.source.at(files) if distance.source and files else None)

        if isinstance(value := self.value.get(), Distance):
            return placed(value)
        return value.with_vote(distance=placed(value.vote.distance)) if value.vote else value


def answer_function(engine: SparkEngine, model: Model, k: int | None) -> Any:
    """Return a function from a column to a struct with the columns of `Classified.answers`, less the id."""
    sent, types = _Sent.of(engine, model), model.answer_types

    def answer(contents: pa.Array) -> pa.Array:
        with LocalEngine(Progress(), threads=1) as here:
            answers = sent.get().with_k(k).classify(here, of_contents(here, contents)).answers(here)
            return as_batch(in_order(answers.collect(), ["id"]), types).to_struct_array()

    return text_function(engine.spark, answer, pa.struct(types))


def distance_function(engine: SparkEngine, distance: Distance) -> Any:
    """Return the exact distance between two columns, which is NULL where a text has no known word."""
    sent = _Sent.of(engine, distance)

    def solve(left: pa.Array, right: pa.Array) -> pa.Array:
        for values in (left, right):
            if spark_type(values.type) not in (TEXT, TEXTS, pa.null(), pa.list_(pa.null())):
                raise InputError(f"The distance takes two texts or arrays of tokens, not {values.type}.")
        with LocalEngine(Progress(), threads=1) as here:
            distances = sent.get().between(here, left, right)
        return pa.array(distances, mask=np.isnan(distances))

    return text_function(engine.spark, solve, DOUBLE)
