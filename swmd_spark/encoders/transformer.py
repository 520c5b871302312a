"""What all transformer backends share: tokenising, batching, pooling and the Dense layers after it."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.encoders.weights import read_tensors, reading

_ACTIVATIONS: dict[str, Callable[[F32], F32]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: values.clip(min=0),
    "Sigmoid": lambda values: (1 + np.tanh(values / 2)) / 2,
}


def start_session(model: bytes, external_data: Mapping[str, np.ndarray] | None = None) -> Any:
    """Load an ONNX model into ONNX Runtime. Each call runs on its caller's thread, and threads share the session."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its official builds would report to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors are raised too
    if external_data:
        contents = list(external_data.values())
        options.add_external_initializers_from_files_in_memory(list(external_data), contents, list(map(len, contents)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class TransformerEncoder(ABC):
    """A batch holds rows of one length. Nothing is padded, so no result depends on its batch."""

    is_static: ClassVar[bool] = False
    batch_tokens = 384  # whose states stay in a core's cache

    def __init__(self, files: EncoderFiles) -> None:
        self._files = files
        self._pipeline = files.pipeline
        dense_paths = files.paths[len(files.paths) - len(files.pipeline.dense) :]
        self._dense_weights = [read_tensors(path) for path in dense_paths]

    @abstractmethod
    def forward(self, ids: I64) -> F32:
        """Map ids (texts × tokens) to states (texts × tokens × d), or to embeddings if the network pools by itself."""

    def encode_texts(self, texts: Sequence[str], prompt: str) -> F32:
        pieces = Pieces(self._files, prompt)
        return self._encode_rows([pieces.of_text(text) for text in texts], pieces.prompt_tokens)

    def encode_tokens(self, rows: Sequence[Tokens]) -> F32:
        pieces = Pieces(self._files, self._pipeline.default_prompt)
        return self._encode_rows([pieces.row_of(tokens) for tokens in rows], pieces.prompt_tokens)

    def _encode_rows(self, rows: list[list[int]], prompt_tokens: int) -> F32:
        rows = [row or [0] for row in rows]
        order = np.argsort([len(row) for row in rows], kind="stable")
        parts = []
        for length, equal in itertools.groupby((rows[number] for number in order), len):
            ids = np.array(list(equal), np.int64)
            size = max(1, self.batch_tokens // length)
            for first in range(0, len(ids), size):
                with reading(self._files.weights):
                    output = self.forward(ids[first : first + size])
                parts.append(output if output.ndim == 2 else self._pooled(output, prompt_tokens))
        return np.vstack(parts, dtype=np.float32)[np.argsort(order), : self._pipeline.dimensions]

    def _pooled(self, states: F32, prompt_tokens: int) -> F32:
        vectors = self._pipeline.pooling.pool(states, prompt_tokens)
        for layer, weights in zip(self._pipeline.dense, self._dense_weights, strict=True):
            if layer.normalize_input:
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            # Unlike BLAS, einsum adds up a row's terms in the same order whatever the number of rows.
            vectors = np.einsum("ni,oi->no", vectors, np.asarray(weights["linear.weight"], np.float32))
            vectors = _ACTIVATIONS[layer.activation](vectors + np.asarray(weights.get("linear.bias", 0), np.float32))
        return vectors
