"""Find the columns of a user's table, check their types, and read them."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import TEXT, TEXTS, Batch, Columns
from swmd_spark.documents.metadata import METADATA, RENAMED, STANDARD, as_metadata
from swmd_spark.documents.targets import class_type
from swmd_spark.documents.text_columns import can_join
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError, suggest
from swmd_spark.io import headers
from swmd_spark.options import option_name
from swmd_spark.settings.inputs import ColumnSettings


class ColumnFinder:
    """Finds an input's columns, however their names are written. An empty file has no rows, and so lacks none."""

    def __init__(self, source: Source, input_name: str) -> None:
        self._source = source
        self._input = option_name(input_name)
        self._types = {name: kind for name, kind in source.types.items() if name != PROBLEM}

    def has(self, name: str) -> bool:
        return headers.match(name, self._types) is not None

    def single(self, name: str, remedy: str) -> str:
        """Find a column of single values, such as ids."""
        found, kind = self._find(name, remedy)
        if pa.types.is_nested(kind):
            raise InputError(f"The column {name!r} of {self._input} is {kind}, not single values. {remedy}")
        return found

    def labels(self, name: str) -> str:
        """Find a column of single values, or of lists of them."""
        remedy = f"Name the labels' column with {option_name('label_column')}."
        found, kind = self._find(name, remedy)
        if pa.types.is_nested(class_type(kind)):
            raise InputError(
                f"The column {name!r} of {self._input} is {kind}, not single values or lists of them. {remedy}"
            )
        return found

    def content(self, settings: ColumnSettings, text_option: str = "text_column") -> list[str]:
        """Find the column of tokens if the settings name one, and else those of the text, which an option names."""
        if settings.tokens_column:
            return [self._tokens(settings.tokens_column)]
        names = settings.text_names
        if len(names) == 1:
            return [self._text(names[0], text_option)]
        return [self._one_of_texts(name, text_option) for name in names]

    def _tokens(self, name: str) -> str:
        found, kind = self._find(name, f"Check {option_name('tokens_column')}.")
        if kind not in (TEXTS, pa.list_(pa.null())):
            raise InputError(f"{option_name('tokens_column')} must be an array of strings, not {kind}.")
        return found

    def _text(self, name: str, text_option: str) -> str:
        remedy = f"Name the text's column with {option_name(text_option)}"
        found, kind = self._find(name, f"{remedy}.")
        if kind not in (TEXT, pa.binary(), pa.null()):
            raise InputError(
                f"The column {name!r} of {self._input} is {kind}, not text. "
                f"{remedy}, or an array of strings with {option_name('tokens_column')}."
            )
        return found

    def _one_of_texts(self, name: str, text_option: str) -> str:
        found, kind = self._find(name, f"Name the text's columns with {option_name(text_option)}.")
        if not can_join(kind):
            raise InputError(f"The column {name!r} of {self._input} is {kind}, not text. Cast it first.")
        return found

    def metadata(self, needed: Mapping[str, str], wanted: Sequence[str], standard: Mapping[str, str]) -> dict[str, str]:
        """Return the column for each field of the metadata.

        Those `needed` come with the remedy for their absence, and those `wanted` may be absent. `standard` has the
        columns that serve as `id` and `label`.
        """
        fields: dict[str, str] = {}
        for name in (*filter(self.has, wanted), *needed):
            original = name.removeprefix(RENAMED)  # as an index names a column that it had to rename
            was_renamed = original.lower() in STANDARD and not self.has(name)
            found, kind = self._find(original if was_renamed else name, needed.get(name, ""))
            if kind == pa.struct([]):
                raise InputError(f"The column {name!r} of {self._input} has a type that cannot be kept. Cast it first.")
            is_taken = name.lower() in STANDARD and found != standard.get(name.lower())
            if found == PROBLEM or found not in fields.values():
                fields[RENAMED + name if is_taken else name] = found
        return fields

    def rows(
        self,
        columns: dict[str, str],
        where: str | None = None,
        *,
        spread: bool = True,
        metadata: Mapping[str, str] | None = None,
    ) -> Rows:
        """Read columns that were found, given as new name: old name, with `problem` and the metadata.

        Blanks, NaN and infinities become NULL, except in `content` and the metadata.
        """
        metadata = metadata or {}
        fields = {f"{METADATA}_{number}": field for number, field in enumerate(metadata)}
        wanted = dict(columns)
        if PROBLEM in self._source.types:
            wanted["problem"] = PROBLEM
        wanted |= {name: metadata[field] for name, field in fields.items()}
        rows = self._source.rows(wanted, where, spread=spread)
        if fields:
            rows = _with_metadata(rows, fields)
        cleaned = {name: _text_if_untyped(rows.types[name]) for name in columns if name != "content"}
        return rows.add(lambda batch: {name: blanks_to_null(batch[name]) for name in cleaned}, **cleaned, problem=TEXT)

    def _find(self, name: str, remedy: str) -> tuple[str, pa.DataType]:
        found = headers.match(name, self._types)
        if found is not None:
            return found, self._types[found]
        if not self._types and PROBLEM in self._source.types:
            return PROBLEM, TEXT
        listed = ", ".join(known[:40] for known in list(self._types)[:20])
        raise InputError(f"{self._input} has no column {name!r}; it has {listed}.{suggest(name, self._types)} {remedy}")


def _text_if_untyped(kind: pa.DataType) -> pa.DataType:
    return TEXT if pa.types.is_null(kind) else kind


def _with_metadata(rows: Rows, fields: Mapping[str, str]) -> Rows:
    """Gather columns, given as column: field, into the one column of metadata."""

    def gather(batch: Batch) -> Columns:
        return {METADATA: as_metadata({field: batch[name] for name, field in fields.items()})}

    kind = pa.struct({field: _text_if_untyped(rows.types[name]) for name, field in fields.items()})
    return rows.add(gather, **{METADATA: kind}).drop(*fields)


def as_valid_text(values: pa.Array) -> pa.Array:
    """Return text or bytes as text, in which what is not UTF-8 is replaced."""
    encoded = values.cast(pa.binary())
    try:
        return encoded.cast(TEXT)
    except pa.ArrowInvalid:
        return pa.array([each and each.decode(errors="replace") for each in encoded.to_pylist()], TEXT)


def cells_as_text(values: pa.Array) -> pa.Array:
    """Spell one of several text columns. A blank is NULL, as a CSV file cannot tell the two apart."""
    if values.type == pa.binary():
        values = as_valid_text(values)
    return blanks_to_null(values).cast(TEXT)


def blanks_to_null(values: pa.Array) -> pa.Array:
    """Replace blank texts, NaN and infinities with NULL."""
    if values.type in (TEXT, pa.null()):
        texts = as_valid_text(values)
        return pc.if_else(pc.equal(pc.ascii_trim(texts, " "), ""), None, texts)
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_finite(values), values, None)
    return values
