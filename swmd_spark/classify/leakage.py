"""Recognise the rows that a model was trained on, so that they are kept out of its scores.

Rows are known by their text and features. Ids say nothing: an export may change them, and two files may both count
from 1.
"""

import unicodedata
from collections.abc import Callable

import numpy as np

from swmd_spark.arrays import I64, Mask
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.model import Model
from swmd_spark.columns import LONG, Batch, Columns, as_mask
from swmd_spark.documents.features import FEATURES, FeatureColumns, feature_hashes
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import Content, as_text, contents_of, text_hash

# Tells which rows of a batch, by their `content` and any FEATURES, were in training. It can go into a task.
TrainingRowTest = Callable[[Batch], Mask]


def _normalized_hash(content: Content) -> int:
    """Return a hash that letter case, spacing and Unicode form do not change."""
    return text_hash(" ".join(unicodedata.normalize("NFKC", as_text(content)).casefold().split()))


def _row_hashes(batch: Batch, hash_of: Callable[[Content], int], features: FeatureColumns) -> I64:
    hashes = np.array([hash_of(content) for content in contents_of(batch["content"])], np.int64)
    return hashes ^ feature_hashes(batch, features) if features else hashes


def normalized_hashes(batch: Batch, features: FeatureColumns = ()) -> I64:
    """Return hashes that are equal for copies of a row, from its `hashed_columns`."""
    return _row_hashes(batch, _normalized_hash, features)


def hashed_columns(rows: Rows) -> list[str]:
    return [name for name in ("content", FEATURES) if name in rows.types]


def hashes_of(documents: Rows, features: FeatureColumns = ()) -> I64:
    """Return the sorted hashes of an input's labelled rows.

    With features, those of the texts alone are there too, for the blend's `sparse/`, which is a model by itself.
    """

    def work(batch: Batch) -> list[Columns]:
        usable = as_mask(batch["reason"].is_null()) & as_mask(batch["label"].is_valid())
        return [{"text_hash": np.unique(normalized_hashes(batch.filter(usable), own))} for own in {(), features}]

    hashes = documents.select(*hashed_columns(documents), "label", "reason").map(work, {"text_hash": LONG})
    return np.unique(hashes.collect()["text_hash"].to_numpy())


def training_row_test(engine: Engine, model: Model) -> TrainingRowTest | None:
    """Return None for a model that has no record of its rows."""
    if model.training_hashes is not None:
        return _hash_test(engine, model.training_hashes, _normalized_hash, model.feature_columns)
    if model.vote:  # an index or an older model, whose documents have the hashes of their exact texts
        hashes = model.vote.corpus.rows(engine).select("text_hash").collect()["text_hash"]
        return _hash_test(engine, np.unique(hashes.drop_null().to_numpy()), text_hash)
    return None


def possible_training_row_test(engine: Engine, linear: LinearClassifier) -> TrainingRowTest:
    """For a model that has no record: only a text with a word that it never saw is surely not a training row."""
    shared = engine.share(linear)

    def test(batch: Batch) -> Mask:
        classifier = shared.get()
        rules = classifier.rules
        bags = (rules.cap(*rules.bag(content)) for content in contents_of(batch["content"]))
        return np.array([(classifier.weights.columns(words) >= 0).all() for words, _ in bags], bool)

    return test


def _hash_test(
    engine: Engine, sorted_hashes: I64, hash_of: Callable[[Content], int], features: FeatureColumns = ()
) -> TrainingRowTest:
    shared = engine.share(sorted_hashes)

    def test(batch: Batch) -> Mask:
        known = shared.get()
        hashes = _row_hashes(batch, hash_of, features)
        return np.searchsorted(known, hashes, "right") > np.searchsorted(known, hashes, "left")

    return test
