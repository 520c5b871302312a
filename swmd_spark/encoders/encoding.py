"""Encode words in tasks. They get the encoder from this process, and need no access to huggingface.co."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from swmd_spark.columns import TEXT, Batch, Columns, lists_to_matrix, matrix_to_lists
from swmd_spark.encoders.encoder import encode
from swmd_spark.encoders.hub import EncoderFiles
from swmd_spark.engine.base import Engine
from swmd_spark.text.vector_source import Found

_WORDS_A_TASK = 2500  # fewer are done here before the encoder could be sent


def shared_files(engine: Engine, files: EncoderFiles) -> Callable[[], EncoderFiles]:
    """Return a function that finds an encoder's files in a task."""
    if engine.in_process:
        return lambda: files
    shared = [engine.share_file(path) for path in files.paths]
    return lambda: files.at(file.get() for file in shared)


def encode_on(engine: Engine, files: EncoderFiles, words: Sequence[str]) -> Iterator[Found]:
    if engine.in_process or len(words) <= _WORDS_A_TASK:
        yield from encode(files, words, engine.cores if engine.in_process else os.cpu_count() or 1)
        return
    shared = shared_files(engine, files)

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        for found in encode(shared(), batch["word"].to_pylist()):
            yield {"word": found.words, "vector": matrix_to_lists(found.vectors)}

    wave = _WORDS_A_TASK * 4 * engine.cores  # collected at a time, which bounds the driver's heap and shows progress
    for some in (words[first : first + wave] for first in range(0, len(words), wave)):
        rows = engine.table(pa.table({"word": some, "number": np.arange(len(some))}))
        table = rows.group("number", engine.cores, work, {"word": TEXT, "vector": pa.list_(pa.float32())}).collect()
        yield Found(table["word"].to_pylist(), lists_to_matrix(table["vector"]))
