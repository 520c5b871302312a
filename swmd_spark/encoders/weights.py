"""The weights of a BERT or RoBERTa encoder by their names in PyTorch, from a safetensors or an ONNX file."""

import mmap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.errors import InputError

Weights = Mapping[str, np.ndarray]

_FIRST_POSITION = {"bert": 0, "roberta": 2, "xlm-roberta": 2}
# Field numbers in onnx.proto: of a model, a graph, a node and a tensor.
_GRAPH = 7
_NODE, _INITIALIZER = 1, 5
_INPUT, _OUTPUT, _OPERATOR = 1, 2, 4
_DIMENSIONS, _TYPE, _NAME, _BYTES = 1, 2, 8, 9
_FLOAT = 1


class Shape(NamedTuple):
    """What the weights do not say of their network."""

    heads: int
    epsilon: float
    first_position: int

    @classmethod
    def of(cls, config: Mapping[str, Any], name: str) -> "Shape":
        check_architecture(config, name)
        return cls(
            config["num_attention_heads"], float(config["layer_norm_eps"]), _FIRST_POSITION[config["model_type"]]
        )

    @classmethod
    def usual(cls, weights: Weights) -> list["Shape"]:
        """Return those of BERT and of RoBERTa, with each usual size of a head."""
        width = weights["embeddings.word_embeddings.weight"].shape[1]
        return [cls(width // size, *rest) for rest in ((1e-12, 0), (1e-5, 2)) for size in (32, 64) if width % size == 0]


def check_architecture(config: Mapping[str, Any], name: str) -> None:
    kind = config.get("model_type")
    variant = config.get("hidden_act"), config.get("position_embedding_type", "absolute")
    if kind not in _FIRST_POSITION or variant != ("gelu", "absolute"):
        raise InputError(
            f"The encoder {name} is of the type {kind}, which is read only in ONNX form, and it has no model.onnx. "
            "Write one with `optimum-cli export onnx`, and give its folder as hf:FOLDER."
        )


def from_safetensors(path: Path) -> Weights:
    from safetensors.numpy import load_file

    return {_plain_name(name): value for name, value in load_file(path).items()}


def from_onnx(path: Path) -> Weights:
    """Map the float32 tensors that the file itself holds. A layer's matrix has lost its name, and takes its bias's.

    The onnx package would read the file whole, and most of a multilingual encoder is tokens that a job never meets.
    """
    with path.open("rb") as stream:
        graph = _fields(_fields(memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)))[_GRAPH][0])
    tensors = {
        str(tensor[_NAME][0], "utf-8"): np.frombuffer(tensor[_BYTES][0], "<f4").reshape(tensor[_DIMENSIONS])
        for tensor in map(_fields, graph[_INITIALIZER])
        if tensor[_TYPE] == [_FLOAT] and tensor[_BYTES]
    }
    factors = {}
    for node in map(_fields, graph[_NODE]):
        inputs, outputs = ([str(name, "utf-8") for name in node[field]] for field in (_INPUT, _OUTPUT))
        if node[_OPERATOR] == [b"MatMul"] and inputs[1] in tensors:
            factors[outputs[0]] = tensors[inputs[1]].T
        elif node[_OPERATOR] == [b"Add"]:
            for bias, product in (inputs, inputs[::-1]):
                if bias.endswith(".bias") and product in factors:
                    tensors[f"{bias.removesuffix('.bias')}.weight"] = factors[product]
    return {_plain_name(name): value for name, value in tensors.items()}


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """Return the values of a protocol buffer's fields: whole numbers, and otherwise bytes."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _number(message, at)
        size, at = _number(message, at) if key & 7 in (0, 2) else ({1: 8, 5: 4}[key & 7], at)
        if key & 7 == 0:
            fields[key >> 3].append(size)
        else:
            fields[key >> 3].append(message[at : (at := at + size)])
    return fields


def _number(message: memoryview, at: int) -> tuple[int, int]:
    """Return a varint, and where it ends."""
    value = shift = 0
    while (byte := message[at]) & 0x80:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1


def _plain_name(name: str) -> str:
    """Drop the prefix of a model with a head, and the old spellings of a layer norm's parameters."""
    name = name.removeprefix("0.auto_model.").removeprefix("bert.").removeprefix("roberta.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")
