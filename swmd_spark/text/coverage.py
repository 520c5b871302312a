"""How much of the text the word vectors know."""

from collections.abc import Collection
from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.lexicon import content_key

_NO_COVERAGE = 0.02
_LOW_COVERAGE = 0.5
_SMALL_BATCH = 20  # documents, all of whose words may be unknown to sound vectors


@dataclass(frozen=True)
class Coverage:
    tokens: float | None  # the mean share of a document's word occurrences that have a vector
    words: float | None  # the share of the distinct words that have one
    distinct_words: int
    documents: int  # that have any word
    unknown_examples: list[str]

    @classmethod
    def of(cls, words: set[str], known: Collection[str], documents: int, sum_of_shares: float) -> "Coverage":
        unknown = {word for word in words if word not in known}
        return cls(
            tokens=round(sum_of_shares / documents, 6) if documents else None,
            words=round(1 - len(unknown) / len(words), 6) if words else None,
            distinct_words=len(words),
            documents=documents,
            unknown_examples=sorted(unknown, key=lambda word: content_key([word], []))[:10],
        )

    def check(self, spec: str, progress: Progress, *, proven: bool, remedy: str | None = None) -> None:
        """Warn of low coverage, and refuse next to none. `proven` vectors have served a model or an index before."""
        if self.tokens is None or self.tokens >= _LOW_COVERAGE:
            return
        examples = ", ".join(word[:30] for word in self.unknown_examples[:5])
        remedy = remedy or "Check the text column, and that the vectors are for the text's language."
        message = f"Vector coverage is only {self.tokens:.1%}: {spec} lacks words such as {examples}. {remedy}"
        if self.tokens < _NO_COVERAGE and not (proven and self.documents < _SMALL_BATCH):
            raise InputError(message)
        progress.warn(message)
