"""The forward pass of a BERT or RoBERTa encoder, on this package's kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.encoders.weights import Shape, Weights
from swmd_spark.kernels.simd import aligned
from swmd_spark.kernels.tiles import SIDE
from swmd_spark.kernels.transformer import Heads, Operand, add_projection, attend, normalise, project


class _Dense(NamedTuple):
    panels: Operand
    bias: F32


class _Norm(NamedTuple):
    gain: F32
    shift: F32


class _Layer(NamedTuple):
    joined: _Dense  # gives the queries, keys and values
    attended: _Dense
    attended_norm: _Norm
    widening: _Dense
    narrowing: _Dense
    norm: _Norm


class _Room:
    """The arrays that one pass works in."""

    def __init__(self, rows: int, layer: _Layer, size: int) -> None:
        self.rows, rows, kind = rows, rows + 2 * SIDE, layer.joined.panels.dtype.type
        width, joined, wide = (len(dense.bias) for dense in (layer.attended, layer.joined, layer.widening))
        self.states, self.block = aligned(rows * width, np.float32), aligned(SIDE * SIDE, np.float32)
        self.narrow, self.wide = aligned(rows * max(width, joined // 3), kind), aligned(rows * max(joined, wide), kind)
        self.heads = Heads.of(self.wide, rows, joined, size)


class Bert:
    """Maps arrays of token ids (texts × tokens, with no padding) to output states (texts × tokens × d).

    If it is `rounded`, the factors of each product of matrices are bfloat16. That needs `tiles.has_tiles()`.
    """

    def __init__(self, weights: Weights, shape: Shape, rounded: bool) -> None:
        self._weights, self._shape, self._rounded = weights, shape, rounded
        self._words, positions, kinds = (
            weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        self._positions = np.add(positions[shape.first_position :], kinds[0], dtype=np.float32)
        self._width = self._words.shape[1]
        self._head_size = _whole(self._width // shape.heads)
        self._first_norm = self._norm("embeddings")
        count = sum(name.endswith(".intermediate.dense.bias") for name in weights)
        self._layers = [self._layer(f"encoder.layer.{number}") for number in range(max(1, count))]
        del self._weights
        self._rooms: list[_Room] = []  # that no thread is in

    def __call__(self, groups: Sequence[I64]) -> list[F32]:
        starts = np.cumsum([0, *(ids.shape[1] for ids in groups for _ in range(len(ids)))])
        room = self._room(rows := int(starts[-1]))
        states = room.states.reshape(-1, _whole(self._width))[:rows, : self._width]
        parts = np.split(states, np.cumsum([ids.size for ids in groups[:-1]], dtype=int))
        parts = [part.reshape(*ids.shape, -1) for part, ids in zip(parts, groups, strict=True)]
        for part, ids in zip(parts, groups, strict=True):
            np.add(self._words[ids], self._positions[: ids.shape[1]], out=part)
        self._normalise(rows, room, self._first_norm)
        for layer in self._layers:
            project(rows, room.narrow, *layer.joined, False, room.block, room.wide)
            attend(starts, self._shape.heads, self._head_size, room.heads, room.narrow)
            add_projection(rows, room.narrow, *layer.attended, room.block, room.states)
            self._normalise(rows, room, layer.attended_norm)
            project(rows, room.narrow, *layer.widening, True, room.block, room.wide)
            add_projection(rows, room.wide, *layer.narrowing, room.block, room.states)
            self._normalise(rows, room, layer.norm)
        parts = [part.copy() for part in parts]
        self._rooms.append(room)
        return parts

    def _normalise(self, rows: int, room: _Room, norm: _Norm) -> None:
        normalise(rows, room.states, self._width, *norm, self._shape.epsilon, room.narrow)

    def _room(self, rows: int) -> _Room:
        try:
            if (room := self._rooms.pop()).rows >= rows:
                return room
        except IndexError:
            pass
        return _Room(-(-rows // 512) * 512, self._layers[0], self._head_size)

    def _layer(self, name: str) -> _Layer:
        scales = {"query": (self._width // self._shape.heads) ** -0.5, "key": 1, "value": 1}
        weight, bias = (
            np.concatenate(
                [self._by_head(self._weights[f"{name}.attention.self.{part}.{kind}"]) * scales[part] for part in scales]
            )
            for kind in ("weight", "bias")
        )
        attended, attended_bias = self._both(f"{name}.attention.output.dense")
        return _Layer(
            self._dense(weight, bias),
            self._dense(self._by_head(attended.T).T, attended_bias),
            self._norm(f"{name}.attention.output"),
            self._dense(*self._both(f"{name}.intermediate.dense")),
            self._dense(*self._both(f"{name}.output.dense")),
            self._norm(f"{name}.output"),
        )

    def _both(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _norm(self, name: str) -> _Norm:
        return _Norm(*map(_filled, self._both(f"{name}.LayerNorm")))

    def _by_head(self, rows: np.ndarray) -> F32:
        """Give each head whole blocks of rows."""
        heads = np.asarray(rows, np.float32).reshape(self._shape.heads, -1, *rows.shape[1:])
        spare = [(0, 0), (0, self._head_size - heads.shape[1]), (0, 0)]
        return np.pad(heads, spare[: heads.ndim]).reshape(-1, *rows.shape[1:])

    def _dense(self, weight: np.ndarray, bias: np.ndarray) -> _Dense:
        """`weight` is outputs × inputs."""
        columns: np.ndarray = _filled(weight)
        if self._rounded:
            columns = ((columns.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
        panels = aligned(columns.size, columns.dtype.type)
        words = columns.view(np.uint32).reshape(len(columns) // SIDE, SIDE, -1).swapaxes(1, 2)
        panels.view(np.uint32).reshape(words.shape)[:] = words
        return _Dense(panels, _filled(bias))


def _whole(count: int) -> int:
    return -(-count // SIDE) * SIDE


def _filled(values: np.ndarray) -> F32:
    """Return a copy, with zeros that fill whole blocks."""
    filled = np.zeros([_whole(count) for count in values.shape], np.float32)
    filled[tuple(map(slice, values.shape))] = values
    return filled
