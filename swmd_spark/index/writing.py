"""Write one segment of an index: a whole index, or a change to one."""

import base64
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from swmd_spark.columns import Batch
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import ADDITION, APPENDS, INDEX
from swmd_spark.index.passages import write_passages
from swmd_spark.index.texts import write_texts
from swmd_spark.index.words import write_words
from swmd_spark.kernels import warming
from swmd_spark.search.blocks import SearchBlock
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.passages.reader import Passages
from swmd_spark.search.segment import LAYOUT
from swmd_spark.search.stored import BATCH
from swmd_spark.storage import mapped
from swmd_spark.storage.manifest import write_manifest
from swmd_spark.storage.output import Draft
from swmd_spark.transport.metric import Metric


class Contents(NamedTuple):
    """The documents of a new segment, in each form that an index stores."""

    distance: Distance  # that has prepared them
    corpus: Corpus
    texts: Rows | None = None
    batch: str | None = None
    passages: Passages | None = None


class Identity(NamedTuple):
    """What is settled when an index is built. `StoredIndex` has a property for each field."""

    build: str
    model: str
    voting: dict[str, Any]
    text_columns: tuple[str, ...]
    passages: dict[str, Any] | None


def write_index(
    engine: Engine, draft: Draft, contents: Contents, identity: Identity, batches: Sequence[str] | None = None
) -> None:
    """Write a whole index. A compacted one has the documents of several `batches`."""
    details = _write_documents(engine, draft, contents)
    if batches is not None:
        details["batches"] = list(batches)
    write_words(draft, contents.distance)
    draft.reserve(APPENDS)
    schema = pa.schema({name: kind for name, kind in contents.corpus.types.items() if name != BATCH})
    details["schema"] = base64.b64encode(schema.serialize()).decode()
    write_manifest(draft, INDEX, contents.distance.write(draft) | details | identity._asdict())


def write_addition(engine: Engine, draft: Draft, index: StoredIndex, contents: Contents, removed: pa.Array) -> None:
    """Write the folder that is to stand at an index's `next_place`. It takes the `removed` ids out of the index."""
    details = _write_documents(engine, draft, contents)
    contents.distance.write_added(draft)
    write_words(draft, contents.distance, len(contents.distance.lexicon.words))
    if len(removed):
        draft.write_table("deleted", pa.table({"id": removed}))
        details["removed"] = len(removed)
        if not contents.corpus.count:
            details["batches"] = []
    write_manifest(draft, ADDITION, {"follows": index.segments[-1].saved.fingerprint} | details)


def _write_documents(engine: Engine, draft: Draft, contents: Contents) -> dict[str, Any]:
    """Write the tables that have a row for each document, and return their details for the manifest."""
    corpus = contents.corpus
    if corpus.has_lists:
        warming.prepare("lists")
    corpus.write(draft)
    if corpus.count:
        if contents.texts is not None:
            write_texts(draft, contents.texts, corpus)
        folder = draft.place / "blocks"
        count = corpus.large_block_count if engine.files.reaches(folder) else corpus.block_count()
        block_file = functools.partial(_block_file, contents.distance.shared_metric(engine))
        engine.files.write(corpus.rows(engine), count, block_file, folder)
    if contents.passages:
        write_passages(engine, draft, contents.passages)
    return {
        "documents": corpus.count,
        "words": corpus.words,
        "passage_count": contents.passages.count if contents.passages else 0,
        "labelled": corpus.labelled,
        "removed": 0,
        "batch": contents.batch,
        "batches": [contents.batch or ""],
        "layout": LAYOUT,
        "checksums": True,
        "commit_marker": True,
    }


def _block_file(metric: Shared[Metric], batch: Batch) -> Iterator[bytes]:
    return mapped.pieces(SearchBlock.of(metric.get(), batch, lasting=True).arrays())
