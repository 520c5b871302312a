"""Count the words of each document."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import INT, INTS, LONG, TEXT, TEXTS, Batch, Columns
from swmd_spark.documents.classes import check_classes
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import class_sizes
from swmd_spark.documents.row_counts import RowCounts, check_rejected, count_rows, with_unique_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import WordSettings
from swmd_spark.text import stop_words
from swmd_spark.text.contents import are_texts, as_text, contents_of, text_hash
from swmd_spark.text.language import SAMPLE_CHARACTERS, SAMPLE_TEXTS
from swmd_spark.text.lexicon import TEXT_RULES, TextRules, content_key

KEY_SALT = "key_salt"  # a column that training may add, so that rows with one text can differ in their `key`
_BAG_TYPES = {"words": TEXTS, "counts": INTS, "length": INT, "key": LONG, "text_hash": LONG, "truncated": INT}


class Counted(NamedTuple):
    """An input, every row of which is used or rejected."""

    rows: Rows
    row_counts: RowCounts
    truncated: int
    words: int  # the sum of the used documents' distinct words

    @property
    def used(self) -> Rows:
        return self.rows.where("reason", None)


def stop_words_of(engine: Engine, choice: str | Iterable[str], version: int) -> frozenset[str]:
    """Return the list of a language or a file, or a caller's own. A file called `german` wins over the language."""
    if not isinstance(choice, str):
        return stop_words.of_entries(choice, version)
    if choice == "none":
        return frozenset()
    if choice == "english":
        return stop_words.of_language(choice, version)
    language = stop_words.languages().get(choice.lower())
    if language and not Path(choice).is_file():
        return stop_words.of_language(language, version)
    try:
        return stop_words.of_file(engine.read_text(choice, option_name("stop_words")), version)
    except InputError as error:
        if not choice.isalpha() or Path(choice).is_file():
            raise
        names = ", ".join(sorted(set(stop_words.languages().values())))
        raise InputError(f"{error} These languages have a list: {names}.") from None


def rules_of(engine: Engine, settings: WordSettings, dropped: str | Iterable[str], max_words: int) -> TextRules:
    """Return the rules for new work."""
    return TextRules(stop_words_of(engine, dropped, TEXT_RULES), max_words, keep_case=settings.keep_case)


def bags_of(batch: Batch, rules: TextRules, *, cap: bool) -> dict[str, Any]:
    """Return lists of each row's `words`, `counts`, `reason` and `detail`, and whether it is `truncated`."""
    contents = contents_of(batch["content"])
    reasons = batch["reason"].to_pylist()
    details = batch["detail"].to_pylist()
    whole = [rules.bag(None if reason else content) for content, reason in zip(contents, reasons, strict=True)]
    bags = [rules.cap(*bag) for bag in whole] if cap else whole
    for at, (words, _) in enumerate(bags):
        if not words and not reasons[at]:
            reasons[at] = "empty"
            details[at] = "only punctuation or symbols" if as_text(contents[at]).strip() else "no text"
    cut = np.array([len(bag[0]) < len(uncut[0]) for bag, uncut in zip(bags, whole, strict=True)], np.int32)
    return {
        "words": [words for words, _ in bags],
        "counts": [counts for _, counts in bags],
        "truncated": cut | np.asarray(batch["truncated"]) if "truncated" in batch.schema.names else cut,
        "reason": reasons,
        "detail": details,
    }


def reject_unknown(bags: dict[str, Any], rows: np.ndarray, lack: str, words_of: Callable[[int], list[str]]) -> None:
    """Give a reason to the rows that have words, and none that is known."""
    for row in rows.tolist():
        if not bags["reason"][row]:
            bags["reason"][row] = "no_known_words"
            bags["detail"][row] = f"{lack}: {' '.join(words_of(row)[:20])}"[:200]


def count_words(rows: Rows, rules: TextRules, *, cap: bool) -> Rows:
    """Add each row's bag. With `cap`, long documents are cut now, so that the words cut are never encoded."""

    def work(batch: Batch) -> Columns:
        bags = bags_of(batch, rules, cap=cap)
        keys = np.array(list(map(content_key, bags["words"], bags["counts"])), np.int64)
        return bags | {
            "length": list(map(len, bags["words"])),
            "key": keys ^ np.asarray(batch[KEY_SALT]) if KEY_SALT in batch.schema.names else keys,
            "text_hash": list(map(text_hash, contents_of(batch["content"]))),
        }

    return rows.add(work, **_BAG_TYPES)


def note_contents(rows: Rows, *, sampled: bool) -> Rows:
    """Add what is needed of each content once it is dropped: whether it `is_text`, and its `opening` if `sampled`."""

    def work(batch: Batch) -> Columns:
        content = batch["content"]
        openings = [as_text(each)[:SAMPLE_CHARACTERS] for each in contents_of(content)] if sampled else None
        return {"is_text": are_texts(content), "opening": openings or pa.nulls(len(batch), TEXT)}

    return rows.add(work, is_text=pa.bool_(), opening=TEXT)


def sample_openings(rows: Rows) -> list[str]:
    """Return the starts of some texts, which are the same on every engine."""
    sample = rows.where("reason", None).select("text_hash", "opening").first(SAMPLE_TEXTS, ["text_hash"])
    return sample["opening"].to_pylist()


def read_bags(engine: Engine, source: Input, rules: TextRules, stage: str = "Reading documents") -> Counted:
    """Count the words of an input, and keep all its columns."""
    with engine.stage(stage):
        rows = count_words(source.rows, rules, cap=True).cache()
        row_counts, sums = count_rows(source.name, rows, "truncated", "length")
        check_rejected([row_counts], source.max_rejected)
        with_unique_ids(source, rows)
    return Counted(rows, row_counts, sums["truncated"], sums["length"])


def warn_of_truncation(progress: Progress, truncated: int, rules: TextRules) -> None:
    if truncated:
        limit = option_name("max_words")
        progress.warn(f"{truncated:,} documents were cut to their {rules.max_words:,} most frequent words ({limit}).")


def count_classes(documents: Rows, progress: Progress | None = None) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct labels in order and their shares, having checked that a classifier can learn from them."""
    classes, sizes, rows = class_sizes(documents)
    check_classes(dict(zip(classes.to_pylist(), sizes.tolist(), strict=True)), progress or Progress(), total=rows)
    return classes, sizes / rows
