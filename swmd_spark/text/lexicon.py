"""The rules that turn text into numbered words, and the vector of each number."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64, I32, Mask
from swmd_spark.columns import as_lists, lengths_of, positions
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_DIMENSIONS, MOST_WORDS
from swmd_spark.text.vectors.source import Found, VectorSource
from swmd_spark.text.words import count_words, most_frequent, tokenize

_LARGEST_VALUE = 1e9  # in a raw vector; sums of squares must stay well inside float32


@dataclass(frozen=True)
class TextRules:
    stop_words: frozenset[str]
    max_words: int
    normalize: bool = False

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "TextRules":
        return cls(**{**stored, "stop_words": frozenset(stored["stop_words"])})

    def stored(self) -> dict[str, Any]:
        """Return the rules in the types of a manifest."""
        return vars(self) | {"stop_words": sorted(self.stop_words)}

    def bag(self, content: str | Sequence[str | None] | None) -> tuple[list[str], list[int]]:
        """Count the words of a text, or of tokens, which are used as they are."""
        if isinstance(content, str):
            return count_words(tokenize(content), self.stop_words)
        return count_words(filter(None, content or ()), frozenset())

    def capped_bag(self, content: str | Sequence[str | None] | None) -> tuple[list[str], list[int]]:
        return self.cap(*self.bag(content))

    def cap(self, words: list[str], counts: list[int]) -> tuple[list[str], list[int]]:
        if len(words) <= self.max_words:
            return words, counts
        kept = most_frequent(words, counts, self.max_words)
        return [words[at] for at in kept], [counts[at] for at in kept]


EVERY_WORD = TextRules(frozenset(), MOST_WORDS)  # as a sparse model reads by default


def content_key(words: Sequence[str], counts: Sequence[int]) -> int:
    """Return a hash below 2⁶³, equal for equal bags. Blocks, shards and held-out rows are chosen by it."""
    content = "\0".join(words).encode() + bytes(count % 256 for count in counts)
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "big") >> 1


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Words are only ever added at the end, so stored documents keep their numbers."""

    rules: TextRules
    spec: str  # of the vectors' source
    fingerprint: str
    words: Sequence[str] = ()
    vectors: F32 = field(default_factory=lambda: np.empty((0, 0), np.float32))
    origin: str | None = None  # the repository and revision of an encoder from huggingface.co

    @property
    def provenance(self) -> dict[str, str | None]:
        return {"spec": self.spec, "fingerprint": self.fingerprint, "origin": self.origin}

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def look_up(self, words: Sequence[str], source: VectorSource, progress: Progress) -> Found:
        """Return the vectors that words would have here. When lengths are normalised, one of zeros is unknown."""
        found, vectors = source.lookup(words, progress)
        if vectors.shape[1] > MOST_DIMENSIONS:
            raise InputError(
                f"The vectors in {source.spec} have {vectors.shape[1]} dimensions, and the limit is {MOST_DIMENSIONS}. "
                "Choose smaller ones."
            )
        if not np.isfinite(vectors).all() or max(vectors.max(initial=0), -vectors.min(initial=0)) > _LARGEST_VALUE:
            raise InputError(f"The vectors in {source.spec} have values past ±{_LARGEST_VALUE:g}. Scale them down.")
        if self.rules.normalize:
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)).astype(np.float32)
            if not lengths.all():
                found = [word for word, length in zip(found, lengths, strict=True) if length]
                vectors, lengths = vectors[lengths > 0], lengths[lengths > 0]
            vectors /= lengths[:, None]
        return Found(found, vectors)

    def extended(self, found: Found) -> "Lexicon":
        vectors = np.concatenate([self.vectors, found.vectors]) if len(self.words) else found.vectors
        return replace(self, words=[*self.words, *found.words], vectors=vectors)


class Numbered(NamedTuple):
    """Documents ready for the kernels. One with no words must be rejected."""

    words: pa.ListArray
    counts: pa.ListArray
    coverage: F64  # the share of each one's word occurrences that have a vector
    truncated: Mask


class Numbering(NamedTuple):
    """The words of some documents that have a vector, and their numbers."""

    words: pa.Array
    numbers: I32

    def of(self, words: pa.ListArray, counts: pa.ListArray, most: int) -> Numbered:
        """Drop the words of each bag that have no number, and keep the `most` frequent of the rest."""
        flat, uses, lengths = words.flatten(), np.asarray(counts.flatten()), lengths_of(words)
        owners, found = np.repeat(np.arange(len(words)), lengths), positions(flat, self.words)
        kept, ends = found >= 0, np.cumsum(lengths)
        coverage = np.bincount(owners, uses * kept, len(words)) / np.bincount(owners, uses, len(words)).clip(1)
        known = np.bincount(owners[kept], minlength=len(words))
        for row in np.flatnonzero(known > most):
            own = np.arange(ends[row] - lengths[row], ends[row])
            own = own[kept[own]]
            kept[np.delete(own, most_frequent(flat.take(own).to_pylist(), uses[own].tolist(), most))] = False
        sizes = known.clip(max=most)
        return Numbered(as_lists(self.numbers[found[kept]], sizes), as_lists(uses[kept], sizes), coverage, known > most)
