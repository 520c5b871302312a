"""What must be equal in two texts before a distance may merge them. Each of these barely moves a distance."""

from collections.abc import Iterable

import regex
import xxhash

from swmd_spark.dedup.normalize import words_of
from swmd_spark.text.negations import count_negations

_NUMBER_OR_SIGN = regex.compile(r"[\p{N}\p{Sc}%〇二三四五六七八九十百千万亿]")
# "One" and "second" are left out, as they are seldom numbers.
_NUMBER_WORDS = frozenset(
    """
    zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion
    """.split()  # noqa: SIM905
)


def guard_of(text: str, unknown_words: Iterable[str], *, ignore_negations: bool) -> int:
    """Hash a text's numbers and codes, its number of negations, and its words that have no vector."""
    numbers = sorted(word for word in words_of(text) if _is_number(word))
    negations = 0 if ignore_negations else count_negations(text)
    return xxhash.xxh3_64_intdigest(ascii((numbers, negations, sorted(unknown_words))).encode()) >> 1


def _is_number(word: str) -> bool:
    return word.partition("-")[0] in _NUMBER_WORDS or bool(_NUMBER_OR_SIGN.search(word))
