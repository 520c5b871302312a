"""Turn a user's table, or a caller's texts, into documents, and reject the rows that no job can use."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import TEXT, TEXTS, Batch, Columns, as_mask, spelled
from swmd_spark.documents.column_finder import ColumnFinder, as_valid_text, cells_as_text
from swmd_spark.documents.content_ids import with_content_ids
from swmd_spark.documents.features import (
    FEATURES,
    FeatureColumns,
    FeatureTable,
    check_type,
    label_as_feature,
    with_features,
)
from swmd_spark.documents.label_layout import detect_layout, with_standard_labels
from swmd_spark.documents.reading import UserTable, open_table
from swmd_spark.documents.text_columns import join_columns
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows, Source
from swmd_spark.errors import InputError
from swmd_spark.io import delimited
from swmd_spark.io.headers import name_key
from swmd_spark.options import option_name
from swmd_spark.settings.inputs import DEFAULT_TEXT_COLUMN, ColumnSettings, ReadSettings
from swmd_spark.settings.limits import LONGEST_TEXT, MOST_TOKENS
from swmd_spark.text.contents import Content, as_literal, content_column, excess

C = TypeVar("C", bound=ColumnSettings)
PAIR_COLUMNS = ("left_id", "right_id")


@dataclass(frozen=True)
class Input:
    """Documents as `id`, `label` (NULL if there is none), `content` (text or tokens), `reason` and `detail`.

    A row with a `reason` is already rejected. The user's own columns, if any are wanted, are in the metadata.
    """

    name: str  # of its option
    rows: Rows
    labelled: bool
    unique: bool = False  # whether the ids are known to be
    skip_text_checks: bool = False  # of coverage, language and truncation, which mean little for a few queries
    representative: bool = True  # or else its rows are the odd ones of a larger input, and are not held against it
    max_rejected: float = 1.0  # the share of the rows, past which the job is refused
    text_columns: tuple[str, ...] = ()  # that `content` was made from, if it is text and they have names
    feature_columns: FeatureColumns = ()  # if there are any, the rows also have FEATURES

    def subset(self, rows: Rows) -> "Input":
        """Return some of the rows. The limit on rejects is about the whole input, so it does not apply to them."""
        return replace(self, rows=rows, max_rejected=1.0)


def read_documents(
    engine: Engine,
    name: str,
    location: str,
    where: str | None,
    settings: ReadSettings,
    *,
    within: Sequence[str] = (),
    keep: Mapping[str, str] | None = None,
    remembered: tuple[str, ...] = (),
    **how: Any,
) -> Input:
    """Read the documents of option `name`. `remembered` is as for `open_documents`, and `how` as for `as_documents`.

    They keep those of the settings' kept columns that they have. They must have the columns `within`, and those to
    `keep`, which come with a remedy and by default are all the kept columns.
    """
    if keep is None:
        keep = dict.fromkeys(settings.metadata_names, f"Check {option_name('keep_columns')}.")
    needed = {**keep, **dict.fromkeys(within, f"Check {option_name('within')}.")}
    source, settings = open_documents(engine, name, location, settings, remembered)
    documents = as_documents(
        engine, source, name, settings, where, needed=needed, wanted=settings.metadata_names, **how
    )
    return replace(documents, max_rejected=settings.max_rejected)


def open_documents(
    engine: Engine, name: str, location: str, settings: C, remembered: tuple[str, ...] = ()
) -> tuple[UserTable, C]:
    """Open a table of documents, and return it with the settings that name its text.

    If they name none, it is in the columns that a model or an index has `remembered`, or in `text`. Several remembered
    columns come first, unless the table has none of them. A single one serves only if the table has no `text`.
    """

    def opened(chosen: C) -> UserTable:
        expected = [*chosen.content_names, chosen.id_column or "id", chosen.label_column or "label"]
        return open_table(engine, name, location, [column.lower() for column in expected])

    if settings.text_column or settings.tokens_column or remembered in ((), settings.text_names):
        return opened(settings), settings
    as_remembered = replace(settings, text_column=remembered)
    choices = [as_remembered, settings] if len(remembered) > 1 else [settings, as_remembered]
    for choice in choices:
        with suppress(InputError):  # such as a header that was not found; the last line raises what still holds
            table = opened(choice)
            finder = ColumnFinder(table, name)
            if not any(map(finder.has, choice.text_names)):
                continue
            if choice is settings and name_key(remembered[0]) != DEFAULT_TEXT_COLUMN and finder.has(remembered[0]):
                engine.progress.warn(
                    f"The column {DEFAULT_TEXT_COLUMN!r} of {option_name(name)} is read, though the model or index "
                    f"was built from {remembered[0]!r}. Choose one with {option_name('text_column')}."
                )
            return table, choice
    return opened(as_remembered), as_remembered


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
    text_option: str = "text_column",
    features: FeatureColumns = (),
) -> Input:
    """With a `tree_column`, the rows also have a `tree`. `needed` and `wanted` are as for `ColumnFinder.metadata`.

    The `features` are those of a model, or else have only their names.
    """
    finder = ColumnFinder(source, name)
    found = finder.content(settings, text_option)
    contents = {"content": found[0]} if len(found) == 1 else {f"content_{at}": each for at, each in enumerate(found)}
    columns = contents | _find_columns(finder, settings, needs_labels, tree_column)
    metadata = finder.metadata(needed or {}, wanted, columns)
    found_features = find_features(source, name, features, columns.get("label"))
    cells = {f"feature_{at}": each for at, each in enumerate(found_features)}
    rows = finder.rows(columns | cells, where, spread=spread, metadata=metadata)
    rows = _with_content(rows, settings, list(contents))
    if features:
        surveyed = finder.rows(cells, where, spread=spread)
        rows, features = with_features(rows, surveyed, dict(zip(cells, features, strict=True)), name, engine.progress)
    if tree_column:
        rows = rows.add(lambda batch: {"tree": spelled(batch["tree"])}, tree=TEXT)
    if "label" in columns:
        labels = finder.rows({"label": columns["label"]}, where, spread=False)
        layout = detect_layout(labels, settings.label_separator, option_name(name) if needs_labels else None)
        rows = with_standard_labels(rows, layout)
    else:
        rows = rows.add(lambda _: {}, label=TEXT)
    if "id" not in columns:
        rows = with_content_ids(rows, source.size, engine.cores)
    return Input(
        name,
        _with_reasons(rows, needs_labels),
        labelled="label" in columns,
        unique="id" not in columns,
        text_columns=settings.text_names,
        feature_columns=features,
    )


def of_contents(
    engine: Engine,
    contents: Sequence[Content] | pa.Array,
    *,
    skip_text_checks: bool = True,
    max_rejected: float = 1.0,
    text_columns: tuple[str, ...] = (),
    features: FeatureTable | None = None,
    **more: pa.Array,
) -> Input:
    """Take a caller's texts, whose ids are their places. `more` may have their `label`, `tree` and metadata."""
    if not isinstance(contents, pa.Array):
        contents = content_column(contents)
    elif pa.types.is_nested(contents.type):
        contents = contents.cast(TEXTS)
    else:
        contents = as_valid_text(contents)
    if features:
        more[FEATURES] = features.values
    nothing = pa.nulls(len(contents), TEXT)
    table = pa.table({"id": np.arange(len(contents)), "label": nothing, "content": contents, "problem": nothing} | more)
    rows = _with_reasons(engine.table(table), needs_labels=False)
    return Input(
        "input",
        rows,
        labelled="label" in more,
        unique=True,
        skip_text_checks=skip_text_checks,
        max_rejected=max_rejected,
        text_columns=text_columns,
        feature_columns=features.columns if features else (),
    )


def read_ids(engine: Engine, location: str, where: str | None, settings: ColumnSettings) -> Rows:
    """Read a table that needs only ids, as `id`, `reason` and `detail`."""
    name = settings.id_column or "id"
    finder = ColumnFinder(open_table(engine, "input", location, [name.lower()]), "input")
    rows = finder.rows({"id": _find_ids(finder, name)}, where)

    def reject(batch: Batch) -> Columns:
        no_id = pc.if_else(batch["id"].is_null(), "no_id", None)
        return {"reason": pc.if_else(batch["problem"].is_valid(), "malformed", no_id), "detail": batch["problem"]}

    return rows.add(reject, reason=TEXT, detail=TEXT).drop("problem")


def as_pairs(source: Source) -> Rows:
    """Return `left_id`, `right_id` and `problem`."""
    finder = ColumnFinder(source, "pairs")
    remedy = "A list of pairs needs the columns left_id and right_id."
    return finder.rows({name: finder.single(name, remedy) for name in PAIR_COLUMNS})


def _find_columns(
    finder: ColumnFinder, settings: ColumnSettings, needs_labels: bool, tree_column: str | None
) -> dict[str, str]:
    """Return the user's column for each standard one that the input has, besides the content."""
    columns = {}
    if settings.id_column is not None or finder.has("id"):
        columns["id"] = _find_ids(finder, settings.id_column or "id")
    label_column = settings.label_column or "label"
    if needs_labels or finder.has(label_column):
        columns["label"] = finder.labels(label_column)
    if tree_column:
        columns["tree"] = finder.single(tree_column, f"Check {option_name('tree_column')}.")
    return columns


def find_features(source: Source, input_name: str, features: FeatureColumns, label: str | None = None) -> list[str]:
    """Return a table's own name for each feature column. None of those to train on may be its `label`."""
    finder = ColumnFinder(source, input_name)
    found = []
    for feature in features:
        own = finder.single(feature.name, feature.remedy)
        check_type(feature.name, source.types[own], input_name)
        if own == label and feature.kind is None:
            raise label_as_feature(feature.name)
        found.append(own)
    return found


def _find_ids(finder: ColumnFinder, name: str) -> str:
    return finder.single(name, f"Name the ids' column with {option_name('id_column')}.")


def _with_content(rows: Rows, settings: ColumnSettings, names: Sequence[str]) -> Rows:
    """Make `content`, which is all that later steps know of the columns that a row's text came from."""
    if settings.tokens_column:
        return rows.add(lambda _: {}, content=TEXTS)
    if len(names) == 1:
        return rows.add(lambda batch: {"content": as_valid_text(batch["content"])}, content=TEXT)

    def join(batch: Batch) -> Columns:
        return {"content": join_columns([cells_as_text(batch[name]) for name in names])}

    return rows.add(join, content=TEXT).drop(*names)


def _with_reasons(rows: Rows, needs_labels: bool) -> Rows:
    """Replace `problem` with `reason` and `detail`."""
    return rows.add(partial(_reject_unusable, needs_labels), reason=TEXT, detail=TEXT).drop("problem")


def _reject_unusable(needs_labels: bool, batch: Batch) -> Columns:
    """Give each unusable row the first reason that applies. A content that is too long is dropped."""
    content = batch["content"]
    too_long = _too_long(content)
    cut_short = as_mask(pc.match_substring(batch["problem"], f": {delimited.TOO_LONG}: "))
    faults = {
        "malformed": as_mask(batch["problem"].is_valid()) & ~cut_short,
        "no_id": as_mask(batch["id"].is_null()),
        "no_label": as_mask(batch["label"].is_null()) & needs_labels,
        "too_long": too_long | cut_short,
    }
    reasons: list[str | None] = [None] * len(batch)
    details = batch["problem"].to_pylist()
    for row in np.flatnonzero(np.any(list(faults.values()), axis=0)):
        reasons[row] = next(reason for reason, rows in faults.items() if rows[row])
        value = content[row].as_py()
        if not details[row] and value is not None:
            details[row] = f"{excess(value)}; split the document" if too_long[row] else as_literal(value)[:200]
    if too_long.any():
        content = pc.if_else(too_long, None, content)
    columns = {"content": content, "reason": pa.array(reasons, TEXT), "detail": details}
    if FEATURES in batch.schema.names:  # or else they would answer for the row
        columns[FEATURES] = pc.if_else(pc.is_null(columns["reason"]), batch[FEATURES], None)
    return columns


def _too_long(content: pa.Array) -> Mask:
    if pa.types.is_list(content.type):
        return as_mask(pc.greater(pc.list_value_length(content), MOST_TOKENS))
    if content.type != TEXT:  # a caller's mixture of texts and tokens, which has been checked
        return np.zeros(len(content), bool)
    by_bytes = as_mask(pc.greater(pc.binary_length(content), LONGEST_TEXT))  # free, and rules out nearly every batch
    return as_mask(pc.greater(pc.utf8_length(content), LONGEST_TEXT)) if by_bytes.any() else by_bytes
