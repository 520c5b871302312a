"""The passages of an index, for `search`: as Parquet for any reader, and as blocks that a search maps."""

import functools
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import Types, as_batch, positions
from swmd_spark.documents import metadata
from swmd_spark.engine.base import Engine, Held
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import block_count_of, large_block_count_of
from swmd_spark.search.passages.block import block_file
from swmd_spark.search.passages.reader import WORD_CODE_TYPES, Passages, passage_types, words_of
from swmd_spark.search.passages.sources import (
    BlockFiles,
    BlockSource,
    BuiltBlocks,
    PassageCorpus,
    SharedBlocks,
    SharedFile,
    selected_block,
)
from swmd_spark.search.segment import PASSAGE_BLOCKS, Segment
from swmd_spark.search.stored import Stored, warn_of_damage
from swmd_spark.storage.output import Draft

_PASSAGES = "passages"
_WORD_CODES = "passage_words"
_PASSAGE_BYTES = 450  # with its context, and without its words
_BYTES_A_WORD = 4


def write_passages(engine: Engine, draft: Draft, passages: Passages) -> None:
    if not passages.count:
        return
    row_bytes = _PASSAGE_BYTES + _BYTES_A_WORD * passages.words // passages.count
    passages.rows.in_files(passages.count, ["id"], row_bytes).write(draft.place / _PASSAGES)
    draft.write_table(_WORD_CODES, pa.table(passages.word_codes))
    folder = draft.place / PASSAGE_BLOCKS
    count_blocks = large_block_count_of if engine.files.reaches(folder) else block_count_of
    count = count_blocks(passages.count, passages.words)
    engine.files.write(passages.rows, count, functools.partial(block_file, engine.share(passages.word_codes)), folder)


def live_passages(engine: Engine, stored: Stored, where: str | None = None, more: Types | None = None) -> Passages:
    """Read from Parquet the passages that count, with the codes of their words and of no others.

    `where` is a filter that `stored` could not take, and `more` are further columns.
    """
    rows = stored.rows(engine, passage_types(stored.types) | (more or {}), _PASSAGES)
    rows = (metadata.filtered(engine, rows, where) if where else rows).cache()
    return Passages.measure(rows, _codes_of(rows, stored.segments))


def _codes_of(rows: Rows, segments: Sequence[Segment]) -> pa.RecordBatch:
    tables = [segment.saved.table(_WORD_CODES) for segment in segments if segment.saved.parts(_WORD_CODES)]
    codes = as_batch(pa.concat_tables(tables) if tables else {}, WORD_CODE_TYPES)
    words = words_of(rows).sort()
    return codes.take(positions(words.filter(pc.is_in(words, codes["word"])), codes["word"]))


def passage_corpus(engine: Engine, stored: Stored, where: str | None = None) -> PassageCorpus:
    """Return the stored blocks. They are built again if one is damaged, or for a filter that `stored` cannot take."""
    blocks = None if where or not stored.is_mapped else _stored_blocks(engine, stored)
    if blocks is None:
        blocks = BuiltBlocks(engine, live_passages(engine, stored, where))
    return PassageCorpus(blocks, stored.types, sum(segment.details["passage_count"] for segment, _ in stored.parts))


def _stored_blocks(engine: Engine, stored: Stored) -> BlockSource | None:
    files = [(file, selection) for segment, selection in stored.parts for file in segment.saved.files(PASSAGE_BLOCKS)]
    if engine.files.too_large_to_share([(file.place, file.size) for file, _ in files]):
        apart = BlockFiles([file.place for file, _ in files], engine.share([selection for _, selection in files]))
        if all(file.is_present() for file, _ in files) and apart.are_intact(engine):
            return apart
        warn_of_damage(engine, str(stored.segments[0].saved.place))
        return None

    held = []
    for segment, selection in stored.parts:
        checked = segment.checked_files(PASSAGE_BLOCKS)
        if checked is None:
            warn_of_damage(engine, str(segment.saved.place))
            return None
        if engine.is_local:
            held += [Held(selected_block(file, selection)) for file in checked]
    if engine.is_local:
        return SharedBlocks(held)
    return SharedBlocks([SharedFile(engine.files.share(file.place), engine.share(own)) for file, own in files])
