"""Write the layers of a BERT encoder as an ONNX graph, with its matrix products in float32 or in int8.

ONNX Runtime's own dynamic quantisation has one scale for a whole batch, so a text's vector would depend on its batch.
Here each token has its own scale, which is also more accurate:

    x W ≈ (s ⊗ t) ∘ (round(x / s) · round(W / t)),    s = max |x| / 127 for each token, t for each column of W
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from swmd_spark.arrays import F32, I8

_ONNX_RUNTIME = "com.microsoft"  # the domain of its fused operators
_OPSET = 20
_IR_VERSION = 9
_ZERO_POINT = np.uint8(128)  # x86 multiplies unsigned activations by signed weights
_TINY = np.float32(1e-20)  # keeps a scale above 0


def build_graph(
    weights: Mapping[str, np.ndarray], *, heads: int, epsilon: float, int8: bool, attention_bias: bool
) -> bytes:
    """Return a serialised model from `embeddings` to output states, both texts × tokens × d.

    With `attention_bias`, an input of that name (1 × heads × tokens × tokens) is added to the attention scores.
    """
    graph = _BertGraph(weights, heads, epsilon, int8, "attention_bias" if attention_bias else "")
    states = graph.layer_norm(graph.flattened("embeddings"), "embeddings")
    for number in range(sum(name.endswith(".intermediate.dense.bias") for name in weights)):
        states = graph.layer(states, f"encoder.layer.{number}")
    states = graph.add("Reshape", states, graph.add("Shape", "embeddings"))
    inputs = {"embeddings": ["texts", "tokens", graph.width]}
    if attention_bias:
        inputs["attention_bias"] = [1, heads, "tokens", "tokens"]
    return graph.serialised(inputs, states)


def quantise(matrix: F32) -> tuple[I8, F32]:
    """Return a matrix (inputs × outputs) in int8, and each column's scale.

    AVX2 without VNNI adds the products of rows 2i and 2i + 1 in 16 bits, which saturate. The scales keep the sum of
    two such weights within ±128, and 255 × 128 < 2¹⁵. So the integer product is exact on every processor.
    """
    pair_sums = matrix[:-1:2] + matrix[1::2]
    scales = np.maximum(np.abs(matrix).max(axis=0), np.abs(pair_sums).max(axis=0)) / np.float32(127) + _TINY
    return np.rint(matrix / scales).astype(np.int8), scales


class _Graph:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_ONNX_RUNTIME, 1)]
        self._model = helper.make_model(helper.make_graph([], "bert", [], []), opset_imports=opsets)
        self._model.ir_version = _IR_VERSION

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is a name, "" for none, or a constant."""
        return self.add_outputs(1, operator, *inputs, **attributes)[0]

    def add_outputs(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        nodes = self._model.graph.node
        outputs = [f"{operator}_{len(nodes)}_{number}" for number in range(count)]
        nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def serialised(self, inputs: Mapping[str, Any], output: str) -> bytes:
        """`inputs` has the shape of each."""
        for name, shape in inputs.items():
            self._model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        self._model.graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None))
        return self._model.SerializeToString()

    def _constant(self, value: Any) -> str:
        constants = self._model.graph.initializer
        name = f"constant_{len(constants)}"
        constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


class _BertGraph(_Graph):
    """Between the attention steps, states have a row for each token of the batch."""

    def __init__(self, weights: Mapping[str, np.ndarray], heads: int, epsilon: float, int8: bool, bias: str) -> None:
        super().__init__()
        self._weights = weights
        self._heads = heads
        self._epsilon = epsilon
        self._int8 = int8
        self._attention_bias = bias
        self.width = len(weights["embeddings.LayerNorm.weight"])
        self._by_text = self.add("Concat", self.add("Shape", "embeddings", end=2), [-1], axis=0)
        if int8:
            self._zero_points = self.add("Expand", _ZERO_POINT, self.add("Shape", self.flattened("embeddings"), end=1))

    def flattened(self, states: str) -> str:
        return self.add("Reshape", states, [-1, self.width])

    def layer_norm(self, states: str, name: str) -> str:
        gain = self._tensor(f"{name}.LayerNorm.weight")
        shift = self._tensor(f"{name}.LayerNorm.bias")
        return self.add("LayerNormalization", states, gain, shift, epsilon=self._epsilon)

    def layer(self, states: str, name: str) -> str:
        attended = self._attention(states, f"{name}.attention.self")
        attended = self._linear(attended, f"{name}.attention.output.dense")
        states = self.layer_norm(self.add("Add", states, attended), f"{name}.attention.output")
        hidden = self.add("Gelu", self._linear(states, f"{name}.intermediate.dense"))
        output = self._linear(hidden, f"{name}.output.dense")
        return self.layer_norm(self.add("Add", states, output), f"{name}.output")

    def _attention(self, states: str, name: str) -> str:
        parts = [f"{name}.{part}" for part in ("query", "key", "value")]
        joined = self.add("Reshape", self._linear(states, *parts), self._by_text)
        query, key, value = self.add_outputs(3, "Split", joined, axis=2, num_outputs=3)
        inputs = [query, key, value, "", "", self._attention_bias]
        return self.flattened(self.add("MultiHeadAttention", *inputs, num_heads=self._heads, domain=_ONNX_RUNTIME))

    def _linear(self, states: str, *names: str) -> str:
        """Apply one linear layer, or several side by side."""
        matrix = np.concatenate([self._tensor(f"{name}.weight") for name in names]).T
        bias = np.concatenate([self._tensor(f"{name}.bias") for name in names])
        product = self._int8_product(states, matrix) if self._int8 else self.add("MatMul", states, matrix)
        return self.add("Add", product, bias)

    def _int8_product(self, states: str, matrix: F32) -> str:
        largest = self.add("ReduceMax", self.add("Abs", states), [1], keepdims=0)
        token_scales = self.add("Max", self.add("Mul", largest, np.float32(1 / 127)), _TINY)
        rounded_states = self.add("QuantizeLinear", states, token_scales, self._zero_points, axis=0)
        rounded_matrix, column_scales = quantise(matrix)
        inputs = [rounded_states, rounded_matrix, np.float32(1), column_scales, _ZERO_POINT]
        product = self.add("MatMulIntegerToFloat", *inputs, domain=_ONNX_RUNTIME)
        return self.add("Mul", product, self.add("Unsqueeze", token_scales, [1]))

    def _tensor(self, name: str) -> F32:
        return np.asarray(self._weights[name], np.float32)
