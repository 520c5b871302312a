"""Give an input's columns their standard names, check their types, and reject the rows that no job can use."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import LONG, TEXT, TEXTS, Batch, Columns, as_mask, columns_of, in_order, spelled
from swmd_spark.documents.labels import as_sets
from swmd_spark.documents.metadata import KEPT, RENAMED, STANDARD, as_kept
from swmd_spark.documents.reading import open_table
from swmd_spark.documents.targets import are_lists, class_type
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError, suggest
from swmd_spark.io import delimited, headers
from swmd_spark.settings.inputs import ColumnSettings, ReadSettings
from swmd_spark.settings.limits import LONGEST_TEXT, MOST_TOKENS
from swmd_spark.text.contents import Content, content_column, excess

PAIR_COLUMNS = ("left_id", "right_id")
_GROUP_BYTES = 16 << 20  # of an input, for one task that numbers repeated texts


@dataclass(frozen=True)
class Input:
    """Documents as `id`, `label` (NULL if there is none), `content` (text or tokens), `reason` and `detail`.

    A row with a `reason` is already rejected. The user's own columns, if any are wanted, are in `kept`.
    """

    name: str  # of its option
    rows: Rows
    labelled: bool
    unique: bool = False  # whether the ids are known to be
    casual: bool = False  # a few texts from a caller, whose coverage and length are no cause for alarm


class ColumnFinder:
    """Finds an input's columns, however their names are written. An empty file has no rows, and so lacks none."""

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._flag = source, f"--{name}"
        self._types = {name: kind for name, kind in source.types.items() if name != PROBLEM}

    def has(self, name: str) -> bool:
        return headers.match(name, self._types) is not None

    def single(self, name: str, remedy: str) -> str:
        """Find a column of single values, such as ids or labels."""
        found, kind = self._find(name, remedy)
        if pa.types.is_nested(kind):
            raise InputError(f"The column {name!r} of {self._flag} is {kind}, not single values. {remedy}")
        return found

    def labels(self, name: str) -> str:
        """Find a column of single values, or of lists of them."""
        found, kind = self._find(name, remedy := "Name the labels' column with --label-column.")
        if pa.types.is_nested(class_type(kind)):
            raise InputError(
                f"The column {name!r} of {self._flag} is {kind}, not single values or lists of them. {remedy}"
            )
        return found

    def content(self, settings: ColumnSettings) -> str:
        if settings.tokens_column:
            found, kind = self._find(settings.tokens_column, "Check --tokens-column.")
            if kind not in (TEXTS, pa.list_(pa.null())):
                raise InputError(f"--tokens-column must be an array of strings, not {kind}.")
            return found
        found, kind = self._find(settings.text_column, "Name the text's column with --text-column.")
        if kind not in (TEXT, pa.binary(), pa.null()):
            raise InputError(
                f"The column {settings.text_column!r} of {self._flag} is {kind}, not text. "
                "Name the text's column with --text-column, or an array of strings with --tokens-column."
            )
        return found

    def kept(self, needed: Mapping[str, str], wanted: Sequence[str], standard: Mapping[str, str]) -> dict[str, str]:
        """Return the column for each field of `kept`. Those `needed` come with a remedy, and the `wanted` may lack."""
        fields: dict[str, str] = {}
        for name in (*filter(self.has, wanted), *needed):
            plain = name.removeprefix(RENAMED)  # as an index names a column that it had to rename
            source = plain if plain.lower() in STANDARD and not self.has(name) else name
            found, kind = self._find(source, needed.get(name, ""))
            if kind == pa.struct([]):
                raise InputError(f"The column {name!r} of {self._flag} has a type that cannot be kept. Cast it first.")
            is_taken = name.lower() in STANDARD and found != standard.get(name.lower())
            if found == PROBLEM or found not in fields.values():
                fields[RENAMED * is_taken + name] = found
        return fields

    def rows(
        self,
        columns: dict[str, str],
        where: str | None = None,
        *,
        spread: bool = True,
        kept: Mapping[str, str] | None = None,
    ) -> Rows:
        """Read columns that were found, `problem`, and the `kept` as they are.

        Blanks, NaN and infinities are NULL, in all the others but `content`.
        """
        problem = {"problem": PROBLEM} if PROBLEM in self._source.types else {}
        fields = {f"{KEPT}_{at}": name for at, name in enumerate(kept or ())}
        more = dict(zip(fields, (kept or {}).values(), strict=True))
        rows = self._source.rows(columns | problem | more, where, spread=spread)
        singles = {name: TEXT if pa.types.is_null(rows.types[name]) else rows.types[name] for name in columns | more}
        singles.pop("content", None)
        if fields:
            kind = pa.struct({field: singles.pop(name) for name, field in fields.items()})
            rows = rows.add(lambda batch: {KEPT: as_kept({fields[n]: batch[n] for n in fields})}, **{KEPT: kind})
            rows = rows.drop(*fields)
        return rows.add(lambda batch: {name: _without_blanks(batch[name]) for name in singles}, **singles, problem=TEXT)

    def _find(self, name: str, remedy: str) -> tuple[str, pa.DataType]:
        if (own := headers.match(name, self._types)) is not None:
            return own, self._types[own]
        if not self._types and PROBLEM in self._source.types:
            return PROBLEM, TEXT
        listed = ", ".join(known[:40] for known in list(self._types)[:20])
        raise InputError(f"{self._flag} has no column {name!r}; it has {listed}.{suggest(name, self._types)} {remedy}")


def _as_text(values: pa.Array) -> pa.Array:
    """Return text or bytes as text, in which what is not UTF-8 is replaced."""
    encoded = values.cast(pa.binary())
    try:
        return encoded.cast(TEXT)
    except pa.ArrowInvalid:
        return pa.array([each and each.decode(errors="replace") for each in encoded.to_pylist()], TEXT)


def _without_blanks(values: pa.Array) -> pa.Array:
    if values.type in (TEXT, pa.null()):
        return pc.if_else(pc.equal(pc.ascii_trim(text := _as_text(values), " "), ""), None, text)
    return pc.if_else(pc.is_finite(values), values, None) if pa.types.is_floating(values.type) else values


def _with_label_lists(rows: Rows, separator: str | None) -> Rows:
    """Make each `label` a list of distinct values in order. A column of lists needs no splitting."""
    given = rows.types["label"]
    kind = given.value_type if are_lists(given) and not pa.types.is_null(given.value_type) else TEXT

    def work(batch: Batch) -> Columns:
        if are_lists(given):
            return {"label": as_sets(batch["label"], _without_blanks(batch["label"].flatten()))}
        texts = spelled(batch["label"])
        lists = pc.split_pattern(pc.if_else(batch["problem"].is_null(), texts.fill_null(""), texts), separator)
        return {"label": as_sets(lists, _without_blanks(pc.utf8_trim_whitespace(lists.flatten())))}

    return rows.add(work, label=pa.list_(kind))


def _in_one_text(content: Content) -> str:
    """Spell tokens as Spark does. Made ids depend on it."""
    if content is None or isinstance(content, str):
        return content or ""
    return f"[{', '.join('null' if token is None else token for token in content)}]"


def _kept_of_repeats(batch: Batch) -> pa.Array:
    """Spell the kept columns of the rows that share an id, to put them in an order."""
    texts = np.full(len(batch), None, object)
    if KEPT in batch.schema.names:
        firsts = np.asarray(pc.index_in(batch["id"], batch["id"]))
        repeated = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
        texts[repeated] = list(map(repr, batch[KEPT].take(repeated).to_pylist()))
    return pa.array(texts, TEXT)


def _with_made_ids(rows: Rows, tasks: int) -> Rows:
    """Make each id from a hash of the content, with -2, -3, ... after repeats, so that no reordering changes it."""

    def digests(batch: Batch) -> Columns:
        ids = [hashlib.sha256(_in_one_text(each).encode()).hexdigest()[:16] for each in batch["content"].to_pylist()]
        return {"id": ids, "digest": [int(each[:8], 16) for each in ids]}

    def number_repeats(_: int, batch: Batch) -> Iterator[Columns]:
        order = columns_of(batch.select(["id", "label", "problem"])) | {"kept": _kept_of_repeats(batch)}
        if are_lists(batch["label"].type):  # which Arrow cannot sort
            order["label"] = pa.array(map(repr, batch["label"].to_pylist()), TEXT)
        batch = batch.take(in_order(pa.table(order | {"row": np.arange(len(batch))}), list(order))["row"].to_numpy())
        firsts = np.asarray(pc.index_in(batch["id"], batch["id"]))
        repeats = zip(batch["id"].to_pylist(), (np.arange(len(batch)) - firsts).tolist(), strict=True)
        yield columns_of(batch) | {"id": [f"{name}-{1 + before}" if before else name for name, before in repeats]}

    return rows.add(digests, id=TEXT, digest=LONG).group("digest", tasks, number_repeats, rows.types | {"id": TEXT})


def _judged(needs_labels: bool, batch: Batch) -> Columns:
    content = batch["content"]
    if pa.types.is_list(content.type):
        too_long = as_mask(pc.greater(pc.list_value_length(content), MOST_TOKENS))
    elif content.type != TEXT:  # a caller's mixture of both, which has been checked
        too_long = np.zeros(len(batch), bool)
    else:  # counting bytes is free, and rules out nearly every batch
        too_long = as_mask(pc.greater(pc.binary_length(content), LONGEST_TEXT))
        too_long = as_mask(pc.greater(pc.utf8_length(content), LONGEST_TEXT)) if too_long.any() else too_long
    unfinished = as_mask(pc.match_substring(batch["problem"], f": {delimited.TOO_LONG}: "))
    faults = {
        "malformed": as_mask(batch["problem"].is_valid()) & ~unfinished,
        "no_id": as_mask(batch["id"].is_null()),
        "no_label": as_mask(batch["label"].is_null()) & needs_labels,
        "too_long": too_long | unfinished,
    }
    reasons: list[str | None] = [None] * len(batch)
    details = batch["problem"].to_pylist()
    for row in np.flatnonzero(np.any(list(faults.values()), axis=0)):
        reasons[row], own = next(reason for reason, rows in faults.items() if rows[row]), content[row].as_py()
        start = (
            f"{excess(own)}; split the document" if too_long[row] else None if own is None else _in_one_text(own)[:200]
        )
        details[row] = details[row] or start
    kept = pc.if_else(too_long, None, content) if too_long.any() else content
    return {"content": kept, "reason": reasons, "detail": details}


def as_documents(
    engine: Engine,
    source: Source,
    name: str,
    settings: ColumnSettings,
    where: str | None = None,
    *,
    needs_labels: bool = False,
    tree_column: str | None = None,
    spread: bool = True,
    needed: Mapping[str, str] | None = None,
    wanted: Sequence[str] = (),
) -> Input:
    """With a `tree_column`, the rows also have a `tree`. `needed` and `wanted` are as for `ColumnFinder.kept`."""
    finder = ColumnFinder(source, name)
    columns = {"content": finder.content(settings)}
    if settings.id_column is not None or finder.has("id"):
        columns["id"] = finder.single(settings.id_column or "id", "Name the ids' column with --id-column.")
    if needs_labels or finder.has(settings.label_column or "label"):
        columns["label"] = finder.labels(settings.label_column or "label")
    if tree_column:
        columns["tree"] = finder.single(tree_column, "Check --tree-column.")
    kept = finder.kept(needed or {}, wanted, columns)
    rows, are_tokens = finder.rows(columns, where, spread=spread, kept=kept), bool(settings.tokens_column)

    def in_standard_types(batch: Batch) -> Columns:
        trees = {"tree": spelled(batch["tree"])} if tree_column else {}
        return trees if are_tokens else trees | {"content": _as_text(batch["content"])}

    types = {"content": TEXTS if are_tokens else TEXT, "label": rows.types.get("label", TEXT)}
    rows = rows.add(in_standard_types, **types, **{"tree": TEXT} if tree_column else {})
    if "label" in columns and (settings.label_separator or are_lists(rows.types["label"])):
        rows = _with_label_lists(rows, settings.label_separator)
    if "id" not in columns:
        small = 0 < source.size < _GROUP_BYTES // 4
        rows = _with_made_ids(rows, 1 if small else max(4 * engine.cores, source.size // _GROUP_BYTES))
    rows = rows.add(partial(_judged, needs_labels), reason=TEXT, detail=TEXT).drop("problem")
    return Input(name, rows, "label" in columns, unique="id" not in columns)


def read_documents(
    engine: Engine,
    name: str,
    location: str,
    where: str | None,
    settings: ReadSettings,
    *,
    within: Sequence[str] = (),
    keep: Mapping[str, str] | None = None,
    **how: Any,
) -> Input:
    """Read the documents of option `name`. `how` is as for `as_documents`.

    They keep the columns of --keep-columns that they have. They must have those `within`, and those to `keep`, which
    come with a remedy and by default are all of --keep-columns.
    """
    names = settings.tokens_column or settings.text_column, settings.id_column or "id", settings.label_column or "label"
    needed = dict.fromkeys(settings.kept_names, "Check --keep-columns.") if keep is None else dict(keep)
    needed |= dict.fromkeys(within, "Check --within.")
    source = open_table(engine, name, location, [each.lower() for each in names])
    return as_documents(engine, source, name, settings, where, needed=needed, wanted=settings.kept_names, **how)


def read_ids(engine: Engine, location: str, where: str | None, settings: ColumnSettings) -> Rows:
    """Read a table that needs only ids, as `id`, `reason` and `detail`."""
    name = settings.id_column or "id"
    finder = ColumnFinder(open_table(engine, "input", location, [name.lower()]), "input")
    rows = finder.rows({"id": finder.single(name, "Name the ids' column with --id-column.")}, where)

    def judged(batch: Batch) -> Columns:
        reasons = pc.if_else(batch["problem"].is_valid(), "malformed", pc.if_else(batch["id"].is_null(), "no_id", None))
        return {"reason": reasons, "detail": batch["problem"]}

    return rows.add(judged, reason=TEXT, detail=TEXT).drop("problem")


def of_contents(
    engine: Engine, contents: Sequence[Content] | pa.Array, *, casual: bool = True, **more: pa.Array
) -> Input:
    """Take a caller's texts, whose ids are their places. `more` may have their `label` and `tree`."""
    if isinstance(contents, pa.Array):
        contents = contents.cast(TEXTS) if pa.types.is_nested(contents.type) else _as_text(contents)
    else:
        contents = content_column(contents)
    nothing = pa.nulls(len(contents), TEXT)
    table = pa.table({"id": np.arange(len(contents)), "label": nothing, "content": contents, "problem": nothing} | more)
    rows = engine.table(table).add(partial(_judged, False), reason=TEXT, detail=TEXT).drop("problem")
    return Input("input", rows, "label" in more, unique=True, casual=casual)


def as_pairs(source: Source) -> Rows:
    """Return `left_id`, `right_id` and `problem`."""
    finder, remedy = ColumnFinder(source, "pairs"), "A list of pairs needs the columns left_id and right_id."
    return finder.rows({name: finder.single(name, remedy) for name in PAIR_COLUMNS})
