"""A document's content: a text, or its tokens."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from swmd_spark.columns import TEXT, TEXTS, as_array, as_lists, lengths_of
from swmd_spark.settings.limits import LONGEST_TEXT, MOST_TOKENS

Content = str | Sequence[str | None] | None
_EITHER = pa.struct({"text": TEXT, "tokens": TEXTS})  # a caller in Python may mix the two
_SPARK_SEED = 42


def as_text(content: Content) -> str:
    return content if isinstance(content, str) else " ".join(filter(None, content or ()))


def as_texts(column: pa.Array) -> pa.Array:
    """Do as `as_text` does, for a whole column."""
    if column.type == _EITHER:
        return pc.binary_join_element_wise(as_texts(column.field("text")), as_texts(column.field("tokens")), "")
    if column.type != TEXT:
        tokens = column.flatten().fill_null("")
        column = pc.binary_join(as_lists(tokens, lengths_of(column)), " ")
    return column.fill_null("") if column.null_count else column


def as_literal(content: Content) -> str:
    """Return a text as it is, and tokens as Spark prints an array. Ids that are made from the content depend on it."""
    if content is None or isinstance(content, str):
        return content or ""
    return f"[{', '.join('null' if token is None else token for token in content)}]"


def excess(content: Content) -> str | None:
    """Say how a document is past the limit on its length, if it is."""
    limit = LONGEST_TEXT if isinstance(content, str) else MOST_TOKENS
    if not content or len(content) <= limit:
        return None
    unit = "characters" if isinstance(content, str) else "tokens"
    return f"{len(content):,} {unit}, where the limit is {limit:,}"


def content_column(contents: Sequence[Content]) -> pa.Array:
    kinds = {isinstance(content, str) for content in contents}
    if len(kinds) < 2:
        return as_array(contents, TEXTS if kinds == {False} else TEXT)
    return as_array([{"text" if isinstance(each, str) else "tokens": each} for each in contents], _EITHER)


def contents_of(column: pa.Array | pa.ChunkedArray) -> list[Content]:
    values = column.to_pylist()
    return [each["tokens"] or each["text"] for each in values] if column.type == _EITHER else values


def are_texts(column: pa.Array) -> pa.Array:
    """Tell which contents are not tokens."""
    return column.field("text").is_valid() if column.type == _EITHER else pa.repeat(column.type != TEXTS, len(column))


def without_blanks(content: Content) -> str | list[str]:
    return content if isinstance(content, str) else list(filter(None, content or ()))


def text_hash(content: Content) -> int:
    """Return what Spark's `xxhash64` gives. Saved indexes hold it, to tell whether a document has changed."""
    digest = _SPARK_SEED
    for part in [content] if isinstance(content, str) else content or ():
        if part is not None:
            digest = xxhash.xxh64_intdigest(part.encode(), digest)
    return digest - (digest >> 63 << 64)  # as a signed number
