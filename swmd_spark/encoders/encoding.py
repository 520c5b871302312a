"""Encode tokens in tasks. They get the encoder from this process, and need no access to huggingface.co."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import LONG, Batch, Columns, lists_to_matrix, matrix_to_lists
from swmd_spark.encoders.inference import encode
from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.engine.base import Engine
from swmd_spark.engine.threads import usable_cores

_ROWS_A_TASK = 5000  # fewer are done here before the encoder could be sent


def shared_files(engine: Engine, files: EncoderFiles) -> Callable[[], EncoderFiles]:
    """Return a function that finds an encoder's files in a task."""
    if engine.in_process:
        return lambda: files
    shared = [engine.files.share(path) for path in files.paths]
    return lambda: files.at(file.get() for file in shared)


def encode_on(engine: Engine, files: EncoderFiles, rows: Sequence[Tokens]) -> Iterator[tuple[Sequence[Tokens], F32]]:
    """Yield some of the rows at a time, with their vectors."""
    if engine.in_process or len(rows) <= _ROWS_A_TASK:
        yield from encode(files, rows, engine.cores if engine.in_process else usable_cores())
        return
    shared = shared_files(engine, files)

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        for some, vectors in encode(shared(), batch["tokens"].to_pylist()):
            yield {"tokens": some, "vector": matrix_to_lists(vectors)}

    types = {"tokens": pa.list_(LONG), "vector": pa.list_(pa.float32())}
    wave = _ROWS_A_TASK * 2 * engine.cores  # collected at a time, which bounds the driver's heap and shows progress
    for first in range(0, len(rows), wave):
        some = rows[first : first + wave]
        numbered = engine.table(pa.table({"tokens": pa.array(some, types["tokens"]), "number": np.arange(len(some))}))
        table = numbered.group("number", engine.cores, work, types).collect()
        yield list(map(tuple, table["tokens"].to_pylist())), lists_to_matrix(table["vector"])
