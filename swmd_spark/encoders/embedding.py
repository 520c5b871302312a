"""Embed whole texts, in tasks. They get the encoder from this process, and need no access to huggingface.co."""

from collections.abc import Iterator
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64
from swmd_spark.columns import BYTES, LONG, Batch, Columns, as_mask, columns_of, lengths_of, matrix_to_bytes
from swmd_spark.encoders.encoder import embed
from swmd_spark.encoders.encoding import shared_files
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.pipeline import Role
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.vector_cache import VectorCache, capacity_bytes
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_text, contents_of

EMBEDDING = np.float16  # of the column `embedding`
_BATCH_ROWS = 10_000
_SECONDS_A_WORD = 3e-4  # these four are rough, for sizing tasks and the cache
_WORDS_READ = 100
_WORDS_A_PASSAGE = 30
_CACHED_BYTES = 1024
_FEWEST_CACHED = 8  # a single request does not wait for the disk


def with_embeddings(
    engine: Engine, rows: Rows, files: EncoderFiles, role: Role = None, max_tokens: int | None = None
) -> Rows:
    """Add `embedding` to rows whose words have been counted. Each distinct text is encoded once, unless it is cached.

    A job that would overflow the cache adds nothing to it, since it would only evict other jobs' texts and its own.
    With `max_tokens`, a transformer reads that much of a text, in passages. Without, it reads as far as it can.
    """

    def sizes(batch: Batch) -> list[Columns]:
        words = lengths_of(batch["counts"]).clip(3, _WORDS_READ)
        return [{"texts": [len(batch)], "words": [words.sum()], "passages": [(1 + words // _WORDS_A_PASSAGE).sum()]}]

    def work(_: int, whole: Batch) -> Iterator[Columns]:
        """A text may have any number of copies, so the rows go on in small batches."""
        texts = [as_text(content) for content in contents_of(whole["content"])]
        is_usable = as_mask(pc.equal(whole["reason"].fill_null("empty"), "empty"))
        wanted = is_usable & [bool(text.strip()) for text in texts]
        numbers = {text: number for number, text in enumerate(dict.fromkeys(compress(texts, wanted)))}
        found = pa.nulls(0, BYTES)
        if numbers:
            found = matrix_to_bytes(_embeddings(shared(), list(numbers), role, max_tokens, store=store))
        places = pa.array([numbers.get(text) for text in texts], LONG, mask=~wanted)
        for first in range(0, len(whole), _BATCH_ROWS):
            span = slice(first, first + _BATCH_ROWS)
            yield columns_of(whole[span]) | {"embedding": found.take(places[span])}

    with engine.stage("Encoding texts"):
        shared = shared_files(engine, files)
        parts = rows.select("counts").map(sizes, dict.fromkeys(("texts", "words", "passages"), LONG)).collect()
        text_count, word_count, passage_count = (sum(column.to_pylist()) for column in parts.columns)
        store = text_count >= _FEWEST_CACHED and passage_count <= capacity_bytes() // _CACHED_BYTES
        tasks = engine.tasks_for(word_count * _SECONDS_A_WORD, text_count)
        rows = rows.group("text_hash", tasks, work, rows.types | {"embedding": BYTES}).cache()  # equal texts meet
        rows.totals(["reason"])
    return rows


def _embeddings(
    files: EncoderFiles, texts: list[str], role: Role, max_tokens: int | None, *, store: bool
) -> np.ndarray:
    if files.backend.is_static or files.distilled:
        return embed(files, texts, 1, role).astype(EMBEDDING)
    if max_tokens is None:
        return _cached_embeddings(files, texts, role, store=store)
    pieces = Pieces(files, files.pipeline.prompt(role))
    passages = [pieces.passages(text, max_tokens) for text in texts]
    vectors = _cached_embeddings(files, list(chain.from_iterable(passages)), role, store=store)
    starts = np.cumsum([0, *map(len, passages)])
    embeddings = vectors[starts[:-1]]
    for number, own in enumerate(passages):
        if len(own) > 1:
            embeddings[number] = _pooled(vectors[starts[number] : starts[number + 1]], own)
    return embeddings


def _pooled(vectors: np.ndarray, passages: list[str]) -> F64:
    """Return the mean of some passages' embeddings, weighted by their lengths, at unit length."""
    mean = np.average(vectors.astype(np.float64), axis=0, weights=[len(passage) for passage in passages])
    return mean / max(float(np.linalg.norm(mean)), 1e-30)


def _cached_embeddings(files: EncoderFiles, texts: list[str], role: Role, *, store: bool) -> np.ndarray:
    cache = VectorCache("texts", files.digest() + files.pipeline.prompt(role), EMBEDDING)
    vectors = cache.read(texts)
    if missing := [text for text in dict.fromkeys(texts) if text not in vectors]:
        encoded = embed(files, missing, 1, role).astype(EMBEDDING)
        if store:
            cache.write(missing, encoded)
        vectors.update(zip(missing, encoded, strict=True))
    return np.array([vectors[text] for text in texts], EMBEDDING)
