"""How unlike the training rows a text is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from swmd_spark.arrays import F64

_QUANTILES = 201


@dataclass(frozen=True)
class NoveltyScorer:
    """Ranks a classifier's outlier score among those of held-out rows, so that ordinary texts spread from 0 to 1."""

    quantiles: tuple[float, ...] = ()  # of the held-out rows' outlier scores, evenly spaced

    @classmethod
    def fit(cls, outlier_scores: F64) -> Self:
        finite = outlier_scores[np.isfinite(outlier_scores)]
        if not len(finite):
            return cls()
        return cls(tuple(np.quantile(finite, np.linspace(0, 1, _QUANTILES)).tolist()))

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        return cls(tuple(stored.get("ordinary", ())))

    def stored(self) -> dict[str, Any]:
        return {"ordinary": self.quantiles}

    @property
    def fitted(self) -> bool:
        return bool(self.quantiles)

    def novelty(self, outlier_scores: F64) -> F64:
        """Return the share of ordinary rows that have a lower score, or NaN if none was measured."""
        if not self.fitted:
            return np.full(len(outlier_scores), np.nan)
        values, ranks = np.unique(self.quantiles, return_index=True)
        return np.interp(outlier_scores, values, ranks / (len(self.quantiles) - 1), left=0, right=1)
