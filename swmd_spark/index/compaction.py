"""The two halves of a compaction: gather what still counts, and remove the folders that held it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swmd_spark.arrays import I32
from swmd_spark.columns import INTS, TEXT, Batch, Columns, as_lists, lengths_of
from swmd_spark.engine.base import Engine
from swmd_spark.errors import SwmdError
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import (
    APPENDS,
    INDEX,
    commit_marker,
    commits_of,
    origin_of,
    segment_numbers,
    segment_place,
)
from swmd_spark.index.passages import live_passages
from swmd_spark.index.texts import TEXTS_TABLE, text_types
from swmd_spark.index.writing import Contents
from swmd_spark.io.places import Place
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.stored import BATCH, Stored
from swmd_spark.storage import scratch
from swmd_spark.storage.journal import SUCCESS
from swmd_spark.storage.manifest import MANIFEST, manifest_of
from swmd_spark.storage.output import SUMMARY, read_summary, to_json


def is_compact(index: StoredIndex) -> bool:
    """Tell whether a compaction wrote the only segment, and all its mapped files are sound."""
    segment, *later = index.segments
    return not later and segment.number > 0 and segment.passes_full_check()


def live_contents(engine: Engine, index: StoredIndex) -> Contents:
    """Return the documents that count, with only the words that may stay.

    Only Parquet is read, which has checksums, so that damaged mapped files are built again.
    """
    stored = index.stored(engine)
    batch_type = {BATCH: TEXT} if any(index.batches) else {}
    rows = stored.rows(engine, stored.types | batch_type).cache()
    texts = stored.rows(engine, text_types(stored.types) | batch_type, TEXTS_TABLE)
    first, *later = (segment.saved for segment in index.segments)
    distance = Distance.read(first, later)
    used = np.asarray(rows.entries("word_ids"))
    retained = np.union1d(used, _learned_words(engine, index, stored, distance)).astype(np.int32)
    shared = engine.share(retained)

    def renumbered(batch: Batch) -> Columns:
        numbers = np.searchsorted(shared.get(), np.asarray(batch["word_ids"].flatten())).astype(np.int32)
        return {"word_ids": as_lists(numbers, lengths_of(batch["word_ids"]))}

    corpus = Corpus.measure(rows, bool(index.total("labelled")))
    corpus = replace(corpus, documents=rows.add(renumbered, word_ids=INTS))
    passages = live_passages(engine, stored, more=batch_type) if index.passage_settings else None
    return Contents(_with_only(distance, retained), corpus, texts, passages=passages)


def _learned_words(engine: Engine, index: StoredIndex, stored: Stored, distance: Distance) -> I32:
    """Return the words that stay for the sake of their learned weights, even if no document has them.

    A word of a deleted or replaced document does not, since the model may have learned it from that very text.
    """
    if distance.parameters is None:
        return np.empty(0, np.int32)
    weights = distance.parameters.weights
    if not index.total("removed"):
        return np.arange(len(weights), dtype=np.int32)
    # A weight of 1 is that of any unknown word. Under idf, it is also that of a word that was cut from a long text.
    weighted = np.flatnonzero(weights != 1)
    every_document = replace(stored, with_removed=True).rows(engine, {"word_ids": INTS})
    return np.setdiff1d(weighted, np.asarray(every_document.entries("word_ids"))).astype(np.int32)


def _with_only(distance: Distance, words: I32) -> Distance:
    """Return the distance that has only some words, given by their numbers in ascending order."""
    lexicon = distance.lexicon
    lexicon = replace(lexicon, words=[lexicon.words[at] for at in words.tolist()], vectors=lexicon.vectors[words])
    parameters = distance.parameters
    if parameters is not None:
        parameters = replace(parameters, weights=parameters.weights[words[words < len(parameters.weights)]])
    return replace(distance, lexicon=lexicon, parameters=parameters)


def remove_replaced(index: StoredIndex, drafts: Sequence[Place]) -> None:
    """Remove all that a compaction has replaced. If that is cut short, it can be done again.

    The `drafts` are of changes that began before it, which may hold deleted texts and can never be committed.
    """
    place = index.place
    base = index.segments[0]
    summary = read_summary(base.saved.place)
    contents = sorted({*read_summary(place).get("contents", ()), *summary.get("contents", ())})
    folders = [place / name for name in contents if name not in (APPENDS, MANIFEST, SUMMARY, SUCCESS)]
    folders += [segment_place(place, number) for number in segment_numbers(place) if number < base.number]
    folders = [folder for folder in folders if folder.exists()]
    if not base.number:
        return
    if folders:
        index.require_standing()
        pointer = {"compacted": base.number, "origin": origin_of(index.manifest) or base.saved.fingerprint}
        (place / MANIFEST).write(to_json(manifest_of(INDEX, pointer, {})))
        (place / SUMMARY).write(to_json(summary | {"contents": contents}))  # the first one named unknown words
    for folder in folders:
        (folder / SUCCESS).delete()
        folder.delete()
        if folder.exists():
            raise SwmdError(f"{folder} cannot be removed. Mend that, and compact the index again.")
    for draft in drafts:
        scratch.discard(draft)
    for build, number in commits_of(place):
        if build == index.build and number < base.number:
            commit_marker(place, build, number).delete()
