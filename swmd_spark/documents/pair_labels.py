"""What a table says of each pair: a label, however people spell it, or a score."""

import math
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, TEXT, Batch, Columns, spelled
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name

_SAME = re.compile(
    r"y(es)?|t(rue)?|same|similar|match(es|ed|ing)?|dupe?|duplicated?s?|pos(itive)?|paraphrase|equal|equivalent"
    r"|identical|related|relevant"
)
_DIFFERENT = re.compile(
    rf"n|no|f(alse)?|diff(erent)?|distinct|unique|neg(ative)?|(not ?(an?|the)?|non?|un|dis|mis|ir) ?({_SAME.pattern})"
)
_MOST_UNREAD = 0.1  # a larger share is a spelling that is not known here, and not some slips


def as_score(text: str) -> float | None:
    """A decimal comma is taken for a point."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_label(text: str) -> float | None:
    if (number := as_score(text)) is not None:
        return {1: 1.0, 0: 0.0, -1: 0.0}.get(number)  # type: ignore[call-overload]
    words = re.sub(r"[\s_-]+", " ", text).strip().lower().removeprefix("is ")
    if _SAME.fullmatch(words):
        return 1.0
    return 0.0 if _DIFFERENT.fullmatch(words) else None


def with_targets(rows: Rows, *, scored: bool) -> Rows:
    """Turn `target` into a number, in which higher is nearer. It is NULL if it is blank or cannot be read."""
    read: Callable[[str], float | None] = as_score if scored else as_label

    def work(batch: Batch) -> Columns:
        given = spelled(batch["target"]).dictionary_encode()
        targets = pa.array(list(map(read, given.dictionary.to_pylist())), DOUBLE).take(given.indices)
        return {"target": targets, "unread": pc.if_else(targets.is_null(), given.cast(TEXT), None)}

    rows = rows.add(work, target=DOUBLE, unread=TEXT).cache()
    counts = dict(zip(*rows.totals(["unread"], most=10_000).to_pydict().values(), strict=True))
    others = counts.pop(None, 0)
    if sum(counts.values()) > _MOST_UNREAD * (others + sum(counts.values())):
        commonest = ", ".join(repr(text[:40]) for text in sorted(counts, key=counts.__getitem__, reverse=True)[:3])
        remedy = (
            "Give numbers, in which higher is nearer."
            if scored
            else "Write 1 and 0, yes and no, or same and different. For degrees of likeness, call the column score."
        )
        what = "scores" if scored else "labels"
        raise InputError(f"{option_name('pairs')} has {what} such as {commonest}. {remedy}")
    return rows.drop("unread")
