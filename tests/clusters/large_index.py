"""An index whose table of vectors is too large to pass through a JVM with a 1 GiB heap in one piece."""

import hashlib
import json

import numpy as np
import pyarrow.parquet as pq

from tests.commands import in_new_process, write_parquet
from tests.outputs import assert_same_output
from tests.toy import RAW

WORDS, DIMENSIONS, WORDS_A_TEXT = 500_000, 300, 10


def _write_inputs(folder):
    """Write word2vec's binary format, and documents that use each word once. Return the vectors."""
    vectors = np.random.default_rng(0).random((WORDS, DIMENSIONS), np.float32)
    with (folder / "vectors.bin").open("wb") as stream:
        stream.write(f"{WORDS} {DIMENSIONS}\n".encode())
        stream.writelines(f"w{number} ".encode() + vector.tobytes() + b"\n" for number, vector in enumerate(vectors))
    texts = [" ".join(f"w{number}" for number in row) for row in np.arange(WORDS).reshape(-1, WORDS_A_TEXT)]
    write_parquet(folder / "documents.parquet", id=range(len(texts)), text=texts)
    write_parquet(folder / "queries.parquet", id=[0, 1], text=[texts[0], f"w7 w{WORDS - 1}"])
    return vectors


def large_index(folder, hadoop):
    """Write it to HDFS and search it there. Then fetch it with Hadoop's own shell, and check every vector."""
    folder.mkdir()
    vectors, index = _write_inputs(folder), f"{hadoop.uri}/large"
    small_heap = {"conf": ["spark.driver.memory=1g"]}
    documents = {"input": folder / "documents.parquet", "vectors": folder / "vectors.bin", **RAW}
    in_new_process("index", output=index, **documents, **small_heap).checked()
    search = {"queries": folder / "queries.parquet"}
    there = in_new_process("neighbors", index=index, output=folder / "there", **search, **small_heap).checked()

    hadoop.download("large", copy := folder / "index")
    for name, expected in json.loads((copy / "manifest.json").read_text())["files"].items():
        if expected["sha256"]:  # a mapped file has a checksum of its own, and a search warns if that fails
            with (copy / name).open("rb") as stream:
                assert hashlib.file_digest(stream, "sha256").hexdigest() == expected["sha256"], name
    table = pq.read_table(copy / "vectors")
    numbers = [int(word[1:]) for word in table["word"].to_pylist()]
    assert sorted(numbers) == list(range(WORDS))
    assert np.array_equal(table["vector"].combine_chunks().flatten().to_numpy(), vectors[numbers].ravel())
    here = in_new_process("neighbors", index=copy, output=folder / "here", engine="local", **search).checked()
    assert_same_output(here.folder, there.folder)
    assert not here.summary["warnings"]
    size = sum(path.stat().st_size for path in copy.glob("vectors/*"))
    return f"{WORDS:,} words, in a file of {size / 1e6:.0f} MB, read back whole"
