"""Find the words of a text that training never saw, in the same way for every kind of model.

Words are known by their hashes. One with a digit is ignored, as is the English name of a month or a weekday: dates and
order numbers are always new.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from swmd_spark.arrays import I64, Mask
from swmd_spark.classify.breakdown import CALENDAR_NAMES
from swmd_spark.classify.classifier import slices
from swmd_spark.classify.drift.surging_words import word_hashes
from swmd_spark.classify.leakage import hashed_columns, normalized_hashes
from swmd_spark.columns import (
    BYTES,
    LONG,
    TEXT,
    Batch,
    Columns,
    as_array,
    as_lists,
    as_mask,
    columns_of,
    in_order,
    spelled,
)
from swmd_spark.documents.features import FeatureColumns
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_texts
from swmd_spark.text.terms import SplitTexts

SAMPLE_ROWS = 3000  # more would add little, since the held-out rows are about half as many
_OPENING = 1000  # the characters of a sampled text in which words are counted
_TEXTS_A_TASK = 100_000
_SEVERAL = 0  # stands for the text of a word that more than one has
_DATE_WORDS = "|".join(f"{name}|{name[:3]}" for calendar in CALENDAR_NAMES for name in calendar.split())
_IGNORED = rf"\pN|^(?:{_DATE_WORDS}|sept|tues|thurs)$"


class _Words(NamedTuple):
    """The words of some texts, one after another."""

    distinct: pa.Array
    hashes: I64  # of the distinct ones
    numbers: I64  # of each word, among the distinct ones
    rows: I64  # of each word

    @classmethod
    def of(cls, contents: pa.Array) -> Self:
        split = SplitTexts.of(contents, keep_case=False)
        counted = ~as_mask(pc.match_substring_regex(split.distinct, _IGNORED))[split.numbers]
        return cls(split.distinct, word_hashes(split.distinct), split.numbers[counted], split.rows[counted])


class TrainingWords(NamedTuple):
    """Sorted hashes."""

    every: I64
    in_several_texts: I64  # what a training text would find known, had it been left out (Good, 1953)


def training_words(rows: Rows, count: int) -> TrainingWords:
    """Take about `count` rows with a `content`. Copies of a text count as one."""

    def of_batch(whole: Batch) -> Iterator[Columns]:
        for batch in slices(whole, classes=1):
            words = _Words.of(batch["content"])
            yield _sole_texts(words.hashes, words.numbers, normalized_hashes(batch)[words.rows])

    def merged(_: int, batch: Batch) -> Iterator[Columns]:
        hashes, numbers = np.unique(batch["word"], return_inverse=True)
        yield _sole_texts(hashes, numbers, np.asarray(batch["text"]))

    types = {"word": LONG, "text": LONG}
    tasks = math.ceil(count / _TEXTS_A_TASK)
    table = rows.select("content").map(of_batch, types).group("word", tasks, merged, types).collect()
    hashes = np.asarray(table["word"])
    return TrainingWords(np.sort(hashes), np.sort(hashes[np.asarray(table["text"]) == _SEVERAL]))


def _sole_texts(hashes: I64, numbers: I64, texts: I64) -> Columns:
    """Return each word that occurs, with the one text that has it or else _SEVERAL. `numbers` are into `hashes`."""
    sole = np.zeros(len(hashes), np.int64)
    sole[numbers] = texts
    sole[numbers[sole[numbers] != texts]] = _SEVERAL
    occurs = np.bincount(numbers, minlength=len(hashes)) > 0
    return {"word": hashes[occurs], "text": sole[occurs]}


def draw_rows(rows: Rows, count: int) -> Rows:
    """Keep about SAMPLE_ROWS in every `count` rows, by a hash of the `id`. `draws` would be too slow here."""
    if count <= SAMPLE_ROWS:
        return rows
    highest_hash = 2**64 // count * SAMPLE_ROWS

    def is_drawn(batch: Batch) -> Mask:
        ids = spelled(batch["id"]).fill_null("").cast(BYTES).to_numpy(zero_copy_only=False)
        return np.fromiter(map(xxhash.xxh3_64_intdigest, ids), np.uint64, len(ids)) < np.uint64(highest_hash)

    return rows.filter(is_drawn)


def with_unseen_words(sample: Rows, known_words: I64, features: FeatureColumns) -> pa.Table:
    """Return one of each set of copies in a sample. A row with no text is left out, as it is of the held-out rows.

    In place of its `hashed_columns`, a row gets its number of `copies`, its `words`, the `unseen_words` among them
    and their `unseen_share`.
    """

    def shortened(batch: Batch) -> Columns:
        openings = pc.utf8_slice_codeunits(as_texts(batch["content"]), 0, _OPENING)
        return {"row_hash": normalized_hashes(batch, features), "opening": openings}

    table = sample.add(shortened, row_hash=LONG, opening=TEXT).drop(*hashed_columns(sample)).collect()
    table = table.combine_chunks()  # or else each would compile the pattern again
    table = in_order(table.filter(pc.match_substring_regex(table["opening"], r"[\pL\pN\p{So}]")), ["id"])
    _, first_rows, copies = np.unique(table["row_hash"], return_index=True, return_counts=True)
    order = np.argsort(first_rows)
    table = table.take(first_rows[order])

    words = _Words.of(as_array(table["opening"], TEXT))
    is_known = np.searchsorted(known_words, words.hashes, "right") > np.searchsorted(known_words, words.hashes, "left")
    unseen = ~is_known[words.numbers]
    unseen_counts = np.bincount(words.rows[unseen], minlength=len(table))
    word_counts = np.bincount(words.rows, minlength=len(table))
    added = {
        "copies": copies[order],
        "words": as_lists(words.distinct.take(words.numbers), word_counts),
        "unseen_words": as_lists(words.distinct.take(words.numbers[unseen]), unseen_counts),
        "unseen_share": unseen_counts / word_counts.clip(1),
    }
    return pa.table(columns_of(table.drop_columns(["row_hash", "opening"])) | added)
