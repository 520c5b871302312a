"""How much of the text the word vectors know."""

from collections.abc import Collection, Mapping
from typing import Any

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.lexicon import content_key

_NO_COVERAGE, _LOW_COVERAGE = 0.02, 0.5
_SMALL_BATCH = 20  # documents, all of whose words may be unknown to sound vectors


def coverage_of(words: set[str], known: Collection[str], documents: int, shares: float) -> dict[str, Any]:
    """Return a summary's `coverage`. `shares` sums the known share of occurrences over the `documents` with words."""
    unknown = {word for word in words if word not in known}
    return {
        "tokens": round(shares / documents, 6) if documents else None,
        "words": round(1 - len(unknown) / len(words), 6) if words else None,
        "distinct_words": len(words),
        "documents": documents,
        "unknown_examples": sorted(unknown, key=lambda word: content_key([word], []))[:10],
    }


def check_coverage(coverage: Mapping[str, Any], spec: str, progress: Progress, *, proven: bool) -> None:
    """Warn of low coverage, and refuse next to none. `proven` vectors have served a model or an index before."""
    share = coverage["tokens"]
    if share is None or share >= _LOW_COVERAGE:
        return
    message = (
        f"Vector coverage is only {share:.1%}: {spec} lacks words such as "
        f"{', '.join(word[:30] for word in coverage['unknown_examples'][:5])}. Check the text column, and that "
        "the vectors are for the text's language."
    )
    if share < _NO_COVERAGE and not (proven and coverage["documents"] < _SMALL_BATCH):
        raise InputError(message)
    progress.warn(message)
