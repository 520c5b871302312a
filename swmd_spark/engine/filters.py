"""Row filters for the local engine. It takes only those parts of Spark SQL that are sure to mean the same in Arrow."""

import datetime
import functools
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from pyarrow import types as kinds
from sqlglot import exp

from swmd_spark.columns import TEXT, Batch, Types
from swmd_spark.errors import InputError, suggest

Condition = Callable[[Batch], pa.Array]

_JOINS = {exp.And: pc.and_kleene, exp.Or: pc.or_kleene}
_COMPARISONS = {
    exp.EQ: pc.equal,
    exp.NEQ: pc.not_equal,
    exp.LT: pc.less,
    exp.LTE: pc.less_equal,
    exp.GT: pc.greater,
    exp.GTE: pc.greater_equal,
}
# Escapes, adjacent or prefixed texts, comments, variables and numbers with a suffix, which parsers read differently.
_DOUBTFUL = re.compile(r"""\\|['"]\s*['"]\w|\w['"]\s*['"]|--|/\*|\$\{|;""")
_FUNCTIONS = re.compile(r"(?i)current_\w+|(session_)?user|_metadata|grouping__id")  # that need no brackets


class Unsure(Exception):
    """The filter has something that is left to Spark."""


class Filter:
    """`columns` are those that `condition` reads."""

    def __init__(self, where: str, types: Types) -> None:
        self._where, self._types, self.columns = where, types, set[str]()
        try:
            if _DOUBTFUL.search(where):
                raise Unsure
            self.condition = self._condition(sqlglot.condition(where, dialect="spark"))
        except sqlglot.errors.SqlglotError:
            raise Unsure from None

    def _condition(self, node: Any) -> Condition:
        node, kind = node.unnest(), type(node.unnest())
        if node.args.get("negate") or node.args.get("symmetric"):
            return self._negated(node)
        if kind in _JOINS:
            left, right = self._condition(node.this), self._condition(node.expression)
            return lambda batch: _JOINS[kind](left(batch), right(batch))
        if kind is exp.Not:
            inner = self._condition(node.this)
            return lambda batch: pc.invert(inner(batch))
        if kind is exp.Between:
            return self._condition(exp.and_(node.this >= node.args["low"], node.this <= node.args["high"]))
        if kind is exp.Column:
            return self._comparison(pc.equal, node, exp.true())
        return self._test(node)

    def _negated(self, node: Any) -> Condition:
        if not node.args.pop("negate", None):
            raise Unsure
        return self._condition(exp.Not(this=node))

    def _test(self, node: Any) -> Condition:
        """Take a test of one column."""
        if type(node) in _COMPARISONS:
            return self._comparison(_COMPARISONS[type(node)], node.this, node.expression)
        if isinstance(node, exp.In) and node.expressions:
            tests = [self._comparison(pc.equal, node.this, each) for each in node.expressions]
            return lambda batch: functools.reduce(pc.or_kleene, (test(batch) for test in tests))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            name = self._column(node.this)
            return lambda batch: batch[name].is_null()
        if type(node) is exp.Like and self._types[name := self._column(node.this)] == TEXT:
            pattern = _constant(node.expression, TEXT).as_py()
            return lambda batch: pc.match_like(batch[name], pattern)
        raise Unsure

    def _comparison(self, compare: Callable[[Any, Any], pa.Array], column: Any, constant: Any) -> Condition:
        name = self._column(column)
        value = _constant(constant, self._types[name])
        return lambda batch: compare(batch[name], value)

    def _column(self, node: Any) -> str:
        if type(node) is not exp.Column or node.table or _FUNCTIONS.fullmatch(node.name):
            raise Unsure
        if not (names := [name for name in self._types if name.lower() == node.name.lower()]):
            raise InputError(
                f"The filter {self._where!r} is not a valid SQL condition: there is no column `{node.name}`."
                f"{suggest(node.name, self._types)}"
            )
        self.columns.add(names[0])
        return names[0]


def _constant(node: Any, kind: pa.DataType) -> pa.Scalar:
    """Return a constant that Spark compares with a column of this type as it is. Floats differ in how NaN compares."""
    if isinstance(node, exp.Boolean) and kinds.is_boolean(kind):
        return pa.scalar(node.this)
    if node.is_string and kind == TEXT:
        return pa.scalar(node.this, TEXT)
    if node.is_string and kinds.is_date32(kind) and re.fullmatch(r"\d{4}-\d\d-\d\d", node.this):
        try:
            return pa.scalar(datetime.date.fromisoformat(node.this))
        except ValueError:
            raise Unsure from None
    if node.is_number and kinds.is_integer(kind) and re.fullmatch(r"-?\d{1,18}", node.sql()):
        return pa.scalar(int(node.sql()))
    raise Unsure
