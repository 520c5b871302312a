"""Static models of model2vec and sentence-transformers: a text's embedding is the mean of its tokens' vectors."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.pieces import read_tokenizer, unknown_tokens
from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.encoders.weights import read_json, read_tensors

_MODEL2VEC_TOKENS = 512  # its default limit


class StaticEncoder:
    """Each format follows its own library: model2vec drops unknown tokens, and sentence-transformers keeps them."""

    precisions: ClassVar[tuple[str, ...]] = ("float32",)
    is_static: ClassVar[bool] = True

    @staticmethod
    def patterns(folder: Path) -> list[str]:
        places = [each["path"] for each in read_json(folder / "modules.json") if "StaticEmbedding" in each["type"]]
        if not places and read_json(folder / "config.json").get("model_type") == "model2vec":
            places = ["."]
        return [Path(place, name).as_posix() for place in places for name in ("model.safetensors", "tokenizer.json")]

    @staticmethod
    def find(folder: Path) -> list[Path]:
        paths = [folder / name for name in StaticEncoder.patterns(folder)]
        if not paths or not all(path.is_file() for path in paths):
            return []
        return [*paths, *folder.glob("config.json")]

    def __init__(self, files: EncoderFiles) -> None:
        self._tokenizer = read_tokenizer(files)
        tensors = read_tensors(files.weights)
        if "embeddings" in tensors:
            config = read_json(files.paths[2]) if len(files.paths) > 2 else {}
            self._max_tokens = config.get("max_length", _MODEL2VEC_TOKENS)
            self._dropped = unknown_tokens(self._tokenizer)
            table = np.asarray(tensors["embeddings"], np.float32)[tensors.get("mapping", slice(None))]
            table = table * np.asarray(tensors.get("weights", 1), np.float32).reshape(-1, 1)
        else:
            self._max_tokens = (read_json(files.tokenizer).get("truncation") or {}).get("max_length")
            self._dropped = set()
            table = tensors["embedding.weight"]
        self._table = np.ascontiguousarray(table[:, : files.pipeline.dimensions], np.float32)

    def encode_texts(self, texts: Sequence[str], prompt: str) -> F32:
        encodings = self._tokenizer.encode_batch_fast([prompt + text for text in texts], add_special_tokens=False)
        rows = (encoding.ids[: self._max_tokens] for encoding in encodings)
        return mean_rows(self._table, [[token for token in row if token not in self._dropped] for row in rows])

    def encode_tokens(self, rows: Sequence[Tokens]) -> F32:
        return mean_rows(self._table, rows)

    def token_vectors(self) -> F32:
        return self._table


def mean_rows(table: F32, rows: Sequence[Sequence[int]]) -> F32:
    """Return the mean of a table's vectors for each row of token ids, or zeros for an empty one."""
    from scipy.sparse import csr_array  # slow to import

    counts = np.array([len(row) for row in rows])
    tokens = np.fromiter(chain.from_iterable(rows), np.int64)
    weights = np.repeat(1 / counts.clip(1), counts).astype(np.float32)
    return csr_array((weights, tokens, np.append(0, np.cumsum(counts))), shape=(len(rows), len(table))) @ table
