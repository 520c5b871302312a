"""The forward pass of a BERT or RoBERTa encoder from its safetensors file, for encoders that come without ONNX.

Words are a few tokens long, so NumPy is nearly as fast as PyTorch, and spares its gigabytes.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.errors import InputError

_FIRST_POSITION = {"bert": 0, "roberta": 2, "xlm-roberta": 2}
_TAIL = [each / math.tau**0.5 for each in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)]
_CHUNK = 1 << 15  # values, whose temporary arrays stay in the processor's cache


def check_architecture(config: Mapping[str, Any], name: str) -> None:
    kind = config.get("model_type")
    variant = config.get("hidden_act"), config.get("position_embedding_type", "absolute")
    if kind not in _FIRST_POSITION or variant != ("gelu", "absolute"):
        raise InputError(
            f"The encoder {name} is of the type {kind}, which is read only in ONNX form, and it has no model.onnx. "
            "Write one with `optimum-cli export onnx`, and give its folder as hf:FOLDER."
        )


class Bert:
    """Maps token ids (sentences × tokens, with no padding) to output states (sentences × tokens × d)."""

    def __init__(self, weights: Path, config: Path) -> None:
        from safetensors.numpy import load_file

        self._config = json.loads(config.read_bytes())
        check_architecture(self._config, str(weights))
        self._first_position = _FIRST_POSITION[self._config["model_type"]]
        self._weights = {_plain_name(name): np.asarray(value, np.float32) for name, value in load_file(weights).items()}

    def __call__(self, ids: I64) -> F32:
        tables = [self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")]
        states = tables[0][ids] + tables[1][self._first_position + np.arange(ids.shape[1])] + tables[2][0]
        states = self._normalised(states, "embeddings")
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            states = self._added(
                states, self._attention(states, f"{layer}.attention.self"), f"{layer}.attention.output"
            )
            wide = self._dense(states, f"{layer}.intermediate.dense")
            states = self._added(states, _gelu(wide), f"{layer}.output")
        return states

    def _dense(self, values: F32, name: str) -> F32:
        product = values.reshape(-1, values.shape[-1]) @ self._weights[f"{name}.weight"].T
        return (product + self._weights[f"{name}.bias"]).reshape(*values.shape[:-1], -1)

    def _normalised(self, values: F32, name: str) -> F32:
        spread = np.sqrt(values.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        standard = (values - values.mean(axis=-1, keepdims=True)) / spread
        return standard * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]

    def _added(self, states: F32, change: F32, name: str) -> F32:
        return self._normalised(states + self._dense(change, f"{name}.dense"), name)

    def _attention(self, states: F32, name: str) -> F32:
        heads = (*states.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(states, f"{name}.{part}").reshape(heads).swapaxes(1, 2) for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return (shares @ value).swapaxes(1, 2).reshape(states.shape)


def _gelu(values: F32) -> F32:
    """Return x Φ(x) in place, by Abramowitz and Stegun's 26.2.17, to 1e-7. SciPy's Φ would be half of the time."""
    flat = values.reshape(-1)
    for x in np.split(flat, range(_CHUNK, len(flat), _CHUNK)):
        size = np.abs(x)
        t = 1 / (1 + 0.2316419 * size)
        tail = t * _TAIL[0]
        for coefficient in _TAIL[1:]:
            tail += coefficient
            tail *= t
        tail *= np.exp(-0.5 * np.square(size.clip(max=12)))  # past that are only slow subnormal numbers
        np.subtract(np.maximum(x, 0), size * tail, out=x)
    return flat.reshape(values.shape)


def _plain_name(name: str) -> str:
    """Drop the prefix of a model with a head, and the old spellings of a layer norm's parameters."""
    return name.removeprefix("bert.").removeprefix("roberta.").replace(".gamma", ".weight").replace(".beta", ".bias")
