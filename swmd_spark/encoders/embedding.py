"""Embed whole texts, in tasks. They get the encoder from this process, and need no access to huggingface.co."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import BYTES, LONG, Batch, Columns, as_mask, columns_of, lengths_of, matrix_to_bytes
from swmd_spark.encoders.encoder import embed
from swmd_spark.encoders.encoding import shared_files
from swmd_spark.encoders.hub import EncoderFiles
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_text, contents_of

EMBEDDING = np.float16  # of the column `embedding`
_BATCH_ROWS = 10_000
_SECONDS_A_WORD, _WORDS_A_WINDOW = 3e-4, 100  # rough, for sizing tasks


def with_embeddings(engine: Engine, rows: Rows, files: EncoderFiles, windows: int) -> Rows:
    """Add `embedding` to rows whose words have been counted. A text that has only stop words gets one too."""

    def sizes(batch: Batch) -> list[Columns]:
        words = lengths_of(batch["counts"]).clip(3, windows * _WORDS_A_WINDOW).sum()
        return [{"texts": [len(batch)], "words": [words]}]

    def work(_: int, whole: Batch) -> Iterator[Columns]:
        """A text may have any number of copies, so the rows go on in small batches."""
        texts = [as_text(content) for content in contents_of(whole["content"])]
        wanted = as_mask(pc.equal(whole["reason"].fill_null("empty"), "empty")) & [bool(t.strip()) for t in texts]
        numbers = {text: number for number, text in enumerate(dict.fromkeys(compress(texts, wanted)))}
        found = pa.nulls(0, BYTES)
        if numbers:
            found = matrix_to_bytes(embed(shared(), list(numbers), 1, windows).astype(EMBEDDING))
        places = pa.array([numbers.get(text) for text in texts], LONG, mask=~wanted)
        for span in (slice(first, first + _BATCH_ROWS) for first in range(0, len(whole), _BATCH_ROWS)):
            yield columns_of(whole[span]) | {"embedding": found.take(places[span])}

    with engine.stage("Encoding texts"):
        shared, parts = shared_files(engine, files), rows.select("counts").map(sizes, {"texts": LONG, "words": LONG})
        texts, words = (sum(column.to_pylist()) for column in parts.collect().columns)
        tasks = engine.tasks_for(words * _SECONDS_A_WORD, texts)
        rows = rows.group("text_hash", tasks, work, rows.types | {"embedding": BYTES}).keep()  # equal texts meet
        rows.totals(["reason"])
    return rows
