"""How an encoder's output states become one vector, as its sentence-transformers settings say."""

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
    prompt: str = ""  # before every text
    with_prompt: bool = True  # whether the prompt's own states are pooled too

    @classmethod
    def of(cls, pooling: Mapping[str, Any], prompts: Mapping[str, Any]) -> "Pooling":
        """Take the content of 1_Pooling/config.json and of config_sentence_transformers.json. Either may be empty."""
        flags = {mode: [f"pooling_mode_{mode}{end}" for end in ("", "_token", "_tokens")] for mode in _MODES}
        named = pooling.get("pooling_mode") or [mode for mode in _MODES if any(map(pooling.get, flags[mode]))]
        modes = (named,) if isinstance(named, str) else tuple(named) or cls._field_defaults["modes"]
        if unknown := [mode for mode in modes if mode not in _MODES]:
            raise InputError(f"The encoder pools by {unknown[0]!r}, which is not supported. Choose another encoder.")
        prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
        return cls(modes, prompt, pooling.get("include_prompt", True) or not prompt)

    def pool(self, states: F32, prompt_tokens: int) -> F32:
        """`prompt_tokens` counts any special token before the prompt too. The first token is always the class token."""
        if states.ndim == 2:  # the network has pooled them itself
            return states
        first = 0 if self.with_prompt else min(prompt_tokens, states.shape[1] - 1)
        positions = np.arange(first, states.shape[1]) + 1
        return np.hstack([_MODES[mode](states[:, first * (mode != "cls") :], positions) for mode in self.modes])
