"""The BERT backend, against the formulas in float64. scripts/encoders compares it with sentence-transformers."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import ndtr, softmax

from swmd_spark.encoders.bert_graph import quantise
from swmd_spark.encoders.hub import find_files
from swmd_spark.encoders.inference import load
from tests.encoders.test_hub import PIECES, write_tokenizer

TOKENS = 50
LAYERS = 2
HEADS = 2
EPSILON = 0.01


def random_weights(width, wide):
    random, weights = np.random.default_rng(width), {}
    for name, rows in {"word": TOKENS, "position": 602, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(size=(rows, width))
    dense = dict.fromkeys(("self.query", "self.key", "self.value", "output.dense"), (width, width))
    dense = {f"attention.{name}": shape for name, shape in dense.items()}
    dense |= {"intermediate.dense": (wide, width), "output.dense": (width, wide)}
    norms = ["embeddings"]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        for name, shape in dense.items():
            weights[f"{layer}.{name}.weight"] = random.normal(size=shape) / shape[1] ** 0.5
            weights[f"{layer}.{name}.bias"] = random.normal(size=shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"] = random.normal(1, 0.3, (2, width))
    return {name: value.astype(np.float32) for name, value in weights.items()}


def by_the_formulas(weights, first_position, ids):
    def dense(values, name):
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(values, name):
        standard = (values - values.mean(1)[:, None]) / np.sqrt(values.var(1)[:, None] + EPSILON)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": first_position + np.arange(len(ids)), "token_type": 0 * ids}
    states = sum(weights[f"embeddings.{name}_embeddings.weight"][own].astype(float) for name, own in rows.items())
    states = norm(states, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = (dense(states, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, axis=1) @ v for q, k, v in heads])
        states = norm(states + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(states, f"{layer}.intermediate.dense")
        states = norm(states + dense(wide * ndtr(wide), f"{layer}.output.dense"), f"{layer}.output")
    return states


def write_bert(folder, weights=None, model_type="bert", pieces=PIECES):
    write_tokenizer(folder, pieces)
    save_file(weights or random_weights(64, 128), folder / "model.safetensors")
    config = {"model_type": model_type, "hidden_act": "gelu", "num_attention_heads": HEADS, "layer_norm_eps": EPSILON}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 602}))
    return folder


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 3e-6), ("int8", 0.05)])
@pytest.mark.parametrize(
    ("model_type", "width", "wide", "stored_as"),
    [("bert", 64, 256, np.float32), ("roberta", 128, 97, ml_dtypes.bfloat16), ("bert", 78, 100, np.float16)],
)
def test_states_follow_the_formulas_and_not_the_batch(
    tmp_path, model_type, width, wide, stored_as, precision, tolerance
):
    stored = {name: value.astype(stored_as) for name, value in random_weights(width, wide).items()}
    write_bert(tmp_path, {f"{model_type}.{name}": value for name, value in stored.items()}, model_type)
    encoder = load(find_files(str(tmp_path), precision))
    weights = {name: value.astype(float) for name, value in stored.items()}
    random = np.random.default_rng(1)
    for size in [(3, 2), (2, 15), (2, 33), (1, 600), (70, 4)]:
        ids = random.integers(2, TOKENS, size=size)
        states = encoder.forward(ids)[-1]
        expected = by_the_formulas(weights, 2 if model_type == "roberta" else 0, ids[-1])
        assert np.linalg.norm(states - expected) < tolerance * np.linalg.norm(expected)
        np.testing.assert_array_equal(encoder.forward(ids[-1:])[0], states)


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_of_int8_products_can_saturate_16_bits(seed):
    matrix = np.random.default_rng(seed).normal(seed - 2, size=(64, 500)).astype(np.float32)
    matrix[:, 0] = 0
    rounded, scales = quantise(matrix)
    pairs = rounded.astype(int).reshape(32, 2, 500)
    assert 255 * max(pairs.clip(min=0).sum(axis=1).max(), -pairs.clip(max=0).sum(axis=1).min()) < 2**15
    assert (np.abs(rounded * scales - matrix) <= 0.5001 * scales).all()
