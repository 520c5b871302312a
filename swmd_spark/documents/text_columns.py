"""Several columns of text, as one content. Steps read it as one text, and can still tell where each column ends."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import TEXT

PARAGRAPH_SEPARATOR = "\u2029"
# Every tokenizer reads this as white space. Made ids and the hashes in an index depend on it.
COLUMN_BREAK = f"\n{PARAGRAPH_SEPARATOR}\n"

_JOINABLE = (
    pa.types.is_string,
    pa.types.is_binary,
    pa.types.is_null,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_date,
)


def can_join(kind: pa.DataType) -> bool:
    """Tell whether a column may be one of several. A code may be stored as a number, and so may an empty column."""
    return any(is_kind(kind) for is_kind in _JOINABLE)


def join_columns(columns: Sequence[pa.Array]) -> pa.Array:
    """Join each row's texts. A NULL keeps its place as an empty text, and the result is NULL only if all are."""
    if len(columns) == 1:
        return columns[0]
    texts = [pc.replace_substring(column, PARAGRAPH_SEPARATOR, "\n").fill_null("") for column in columns]
    joined = pc.binary_join_element_wise(*texts, pa.scalar(COLUMN_BREAK, TEXT))
    return pc.if_else(pc.coalesce(*columns).is_valid(), joined, None)


def split_columns(text: str) -> list[str]:
    """Return the values that a content was joined from."""
    return text.split(COLUMN_BREAK)
