"""A user's row filter on Spark, where text that is compared with numbers or dates is first read as such."""

import functools
import operator
from typing import NamedTuple

import sqlglot
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from sqlglot import exp

from swmd_spark.columns import TEXT, Types
from swmd_spark.engine import filters
from swmd_spark.engine.filters import CellFormat
from swmd_spark.engine.rows import PROBLEM
from swmd_spark.errors import InputError

Conversion = tuple[str, CellFormat]  # a text column, and what it is read as


class _Edit(NamedTuple):
    start: int
    end: int
    sql: str


def filtered(frame: DataFrame, types: Types, where: str) -> DataFrame:
    """Keep the rows that meet a condition, and those that have a PROBLEM."""
    sql, conversions = _with_conversions(where, types)
    try:
        met = sf.col(PROBLEM).isNotNull() | sf.expr(sql) if PROBLEM in types else sf.expr(sql)
        kept = frame.where(met)
        _ = kept.schema  # Spark Connect analyses nothing until it is asked
    except (AnalysisException, ParseException) as error:
        reason = str(error).strip().splitlines()[0].partition(" SQLSTATE")[0]
        raise InputError(f"The filter {where!r} is not a valid SQL condition: {reason}") from None
    if conversions:
        _refuse_unreadable_cells(frame.where(met.isNull()), conversions, where)
    return kept


def _with_conversions(where: str, types: Types) -> tuple[str, list[Conversion]]:
    """Rewrite only the names of text columns, so that Spark reads all the rest as the user wrote it."""
    try:
        tree = sqlglot.condition(where, dialect="spark")
    except sqlglot.errors.SqlglotError:
        return where, []
    edits = []
    conversions = []
    for column in tree.find_all(exp.Column):
        name = _text_column(column, types)
        if name is None:
            continue
        if wanted := filters.cell_format(column, types):
            edits.append(_Edit(*_span(column, column), _converted(name, wanted)))
            conversions.append((name, wanted))
        elif edit := _ordering_of_two_columns(column, types, where):
            edits.append(edit)
    for start, end, sql in sorted(edits, reverse=True):
        where = f"{where[:start]} {sql} {where[end:]}"
    return where, list(dict.fromkeys(conversions))


def _text_column(node: exp.Expression, types: Types) -> str | None:
    name = filters.column_name(node, types)
    return name if name and types[name] == TEXT and not node.find_ancestor(exp.Select) else None


def _ordering_of_two_columns(left: exp.Expression, types: Types, where: str) -> _Edit | None:
    """In `price < budget`, two cells that are both numbers are compared as numbers."""
    comparison = left.parent
    if not isinstance(comparison, filters.ORDERINGS) or comparison.this is not left:
        return None
    right = comparison.expression
    names = [name for side in (left, right) if (name := _text_column(side, types))]
    if len(names) < 2:
        return None
    start, end = _span(left, right)
    sign = where[left.this.meta["end"] + 1 : right.this.meta["start"]]
    as_numbers = sign.join(_converted(name, filters.NUMBER) for name in names)
    return _Edit(start, end, f"coalesce({as_numbers}, {where[start:end]})")


def _span(first: exp.Expression, last: exp.Expression) -> tuple[int, int]:
    """Return where the text from one column's name to another's starts and ends."""
    return first.this.meta["start"], last.this.meta["end"] + 1


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _converted(name: str, wanted: CellFormat) -> str:
    return f"try_cast(regexp_extract({_quoted(name)}, r'{wanted.pattern}', 1) AS {wanted.sql_type})"


def _refuse_unreadable_cells(undecided: DataFrame, conversions: list[Conversion], where: str) -> None:
    def unreadable(name: str, wanted: CellFormat) -> Column:
        cell = sf.col(_quoted(name))
        return sf.when(sf.expr(_converted(name, wanted)).isNull() & ~cell.rlike(filters.BLANK), cell)

    cells = [unreadable(name, wanted) for name, wanted in conversions]
    has_any = functools.reduce(operator.or_, (cell.isNotNull() for cell in cells))
    for row in undecided.where(has_any).select(*cells).head(1):
        for (name, wanted), cell in zip(conversions, row, strict=True):
            if cell is not None:
                raise filters.unreadable_cell(where, name, wanted, cell)
