"""Feature columns: the categories, numbers and dates beside a row's text.

Each cell is brought to one spelling when it is read, so that no later step can tell a CSV file from Parquet.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns
from swmd_spark.documents.cell_values import (
    CATEGORY,
    DATE,
    NOTATIONS,
    NUMBER,
    PLAIN_FORMS,
    POINT,
    ValueSurvey,
    has_no_value,
    read_values,
    tidied,
)
from swmd_spark.documents.column_finder import cells_as_text
from swmd_spark.documents.text_columns import can_join
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.io.headers import name_key
from swmd_spark.options import option_name
from swmd_spark.progress import Progress
from swmd_spark.settings.inputs import column_names

FEATURES = "feature_values"  # a struct of text, which is NULL in a row that was rejected as it was read
_MOST_COLUMNS = 100
_LEAST_READABLE = 0.9  # of a column's values, for it to be one of numbers or of dates
_FEWEST_REFUSED = 10  # values that cannot be read; fewer may be slips, even if they are all that a batch has
_LONGEST_CATEGORY = 200  # characters
_NO_CATEGORY = ("", "null", "nan", "nat", "n/a", "#n/a", "<na>", "\\n")  # but `NA` may be a region, and `None` a plan


class FeatureColumn(NamedTuple):
    """Training finds the kind and the notation, and a model remembers them."""

    name: str
    kind: str | None = None
    notation: str | None = None  # of numbers or dates; None if no date showed whether the day comes first

    @property
    def field(self) -> str:
        """Its name within FEATURES. Two models that are compared may read one column as different kinds."""
        return f"{self.kind}_{name_key(self.name)}"

    @property
    def remedy(self) -> str:
        """What to do about a table that lacks it."""
        if self.kind is None:
            return f"Check {option_name('feature_columns')}."
        return "The model was trained with that feature column. Add it, even if it is empty."


FeatureColumns = tuple[FeatureColumn, ...]


def named_features(lists: str | Iterable[str]) -> FeatureColumns:
    """Return the columns that the option names, to train on."""
    names = {name_key(name): name for name in column_names([lists] if isinstance(lists, str) else lists)}
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"{option_name('feature_columns')} takes at most {_MOST_COLUMNS} columns. Name fewer.")
    return tuple(map(FeatureColumn, names.values()))


def label_as_feature(name: str) -> InputError:
    return InputError(
        f"The column {name!r} has the label itself, which new rows will not have. Leave it out of "
        f"{option_name('feature_columns')}."
    )


def check_type(name: str, kind: pa.DataType, input_name: str) -> None:
    if not (can_join(kind) or pa.types.is_temporal(kind)):
        raise InputError(
            f"The column {name!r} of {option_name(input_name)} is {kind}, not categories, numbers or dates. "
            "Cast it first."
        )


def with_features(
    rows: Rows, surveyed: Rows, columns: dict[str, FeatureColumn], input_name: str, progress: Progress
) -> tuple[Rows, FeatureColumns]:
    """Replace some of the rows' columns with FEATURES. `surveyed` has the same columns, and is cheaper to read."""

    unsettled = [name for name, column in columns.items() if _needs_survey(column, rows.types[name])]

    def as_text(batch: Batch) -> list[Columns]:
        return [{name: cells_as_text(batch[name]) for name in unsettled}]

    texts = surveyed.where("problem", None).map(as_text, dict.fromkeys(unsettled, TEXT))
    surveys = ValueSurvey.of_columns(texts) if unsettled else {}
    settled = tuple(
        _settled(column, surveys[name], rows.types[name], input_name, progress) if name in surveys else column
        for name, column in columns.items()
    )

    def work(batch: Batch) -> Columns:
        return {FEATURES: _spelled_alike(settled, [batch[name] for name in columns])}

    kind = pa.struct({column.field: TEXT for column in settled})
    return rows.add(work, **{FEATURES: kind}).drop(*columns), settled


class FeatureTable(NamedTuple):
    """The features of a caller's rows."""

    columns: FeatureColumns
    values: pa.StructArray

    @classmethod
    def of(cls, columns: FeatureColumns, arrays: Sequence[pa.Array], progress: Progress) -> "FeatureTable":
        settled = []
        for column, array in zip(columns, arrays, strict=True):
            check_type(column.name, array.type, "input")
            if _needs_survey(column, array.type):
                column = _settled(column, ValueSurvey.of(cells_as_text(array)), array.type, "input", progress)
            settled.append(column)
        return cls(tuple(settled), _spelled_alike(settled, arrays))


def _stored_kind(stored_type: pa.DataType) -> str | None:
    """Return NUMBER or DATE, if a type has only those."""
    if pa.types.is_integer(stored_type) or pa.types.is_floating(stored_type) or pa.types.is_decimal(stored_type):
        return NUMBER
    return DATE if pa.types.is_date(stored_type) or pa.types.is_timestamp(stored_type) else None


def _needs_survey(column: FeatureColumn, stored_type: pa.DataType) -> bool:
    return column.kind is None or column.kind not in (CATEGORY, _stored_kind(stored_type))


def _settled(
    column: FeatureColumn, survey: ValueSurvey, stored_type: pa.DataType, input_name: str, progress: Progress
) -> FeatureColumn:
    """Choose how to read one input's column. Where its cells allow two readings, a model's own is taken."""
    kind = column.kind or (CATEGORY if survey.has_long_codes else survey.kind(_LEAST_READABLE * survey.filled))
    if kind == CATEGORY:
        return FeatureColumn(column.name, kind)
    named = f"The column {column.name!r} of {option_name(input_name)}"
    fitting = [POINT] if kind == _stored_kind(stored_type) == NUMBER else survey.best_notations(kind)
    unreadable = survey.filled - survey.readable(fitting[0])
    if unreadable >= max(_FEWEST_REFUSED, survey.filled / 2):
        raise InputError(
            f"{named} had {kind}s in training, but {unreadable:,} of its {survey.filled:,} values are not. "
            f"{PLAIN_FORMS}."
        )
    if unreadable > 0:
        progress.warn(f"{named} has {kind}s, but {unreadable:,} of its values cannot be read as one.")
    if column.notation in fitting:
        return column
    if stored_type == TEXT and (ambiguity := survey.ambiguity(kind)):
        raise InputError(f"{named} has {ambiguity}. {PLAIN_FORMS}.")
    return FeatureColumn(column.name, kind, None if kind == DATE and len(fitting) > 1 else fitting[0])


def _spelled_alike(columns: Sequence[FeatureColumn], arrays: Sequence[pa.Array]) -> pa.StructArray:
    fields = []
    for column, array in zip(columns, arrays, strict=True):
        if column.kind == _stored_kind(array.type) == DATE:
            fields.append(_spell_times(array.cast(pa.timestamp("s"), safe=False)))
            continue
        coded = pc.dictionary_encode(cells_as_text(array))
        if column.kind == _stored_kind(array.type):  # by way of text, a float32 of 0.1 is still 0.1
            spellings = _spell_numbers(np.asarray(coded.dictionary.cast(DOUBLE)))
        else:
            spellings = _spellings(column, coded.dictionary)
        fields.append(spellings.take(coded.indices))
    return pa.StructArray.from_arrays(fields, [column.field for column in columns])


def _spellings(column: FeatureColumn, cells: pa.Array) -> pa.Array:
    """Among numbers or dates, a cell such as `10+` is a category."""
    if column.kind == CATEGORY:
        return as_categories(cells)
    assert column.kind is not None
    values = read_values(cells, column.notation or NOTATIONS[column.kind][0])
    spelled = _spell_numbers(values) if column.kind == NUMBER else _spell_dates(values)
    if not spelled.null_count:
        return spelled
    return pc.coalesce(spelled, pc.if_else(has_no_value(tidied(cells)), None, as_categories(cells)))


def as_categories(cells: pa.Array) -> pa.Array:
    """Letter case and spacing do not count, and a code is the same after it was stored as a number: `007` is `7.0`."""
    texts = pc.utf8_lower(pc.utf8_normalize(tidied(pc.utf8_slice_codeunits(cells, 0, _LONGEST_CATEGORY)), "NFKC"))
    texts = pc.replace_substring_regex(texts, r"^0*(\d+)(\.0+)?$", r"\1")
    return pc.if_else(pc.is_in(texts, pa.array(_NO_CATEGORY)), None, texts)


def _spell_numbers(numbers: F64) -> pa.Array:
    """A fraction keeps ten digits, since formats differ in the last ones."""
    spellings = [f"{each:.15g}" if each.is_integer() else f"{each:.10g}" for each in (numbers + 0.0).tolist()]
    return pa.array(spellings, TEXT, mask=np.isnan(numbers))


def _spell_dates(seconds: F64) -> pa.Array:
    return _spell_times(pa.array(np.floor(seconds), from_pandas=True).cast(LONG).cast(pa.timestamp("s")))


def _spell_times(times: pa.Array) -> pa.Array:
    return pc.replace_substring(times.cast(TEXT), " 00:00:00", "")


def values_of(batch: Batch | pa.Table, columns: Sequence[FeatureColumn]) -> list[pa.Array]:
    """Return some columns of FEATURES."""
    values = batch[FEATURES].combine_chunks() if isinstance(batch, pa.Table) else batch[FEATURES]
    return [pc.struct_field(values, [column.field]) for column in columns]


def feature_hashes(batch: Batch, columns: Sequence[FeatureColumn]) -> I64:
    """Return a hash of each row's values in some columns, which is never negative."""
    joined = pc.binary_join_element_wise(*values_of(batch, columns), "\n", null_handling="replace")
    return np.array([xxhash.xxh64_intdigest(each) >> 1 for each in joined.cast(pa.binary()).to_pylist()], np.int64)


def has_features(batch: Batch, columns: Sequence[FeatureColumn]) -> np.ndarray:
    """Tell which rows have a value in any of some columns."""
    return np.asarray(pc.coalesce(*values_of(batch, columns)).is_valid())
