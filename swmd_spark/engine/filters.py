"""Row filters: how both engines compare text with numbers and dates, and the part of Spark SQL that runs on Arrow.

The local engine takes only what is sure to mean the same as in Spark, and raises `Unsure` for the rest.
"""

import datetime
import functools
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from pyarrow import types as kinds
from sqlglot import exp

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Types
from swmd_spark.engine.rows import PROBLEM
from swmd_spark.errors import InputError, suggest

Columns = Batch | Mapping[str, pa.Array]
Expression = Callable[[Columns], pa.Array]

# Text that is compared with numbers or dates


class CellFormat(NamedTuple):
    """How a text cell must be written to be read as another type. RE2 and Java read `pattern` alike."""

    description: str
    pattern: str  # its first group is the value
    arrow_type: pa.DataType
    sql_type: str


def _whole_cell(value: str, ignored: str = "") -> str:
    return rf"\A[ \t\r\n]*({value}){ignored}[ \t\r\n]*\z"


_DAY = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
_TIME = "[ T](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,6})?)?"
_ZONE = "(?:Z| UTC| ?[+-][0-9]{2}:?(?:[0-9]{2})?)"
_DOUBLE_DIGITS = 15  # that a double is sure to keep

BLANK = _whole_cell("")
NUMBER = CellFormat(
    "a number such as 1200.5", _whole_cell("[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][+-]?[0-9]+)?"), DOUBLE, "DOUBLE"
)
EXACT_NUMBER = CellFormat(
    NUMBER.description, _whole_cell("[+-]?[0-9]{1,28}(?:[.][0-9]{1,10})?"), pa.decimal128(38, 10), "DECIMAL(38, 10)"
)
DATE = CellFormat("a date such as 2026-01-31", _whole_cell(_DAY, "(?:[ T][0-9].*)?"), pa.date32(), "DATE")
TIMESTAMP = CellFormat(
    DATE.description,
    _whole_cell(f"{_DAY}(?:{_TIME})?", f"(?:[0-9]{{1,3}})?{_ZONE}?"),
    pa.timestamp("us"),
    "TIMESTAMP_NTZ",
)

ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.In)
_ARITHMETIC = (exp.Mul, exp.Div, exp.Neg, exp.Abs, exp.Round)


def column_name(node: Any, types: Types) -> str | None:
    """Return the table's column that a node of a filter names, if it is one."""
    if type(node) is not exp.Column or node.table:
        return None
    return next((name for name in types if name.lower() == node.name.lower()), None)


def cell_format(column: Any, types: Types) -> CellFormat | None:
    """Return what a text column must be read as, judging by what the filter does with it. None is text."""
    while isinstance(column.parent, exp.Paren):
        column = column.parent
    parent = column.parent
    if isinstance(parent, exp.Mod):  # as in `id % 10`, which needs every digit
        return EXACT_NUMBER
    if isinstance(parent, _ARITHMETIC):
        return NUMBER
    if not isinstance(parent, (*ORDERINGS, *_EQUALITIES, exp.Between, exp.Add, exp.Sub)):
        return None
    others = [operand.unnest() for operand in parent.iter_expressions() if operand is not column]
    if all(_is_numeric(other, types) for other in others):
        return EXACT_NUMBER if any(_has_many_digits(other, types) for other in others) else NUMBER
    if isinstance(parent, exp.Predicate) and all(map(_is_date, others)):
        return DATE
    are_times = all(other.is_string and re.fullmatch(f"{_DAY}({_TIME})?", other.name) for other in others)
    return TIMESTAMP if are_times and isinstance(parent, (*ORDERINGS, exp.Between)) else None


def _is_numeric(node: Any, types: Types) -> bool:
    if isinstance(node, exp.Add | exp.Sub):
        return all(_is_numeric(operand.unnest(), types) for operand in node.iter_expressions())
    if isinstance(node, exp.Cast):
        return node.is_type(*exp.DataType.NUMERIC_TYPES)
    if name := column_name(node, types):
        return kinds.is_integer(types[name]) or kinds.is_floating(types[name]) or kinds.is_decimal(types[name])
    return node.is_number or isinstance(node, (*_ARITHMETIC, exp.Mod, exp.Length))


def _has_many_digits(node: Any, types: Types) -> bool:
    if name := column_name(node, types):
        return types[name] == LONG
    return node.is_int and len(node.sql()) > _DOUBLE_DIGITS


def _is_date(node: Any) -> bool:
    if isinstance(node, exp.Sub | exp.TsOrDsAdd):
        return isinstance(node.this, exp.CurrentDate)
    return isinstance(node, exp.CurrentDate) or (isinstance(node, exp.Cast) and node.is_type("date"))


def unreadable_cell(where: str, name: str, wanted: CellFormat, cell: str) -> InputError:
    """Return the refusal of a cell on which it depends whether a row meets a filter."""
    return InputError(
        f"The filter {where!r} needs {wanted.description} in the column {name!r}, and a row has {cell[:80]!r}. "
        f"Correct it, or leave such rows out by adding: AND `{name}` != {cell[:80]!r}"
    )


# The local engine's part of Spark SQL


def _local_grammar() -> re.Pattern[str]:
    """Return the spellings that are taken. sqlglot's parser alone takes many that Spark refuses, such as `IN [1]`."""
    name = r"(?: [a-z_]\w*+ | `[^`]++` )"
    text = r"""(?: '[^'\\]*+' | "[^"\\]*+" )"""
    today = r"current_date\b (?: \( \) )?+"
    term = rf"""(?>
        (?: date | timestamp ) {text}
        | (?: date | to_date | year ) \( (?: {name} | {text} ) \)
        | cast \( (?: {name} | {text} ) \bas\b date \)
        | date_sub \( {today} , \d{{1,5}} \)
        | {today} (?: - interval\b \d{{1,5}}\b days?\b )?
        | {name} | {text} | -?\d++(?:\.\d++)?(?![\w.])
    )"""
    test = rf"""(?> {term} (?:
        (?: <= | >= | <> | != | ==? | < | > ) {term}
        | is\b (?: not\b )? null\b
        | (?: not\b )? (?: between\b {term} and\b {term} | in \( {term} (?: , {term} )*+ \) | like {text} )
    )? )"""
    operand = rf"(?: not\b | \( )*+ {test} (?: \) )*+"
    grammar = rf" {operand} (?: (?: and\b | or\b ) {operand} )*+ "
    return re.compile(re.sub(r"\s+", r"\\s*+", grammar), re.IGNORECASE | re.ASCII)


_GRAMMAR = _local_grammar()
_FUNCTIONS = re.compile(r"(?i)current_\w+|(session_)?user|_metadata|grouping__id")  # that need no brackets
_CONNECTIVES = {exp.And: pc.and_kleene, exp.Or: pc.or_kleene}
_COMPARISONS: dict[type, str] = {
    exp.EQ: "equal",
    exp.NEQ: "not_equal",
    exp.LT: "less",
    exp.LTE: "less_equal",
    exp.GT: "greater",
    exp.GTE: "greater_equal",
}
_MIRRORED: dict[type, type] = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


class Unsure(Exception):
    """The filter has something that is left to Spark."""


class Filter:
    """A condition in Spark SQL, evaluated on Arrow columns. `columns` are those that it reads.

    `local_time` says that Spark's time zone would be this machine's. Without it, what depends on the zone is `Unsure`.
    """

    def __init__(self, where: str, types: Types, *, local_time: bool = False) -> None:
        self.columns: set[str] = {PROBLEM} & types.keys()
        self._where = where
        self._types = types
        self._local_time = local_time
        self._converted: list[tuple[str, CellFormat]] = []
        if not _GRAMMAR.fullmatch(where) or "${" in where:  # Spark substitutes variables even inside quotes
            raise Unsure
        try:
            self._test = self._condition(sqlglot.condition(where, dialect="spark"))
        except sqlglot.errors.SqlglotError:
            raise Unsure from None

    def condition(self, columns: Columns) -> pa.Array:
        """Return true, false or NULL for each row. One that has a PROBLEM is true.

        Raise InputError if a row is undecided and has a cell that could not be read.
        """
        met = self._test(columns)
        if PROBLEM in self._types:
            met = pc.or_kleene(met, columns[PROBLEM].is_valid())
        if met.null_count:
            undecided = met.is_null()
            for name, wanted in self._converted:
                cells = columns[name].filter(undecided)
                unreadable = cells.filter(pc.invert(pc.match_substring_regex(cells, f"{wanted.pattern}|{BLANK}")))
                if len(unreadable):
                    raise unreadable_cell(self._where, name, wanted, unreadable[0].as_py())
        return met

    def _condition(self, node: Any) -> Expression:
        node = node.unnest()
        if node.args.pop("negate", None):
            return _negated(self._condition(node))
        if isinstance(node, exp.Not):
            return _negated(self._condition(node.this))
        if type(node) in _CONNECTIVES:
            return _joined(_CONNECTIVES[type(node)], self._condition(node.this), self._condition(node.expression))
        if isinstance(node, exp.Column):
            return self._comparison(exp.EQ, node, exp.true())
        return self._predicate(node)

    def _predicate(self, node: Any) -> Expression:
        """Take a test of one column against constants."""
        operator = type(node)
        if operator in _COMPARISONS and node.this.find(exp.Column):
            return self._comparison(operator, node.this, node.expression)
        if operator in _COMPARISONS:
            return self._comparison(_MIRRORED.get(operator, operator), node.expression, node.this)
        if operator is exp.Between:
            low = self._comparison(exp.GTE, node.this, node.args["low"])
            high = self._comparison(exp.LTE, node.this, node.args["high"])
            return _joined(pc.and_kleene, low, high)
        if operator is exp.In:
            return self._membership(node)
        name = self._name(node.this)
        if operator is exp.Is:
            return lambda columns: columns[name].is_null()
        if operator is exp.Like and self._types[name] == TEXT:
            return lambda columns: pc.match_like(columns[name], node.expression.name)
        raise Unsure

    def _membership(self, node: exp.In) -> Expression:
        if isinstance(node.this, exp.Column) and kinds.is_timestamp(self._types[self._name(node.this)]):
            raise Unsure  # without ANSI mode, Spark compares these as text
        return _joined(pc.or_kleene, *(self._comparison(exp.EQ, node.this, value) for value in node.expressions))

    def _comparison(self, operator: type, operand: Any, constant: Any) -> Expression:
        if not isinstance(operand, exp.Column):
            return self._period_comparison(operator, operand, constant)
        values, kind = self._values(operand)
        compared = _compared(operator, values, self._constant(constant, kind))
        if kinds.is_floating(kind) and operator in (exp.GT, exp.GTE):  # Spark puts NaN above every number
            return _joined(pc.or_kleene, compared, lambda columns: pc.is_nan(values(columns)))
        return compared

    def _period_comparison(self, operator: type, function: Any, constant: Any) -> Expression:
        """Take a test of `date(column)` or `year(column)`, as one of the column against that period's bounds."""
        if isinstance(function, exp.Year) and re.fullmatch(r"[12]\d{3}", constant.sql()):
            first_day = datetime.date(int(constant.name), 1, 1)
            next_day = first_day.replace(year=first_day.year + 1)
        elif isinstance(function, exp.TsOrDsToDate) or _is_date(function):
            first_day = self._day(constant)
            next_day = first_day + datetime.timedelta(days=1)
        else:
            raise Unsure
        name = self._name(function.find(exp.Column))
        start, end = (self._start_of(day, self._types[name]) for day in (first_day, next_day))
        before = _compared(exp.LT, lambda columns: columns[name], start)
        after = _compared(exp.GTE, lambda columns: columns[name], end)
        outside = _joined(pc.or_kleene, before, after)
        tests: dict[type, Expression] = {
            exp.LT: before,
            exp.GTE: _negated(before),
            exp.GT: after,
            exp.LTE: _negated(after),
            exp.NEQ: outside,
            exp.EQ: _negated(outside),
        }
        return tests[operator]

    def _name(self, node: Any) -> str:
        if type(node) is not exp.Column or _FUNCTIONS.fullmatch(node.name):
            raise Unsure
        name = column_name(node, self._types)
        if name is None:
            raise InputError(
                f"The filter {self._where!r} is not a valid SQL condition: there is no column `{node.name}`."
                f"{suggest(node.name, self._types)}"
            )
        self.columns.add(name)
        return name

    def _values(self, column: exp.Column) -> tuple[Expression, pa.DataType]:
        """Return a column's values as they are compared, and their type."""
        name = self._name(column)
        wanted = cell_format(column, self._types) if self._types[name] == TEXT else None
        if wanted is None:
            return lambda columns: columns[name], self._types[name]
        if (name, wanted) not in self._converted:
            self._converted.append((name, wanted))
        return lambda columns: self._read_cells(columns[name], name, wanted), wanted.arrow_type

    def _read_cells(self, cells: pa.Array, name: str, wanted: CellFormat) -> pa.Array:
        values = pc.replace_substring_regex(cells, wanted.pattern, r"\1")
        try:
            return pc.if_else(pc.match_substring_regex(cells, wanted.pattern), values, None).cast(wanted.arrow_type)
        except pa.ArrowInvalid as error:  # such as the 30th of February
            raise InputError(f"The filter {self._where!r} cannot read the column {name!r}: {error}.") from None

    def _constant(self, node: Any, kind: pa.DataType) -> pa.Scalar:
        """Return a constant as Spark compares it with a column of some type."""
        if isinstance(node, exp.Boolean) and kinds.is_boolean(kind):
            return pa.scalar(node.this)
        if node.is_string and kind == TEXT:
            return pa.scalar(node.name, TEXT)
        if node.is_number:
            return _number(node.sql(), kind)
        if _is_date(node) or isinstance(node, exp.TsOrDsToDate) or kinds.is_date32(kind):
            return self._start_of(self._day(node), kind)
        text = node.this if isinstance(node, exp.Cast) else node
        return self._timestamp(_parsed(text, f"{_DAY}({_TIME}(Z|[+-](0[0-9]|1[0-4]):[0-5][0-9])?)?"), kind)

    def _day(self, node: Any) -> datetime.date:
        if not node.find(exp.CurrentDate):
            is_converted = _is_date(node) or isinstance(node, exp.TsOrDsToDate)
            return _parsed(node.this if is_converted else node, _DAY).date()
        if not self._local_time:
            raise Unsure
        days_ago = re.search(r"\d+", node.sql())  # the grammar has no other arithmetic
        return datetime.date.today() - datetime.timedelta(days=int(days_ago[0]) if days_ago else 0)

    def _start_of(self, day: datetime.date, kind: pa.DataType) -> pa.Scalar:
        if kinds.is_date32(kind):
            return pa.scalar(day)
        return self._timestamp(datetime.datetime.combine(day, datetime.time()), kind)

    def _timestamp(self, time: datetime.datetime, kind: pa.DataType) -> pa.Scalar:
        if not kinds.is_timestamp(kind):
            raise Unsure
        if kind.tz and not time.tzinfo and self._local_time:
            time = time.astimezone()
        if bool(kind.tz) != bool(time.tzinfo):
            raise Unsure
        return pa.scalar(time, kind)


def _parsed(node: Any, pattern: str) -> datetime.datetime:
    """Return the time in a text constant. The first and last years are left out, whose neighbours Python lacks."""
    if not node.is_string or not re.fullmatch(pattern, node.name) or node.name.startswith(("000", "9999")):
        raise Unsure
    try:
        return datetime.datetime.fromisoformat(node.name)
    except ValueError:
        raise Unsure from None


def _number(text: str, kind: pa.DataType) -> pa.Scalar:
    if kinds.is_float64(kind) or (kinds.is_float32(kind) and abs(float(text)) < 2**24):
        return pa.scalar(float(text))
    try:
        if kinds.is_decimal128(kind):
            return pa.scalar(Decimal(text), kind)
        if kinds.is_integer(kind):
            return pa.scalar(Decimal(text), pa.decimal128(30, 10)) if "." in text else pa.scalar(int(text))
    except (pa.ArrowInvalid, OverflowError):
        raise Unsure from None
    raise Unsure


def _compared(operator: type, values: Expression, constant: pa.Scalar) -> Expression:
    return lambda columns: pc.call_function(_COMPARISONS[operator], [values(columns), constant])


def _negated(test: Expression) -> Expression:
    return lambda columns: pc.invert(test(columns))


def _joined(connective: Callable[[pa.Array, pa.Array], pa.Array], *tests: Expression) -> Expression:
    return lambda columns: functools.reduce(connective, (test(columns) for test in tests))
