"""Spark ML Params, made from the options that the commands declare."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.sql import DataFrame, SparkSession

from swmd_spark.documents.classes import refuse_continuous
from swmd_spark.documents.features import named_features
from swmd_spark.documents.inputs import Input, as_documents
from swmd_spark.documents.labels import class_sizes
from swmd_spark.documents.targets import class_type
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.errors import InputError, suggest
from swmd_spark.failures import explain_failure
from swmd_spark.options import Option, Settings, options_of
from swmd_spark.settings.inputs import DEFAULT_TEXT_COLUMN, ColumnSettings, PredictionColumns, RejectsOption
from swmd_spark.settings.training import AcceptingOption
from swmd_spark.wording import in_callers_terms

S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound="type[Stage]")

_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    bool: TypeConverters.toBoolean,
    int: TypeConverters.toInt,
    float: TypeConverters.toFloat,
    tuple: lambda value: value if isinstance(value, str) else TypeConverters.toListString(value),
    str: lambda value: TypeConverters.toString(os.fspath(value) if isinstance(value, os.PathLike) else value),
}
_NAMES = {
    "input": "the DataFrame",
    "queries": "queries",
    "corpus": "corpus",
    "pairs": "pairs",
    "model": "load()",
    "output": "path",
    "overwrite": "write().overwrite()",
    "moved_vectors": "movedVectors to load()",
    "max_distance": "maxDistance",
    "max_pairs": "maxPairs",
    "k": "k",
    "query_text_column": "queryTextCol",
    "solver": "solver",
    "epsilon": "epsilon",
}
_TEXT_COLUMN = Option(
    name="text_column", kind=tuple, default=DEFAULT_TEXT_COLUMN, help="The text's column, or a list of several."
)


def param_name(declared: Option) -> str:
    """Spell an option as Spark ML does: `text_column` is `textCol`."""
    first, *rest = declared.name.replace("_column", "_col").split("_")
    return first + "".join(word.capitalize() for word in rest)


def _add_param(cls: type, declared: Option) -> None:
    name = param_name(declared)

    def convert(value: Any) -> Any:
        return None if value is None else _CONVERTERS[declared.kind](value)

    def getter(self: "Stage") -> Any:
        return self.getOrDefault(name)

    def setter(self: "Stage", value: Any) -> "Stage":
        return self.setParams(**{name: value})

    setattr(cls, name, Param(Params._dummy(), name, declared.help, convert))
    for verb, method in (("get", getter), ("set", setter)):
        method.__name__ = f"{verb}{name[0].upper()}{name[1:]}"
        method.__doc__ = declared.help
        setattr(cls, method.__name__, method)


def with_params(declared: Iterable[Option]) -> Callable[[C], C]:
    """Give a class a Param, a getter and a setter for each option, and for those that all stages have."""

    def decorate(cls: C) -> C:
        common = (ColumnSettings, RejectsOption, PredictionColumns, AcceptingOption)
        options = (*(each for group in common for each in options_of(group)), *declared)
        cls._options = tuple(_TEXT_COLUMN if each.name == _TEXT_COLUMN.name else each for each in options)
        for each in cls._options:
            _add_param(cls, each)
        return cls

    return decorate


class Stage(Params):
    """A stage of a pipeline, whose constructor takes its Params by keyword."""

    _options: ClassVar[tuple[Option, ...]] = ()

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**{param_name(each): each.default for each in self._options})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set Params by name, having checked their values."""
        by_name = {param_name(each): each for each in self._options}
        with in_callers_terms(self._names()):
            for name, value in params.items():
                if name not in by_name:
                    raise InputError(f"{type(self).__name__} has no Param {name!r}.{suggest(name, by_name)}")
                by_name[name].check(self.getParam(name).typeConverter(value))
        return self._set(**params)

    def _names(self) -> dict[str, str]:
        return _NAMES | {each.name: param_name(each) for each in self._options}

    def _values(self) -> dict[str, Any]:
        """Return the Params under their options' names."""
        return {each.name: self.getOrDefault(param_name(each)) for each in self._options}

    def _settings(self, group: type[S]) -> S:
        return group.of(self._values())

    def _engine(self, *frames: DataFrame) -> AbstractContextManager[SparkEngine]:
        """Run one call on a caller's DataFrames."""
        for frame in frames:
            if not isinstance(frame, DataFrame):
                kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
                raise InputError(
                    f"{type(self).__name__} takes a Spark DataFrame, not {kind}. Convert it with "
                    "spark.createDataFrame(), or use the estimators of swmd_spark.local."
                )
        return self._engine_on(frames[0].sparkSession)

    @contextmanager
    def _engine_on(self, spark: SparkSession) -> Iterator[SparkEngine]:
        """Run one call. Bad input raises InputError, even if a task found it."""
        with in_callers_terms(self._names()) as progress, SparkEngine(progress, spark) as engine:
            try:
                yield engine
            except PySparkException as error:
                status, message = explain_failure(error)
                if status == 2:
                    raise InputError(message) from None
                raise

    def _documents(self, engine: SparkEngine, name: str, frame: DataFrame, **how: Any) -> Input:
        return as_documents(engine, engine.source(frame), name, self._settings(ColumnSettings), **how)

    def _training_documents(self, engine: SparkEngine, frame: DataFrame, needs_labels: bool, **how: Any) -> Input:
        features = named_features(self._values().get("feature_columns") or ())
        source = self._documents(engine, "input", frame, needs_labels=needs_labels, features=features, **how)
        if needs_labels and pa.types.is_floating(class_type(source.rows.types["label"])):
            refuse_continuous(class_sizes(source.rows)[0].to_pylist())
        return replace(source, max_rejected=self._settings(RejectsOption).max_rejected)
