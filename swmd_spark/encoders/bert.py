"""BERT, RoBERTa, DistilBERT and MPNet models with safetensors weights, on ONNX Runtime in float32 or int8."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xxhash

from swmd_spark.arrays import F32, I64
from swmd_spark.cache import cache_folder
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.transformer import TransformerEncoder, start_session
from swmd_spark.encoders.weights import read_json, read_tensors

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "mpnet")
_FILES = ("model.safetensors", "tokenizer.json", "config.json")
_PREFIXES = ("0.auto_model.", "bert.", "roberta.", "distilbert.", "mpnet.")  # of a model that was saved with a head
# Parts of tensors' names, and what BERT calls them.
_BERT_NAMES = {
    ".gamma": ".weight",
    ".beta": ".bias",
    # DistilBERT
    "transformer.layer": "encoder.layer",
    "q_lin": "self.query",
    "k_lin": "self.key",
    "v_lin": "self.value",
    "out_lin": "output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
    # MPNet
    "attn.q": "self.query",
    "attn.k": "self.key",
    "attn.v": "self.value",
    "attn.o": "output.dense",
    "attention.LayerNorm": "attention.output.LayerNorm",
}
_PADDING = 1  # the padding token's id and position, in the models whose positions start at 2
_GRAPHS_KEPT = 15
_CHECKSUM_BYTES = 8


class BertEncoder(TransformerEncoder):
    """The input embeddings are looked up here, and the layers run in the graph of `bert_graph.py`."""

    precisions: ClassVar[tuple[str, ...]] = ("int8", "float32")

    @staticmethod
    def patterns(folder: Path) -> list[str]:
        return ["model.safetensors"] if _is_supported(read_json(folder / "config.json")) else []

    @staticmethod
    def find(folder: Path) -> list[Path]:
        paths = [folder / name for name in _FILES]
        return paths if all(path.is_file() for path in paths) and BertEncoder.patterns(folder) else []

    def __init__(self, files: EncoderFiles) -> None:
        super().__init__(files)
        self._session = start_session(_cached_graph(files))
        weights = _read_weights(files, lambda name: ".layer." not in name)
        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = np.asarray(weights["embeddings.position_embeddings.weight"], np.float32)
        if (token_types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            self._positions = self._positions + np.asarray(token_types[0], np.float32)
        self._relative_bias = weights.get("encoder.relative_attention_bias.weight")

    def forward(self, ids: I64) -> F32:
        length = ids.shape[1]
        positions = np.arange(length)
        if self._pipeline.first_position:
            positions = np.cumsum(ids != _PADDING, axis=1) * (ids != _PADDING) + _PADDING
        inputs = {"embeddings": np.asarray(self._words[ids], np.float32) + self._positions[positions]}
        if self._relative_bias is not None:
            by_head = np.asarray(self._relative_bias, np.float32).T
            inputs["attention_bias"] = by_head[None, :, _relative_buckets(length)]
        return self._session.run(None, inputs)[0]

    def token_vectors(self) -> F32:
        return np.asarray(self._words, np.float32)


def _cached_graph(files: EncoderFiles) -> bytes:
    """Building a graph takes a second, so the last few are kept on disk, each after its checksum."""
    builder = b"".join((resources.files(__package__) / name).read_bytes() for name in ("bert.py", "bert_graph.py"))
    folder = cache_folder("graphs")
    path = folder / f"{files.content_hash[:32]}-{files.precision}-{xxhash.xxh3_64_hexdigest(builder)}"
    with suppress(OSError), path.open("rb") as stream:
        checksum = stream.read(_CHECKSUM_BYTES)
        graph = stream.read()
        if checksum == xxhash.xxh3_64_digest(graph):
            return graph
    graph = _graph(files)
    with suppress(OSError):
        for old in sorted(folder.iterdir(), key=lambda each: -each.stat().st_mtime)[_GRAPHS_KEPT:]:
            old.unlink()
        path.touch(0o600)  # a model may be private
        path.write_bytes(xxhash.xxh3_64_digest(graph) + graph)
    return graph


def _graph(files: EncoderFiles) -> bytes:
    from swmd_spark.encoders.bert_graph import build_graph  # onnx is slow to import

    config = read_json(files.paths[2])
    return build_graph(
        _read_weights(files, lambda name: "_embeddings." not in name),
        heads=config.get("num_attention_heads") or config["n_heads"],
        epsilon=float(config.get("layer_norm_eps", 1e-12)),
        int8=files.precision == "int8",
        attention_bias=config["model_type"] == "mpnet",
    )


def _read_weights(files: EncoderFiles, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    return {_bert_name(name): tensor for name, tensor in read_tensors(files.weights, wanted).items()}


def _is_supported(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in MODEL_TYPES
        and config.get("hidden_act", config.get("activation")) == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and not config.get("auto_map")  # the model has code of its own
    )


def _bert_name(name: str) -> str:
    for prefix in _PREFIXES:
        name = name.removeprefix(prefix)
    for part, bert_part in _BERT_NAMES.items():
        name = name.replace(part, bert_part)
    return name


def _relative_buckets(length: int) -> I64:
    """Return MPNet's bucket for each query and key: 16 on each side, exact up to 8 and then logarithmic up to 128."""
    offsets = np.arange(length) - np.arange(length)[:, None]
    starts = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]  # from 8 on, ⌈8 × √2ⁿ⌉
    return 16 * (offsets > 0) + np.searchsorted(starts, np.abs(offsets), side="right")
