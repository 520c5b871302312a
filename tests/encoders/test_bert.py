"""The kernels' forward pass, against the formulas in float64."""

import numpy as np
import pytest
from scipy.special import ndtr, softmax

from swmd_spark.encoders.bert import Bert
from swmd_spark.encoders.weights import Shape
from swmd_spark.kernels.tiles import has_tiles

TOKENS, LAYERS = 50, 2
PRECISIONS = [False, pytest.param(True, marks=pytest.mark.skipif(not has_tiles(), reason="needs AMX"))]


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


def by_the_formulas(weights, shape, ids):
    def dense(values, name):
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(values, name):
        standard = (values - values.mean(1)[:, None]) / np.sqrt(values.var(1)[:, None] + shape.epsilon)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": shape.first_position + np.arange(len(ids)), "token_type": 0 * ids}
    states = sum(weights[f"embeddings.{name}_embeddings.weight"][own].astype(float) for name, own in rows.items())
    states = norm(states, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = (dense(states, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, shape.heads) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, axis=1) @ v for q, k, v in heads])
        states = norm(states + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(states, f"{layer}.intermediate.dense")
        states = norm(states + dense(wide * ndtr(wide), f"{layer}.output.dense"), f"{layer}.output")
    return states


@pytest.mark.parametrize("rounded", PRECISIONS)
@pytest.mark.parametrize(
    ("width", "wide", "shape"),
    [(64, 256, Shape(2, 1e-12, 0)), (128, 96, Shape(2, 0.1, 2)), (78, 100, Shape(3, 1e-5, 0))],
)
def test_states_follow_the_formulas_and_not_the_batch(width, wide, shape, rounded):
    weights, random = random_weights(width, wide), np.random.default_rng(1)
    groups = [random.integers(TOKENS, size=size) for size in [(3, 1), (2, 15), (1, 32), (2, 33), (1, 600), (5, 4)]]
    network = Bert(weights, shape, rounded)
    network(groups[:1])  # in less room than the rest needs
    for ids, states in zip(groups, network(groups), strict=True):
        expected = by_the_formulas(weights, shape, ids[-1])
        assert np.linalg.norm(states[-1] - expected) < (1e-2 if rounded else 2e-6) * np.linalg.norm(expected)
        np.testing.assert_array_equal(network([ids[-1:]])[0][0], states[-1])
