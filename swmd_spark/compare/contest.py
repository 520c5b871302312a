"""What a method is given and what it gives back. Methods are timed here, and never see a test label."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from swmd_spark.arrays import Mask
from swmd_spark.classify.knn_training import CONTEXT_WEIGHTS
from swmd_spark.compare.examples import Examples, Split
from swmd_spark.documents.targets import Targets
from swmd_spark.search.context import Context
from swmd_spark.settings.compare import ContestSettings
from swmd_spark.text.lexicon import Lexicon, TextRules
from swmd_spark.training.tuning import Space, Study, minimize

T = TypeVar("T")
NO_ANSWER = -1


def unanswered(predictions: Targets) -> Mask:
    return (predictions == NO_ANSWER).any(axis=tuple(range(1, predictions.ndim)))


@dataclass(frozen=True)
class Material:
    """All that is the same for every method and split."""

    rows: Examples
    words: list[str]  # of the columns of `rows.counts`
    classes: int
    rules: TextRules
    settings: ContestSettings
    lexicon: Lexicon | None = None  # there only if a method needs word vectors
    context: Context | None = None  # of the learned distances; it needs no encoder, as the rows have their embeddings
    context_weights: Sequence[float] = CONTEXT_WEIGHTS  # to choose among

    @cached_property
    def content_words(self) -> Mask:
        """Which words are not stop words. Tokens are used as they are."""
        are_texts = isinstance(self.rows.contents[0], str)
        return np.array([not (are_texts and self.rules.is_stop_word(word)) for word in self.words])


class Predictor(NamedTuple):
    """A trained method. `predict` gives each row's targets, which are NO_ANSWER where it has none."""

    predict: Callable[[Examples], Targets]
    settings: dict[str, Any]
    capped: bool = False  # whether time ended its tuning


class Outcome(NamedTuple):
    """What a method made of one split."""

    predictions: Targets
    settings: dict[str, Any]
    capped: bool
    train_seconds: float
    score_seconds: float


class Contest:
    """One split, for methods that run one after another in this process and may share work."""

    def __init__(self, material: Material, split: Split) -> None:
        self.material = material
        self.train = material.rows.take(split.train)
        self.seed = material.settings.seed
        self._test = replace(material.rows.take(split.test), labels=np.full(len(split.test), NO_ANSWER))
        self._shared: dict[Hashable, tuple[Any, float]] = {}
        self._spared = 0.0

    def run(self, method: Callable[["Contest"], Predictor]) -> Outcome:
        started = self._clock()
        fitted = method(self)
        trained = self._clock()
        predictions = fitted.predict(self._test)
        return Outcome(predictions, fitted.settings, fitted.capped, trained - started, self._clock() - trained)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Do work that several methods need. Each is charged its time, as if it had run alone."""
        if key in self._shared:
            self._spared += self._shared[key][1]
        else:
            started = self._clock()
            self._shared[key] = work(), self._clock() - started
        return self._shared[key][0]

    def tune(self, attempt: Callable[[dict[str, Any]], tuple[float, T]], space: Space) -> Study[T]:
        return minimize(attempt, space, self.material.settings, self.seed, clock=self._clock)

    def _clock(self) -> float:
        """Processor time, so that a busy machine costs a method no trials."""
        return time.process_time() + self._spared
