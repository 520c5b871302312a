"""Find the words of a text that training never saw, in the same way for every kind of model.

Words are known by their hashes. One with a digit is ignored: dates and order numbers are always new.
"""

import math
import zlib
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64, Mask
from swmd_spark.classify.classifier import slices
from swmd_spark.classify.leakage import hashed_columns, normalized_hashes
from swmd_spark.columns import DOUBLE, LONG, TEXTS, Batch, Columns, as_lists, as_mask, in_order
from swmd_spark.documents.features import FeatureColumns
from swmd_spark.documents.sampling import draws
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_texts
from swmd_spark.text.terms import SplitTexts

SAMPLE_ROWS = 3000  # more would add little, since the held-out rows are about half as many
_OPENING = 1000  # the characters of a sampled text in which unseen words are counted
_TEXTS_A_TASK = 100_000
_SEVERAL = 0  # stands for the text of a word that more than one has
_DRAWS = 2**63


class _Words(NamedTuple):
    """The words of some texts, one after another."""

    distinct: pa.Array
    hashes: I64  # of the distinct ones
    numbers: I64  # of each word, among the distinct ones
    rows: I64  # of each word

    @classmethod
    def of(cls, contents: pa.Array) -> Self:
        split = SplitTexts.of(contents, keep_case=False)
        hashes = np.fromiter(map(zlib.crc32, split.distinct.cast(pa.binary()).to_pylist()), np.int64)
        counted = ~as_mask(pc.match_substring_regex(split.distinct, r"\pN"))[split.numbers]
        return cls(split.distinct, hashes, split.numbers[counted], split.rows[counted])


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


def sample_texts(engine: Engine, rows: Rows, count: int, known_words: I64, features: FeatureColumns) -> pa.Table:
    """Draw about SAMPLE_ROWS of `count` rows by their `id`, and keep one of each set of copies. Blank texts go too.

    In place of its `hashed_columns`, a row gets its `unseen_words` and their `unseen_share` of all its words.
    """
    shared = engine.share(known_words)

    def work(batch: Batch) -> Columns:
        words = _Words.of(pc.utf8_slice_codeunits(as_texts(batch["content"]), 0, _OPENING))
        known = shared.get()
        is_known = np.searchsorted(known, words.hashes, "right") > np.searchsorted(known, words.hashes, "left")
        unseen = ~is_known[words.numbers]
        unseen_counts = np.bincount(words.rows[unseen], minlength=len(batch))
        return {
            "row_hash": normalized_hashes(batch, features),
            "unseen_words": as_lists(words.distinct.take(words.numbers[unseen]), unseen_counts),
            "unseen_share": unseen_counts / np.bincount(words.rows, minlength=len(batch)).clip(1),
        }

    if count > SAMPLE_ROWS:
        highest_draw = _DRAWS // count * SAMPLE_ROWS
        rows = rows.filter(lambda batch: draws(batch, 0) < highest_draw)
    rows = rows.filter(_has_text).add(work, row_hash=LONG, unseen_words=TEXTS, unseen_share=DOUBLE)
    table = in_order(rows.drop(*hashed_columns(rows)).collect(), ["id"])
    _, first_rows = np.unique(table["row_hash"], return_index=True)
    return table.take(np.sort(first_rows)).drop_columns("row_hash")


def _has_text(batch: Batch) -> Mask:
    """Feature columns can label a row that has none, but no such row is held out."""
    return as_mask(pc.match_substring_regex(as_texts(batch["content"]), r"[\pL\pN\p{So}]"))
