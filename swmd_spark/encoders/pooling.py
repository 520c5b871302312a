"""How a transformer's output states become one vector, as its sentence-transformers settings say."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.errors import InputError

# From states of shape (texts, tokens, d), and each token's position from 1. Several are joined in this order.
_MODES: dict[str, Callable[[F32, np.ndarray], F32]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.max(axis=1),
    "mean": lambda states, _: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, positions: states.sum(axis=1) / len(positions) ** 0.5,
    "weightedmean": lambda states, positions: np.average(states, axis=1, weights=positions),
    "lasttoken": lambda states, _: states[:, -1],
}


class Pooling(NamedTuple):
    modes: tuple[str, ...] = ("mean",)
    include_prompt: bool = True

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Pooling":
        """Read the config.json of a Pooling module, which may be empty."""
        flags = {mode: [f"pooling_mode_{mode}{end}" for end in ("", "_token", "_tokens")] for mode in _MODES}
        named = config.get("pooling_mode") or [mode for mode in _MODES if any(map(config.get, flags[mode]))]
        modes = (named,) if isinstance(named, str) else tuple(named)
        if unknown := [mode for mode in modes if mode not in _MODES]:
            raise InputError(f"The encoder pools by {unknown[0]!r}, which is not supported. Choose another encoder.")
        return cls(modes or ("mean",), config.get("include_prompt", True))

    def pool(self, states: F32, prompt_tokens: int) -> F32:
        """`prompt_tokens` counts any special token before the prompt too. The first token is always the class token."""
        length = states.shape[1]
        first = 0 if self.include_prompt else min(prompt_tokens, length - 1)
        positions = np.arange(first, length) + 1
        pooled = [_MODES[mode](states if mode == "cls" else states[:, first:], positions) for mode in self.modes]
        return np.hstack(pooled, dtype=np.float32)
