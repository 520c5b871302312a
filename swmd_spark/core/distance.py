"""A distance between texts: a lexicon and, if it was learned, the parameters."""

import hashlib
from dataclasses import dataclass

from swmd_spark.core.lexicon import Lexicon
from swmd_spark.core.metric import Metric, Parameters


@dataclass(frozen=True)
class Distance:
    lexicon: Lexicon
    parameters: Parameters | None = None

    def metric(self) -> Metric:
        if self.parameters is None:
            return Metric(self.lexicon.vectors)
        return Metric.learned(self.lexicon.vectors, self.parameters)

    def identity(self) -> str:
        """Return a hash that two distances share only if they agree on all texts."""
        rules = self.lexicon.rules
        digest = hashlib.sha256(
            repr((self.lexicon.fingerprint, sorted(rules.stop_words), rules.max_words, rules.normalize)).encode()
        )
        if self.parameters is not None:
            digest.update(self.parameters.projection.tobytes() + self.parameters.weights.tobytes())
            digest.update("\0".join(self.lexicon.words[: len(self.parameters.weights)]).encode())
        return digest.hexdigest()
