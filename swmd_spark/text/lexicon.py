"""The rules that turn text into numbered words, and the vector of each number."""

import hashlib
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import filterfalse, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import TEXT, positions
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_DIMENSIONS, MOST_WORDS
from swmd_spark.text import first_rules, spelling
from swmd_spark.text.vector_source import Found, VectorSource
from swmd_spark.text.words import Joined, count_words, most_frequent, tokenizer

TEXT_RULES = 2  # the version for new work; a saved folder keeps its own
_LARGEST_VALUE = 1e9  # in a raw vector; sums of squares must stay well inside float32
_STOPS = re.compile(r"\n|(?<=[。！？])|(?<=[.!?])\s|(?<=[.!?][\"'”’)])\s")


@dataclass(frozen=True)
class TextRules:
    stop_words: frozenset[str]  # in lower case
    max_words: int
    normalize: bool = False
    version: int = TEXT_RULES
    keep_case: bool = False
    joined: Joined = "whole"
    pairs: bool = False  # whether two words in a row, with a space between, count as a word too

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "TextRules":
        if stored["version"] > TEXT_RULES:
            raise InputError(f"The folder was saved with text rules {stored['version']}. Upgrade swmd-spark.")
        return cls(**{**stored, "stop_words": frozenset(stored["stop_words"])})

    def stored(self) -> dict[str, Any]:
        """Return the rules in the types of a manifest."""
        return self.__getstate__() | {"stop_words": sorted(self.stop_words)}

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def every_word(self) -> "TextRules":
        """Return the same spelling, as a linear model reads by default."""
        return replace(EVERY_WORD, version=self.version, keep_case=self.keep_case)

    def settings(self) -> dict[str, Any]:
        """Return the settings of this spelling, for a summary."""
        return {"text_rules": self.version, "keep_case": self.keep_case}

    @cached_property
    def split(self) -> Callable[[str], list[str]]:
        """From a text to its words in order, stop words included."""
        if self.version == 1:
            return first_rules.tokenize
        return tokenizer(self.keep_case, self.joined, self.stop_words).split

    def is_stop_word(self, word: str) -> bool:
        return (spelling.fold(word) if self.keep_case else word) in self.stop_words

    def bag(self, content: str | Sequence[str | None] | None) -> tuple[list[str], list[int]]:
        """Count the words of a text, or of tokens, which are used as they are.

        A text that has only stop words, such as `do it`, keeps them.
        """
        if not isinstance(content, str):
            return count_words(self._with_pairs(list(filter(None, content or ()))), frozenset())
        if self.pairs:  # none spans two sentences, so that a text's bag is the sum of its sentences'
            words = [word for part in _STOPS.split(content) for word in self._with_pairs(self.split(part))]
        else:
            words = self.split(content)
        candidates = words
        if self.keep_case and self.stop_words:
            candidates = [word for word in words if word.islower() or not self.is_stop_word(word)]
        distinct, counts = count_words(candidates, self.stop_words)
        return (distinct, counts) if distinct else count_words(words, frozenset())

    def _with_pairs(self, words: list[str]) -> list[str]:
        return [*words, *map(" ".join, pairwise(words))] if self.pairs else words

    def fall_backs(self, words: Iterable[str], known: Container[str] = ()) -> dict[str, list[str]]:
        """Return the words that stand for each joined form that is not `known`, and for such forms among its parts."""
        found: dict[str, list[str]] = {}

        def resolved(word: str) -> list[str]:
            if word in known or not (parts := spelling.parts_of(word)):
                return [word]
            found[word] = [each for part in filterfalse(self.is_stop_word, parts) for each in resolved(part)]
            return found[word]

        for word in filterfalse(str.isalnum, words if self.version > 1 else ()):
            resolved(word)
        return found

    def capped_bag(self, content: str | Sequence[str | None] | None) -> tuple[list[str], list[int]]:
        return self.cap(*self.bag(content))

    def cap(self, words: list[str], counts: list[int]) -> tuple[list[str], list[int]]:
        if len(words) <= self.max_words:
            return words, counts
        kept = most_frequent(words, counts, self.max_words)
        return [words[at] for at in kept], [counts[at] for at in kept]


EVERY_WORD = TextRules(frozenset(), MOST_WORDS, joined="both")  # as a sparse model reads by default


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
    complete: bool = False  # whether all the texts that it will meet have been looked up, so that it needs no source

    @property
    def provenance(self) -> dict[str, str | None]:
        return {"spec": self.spec, "fingerprint": self.fingerprint, "origin": self.origin}

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def look_up(self, words: Sequence[str], source: VectorSource, progress: Progress) -> Found:
        """Return the vectors that words would have here. When lengths are normalised, one of zeros is unknown."""
        found, vectors = self._entries(words, source, progress)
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
                vectors = vectors[lengths > 0]
                lengths = lengths[lengths > 0]
            vectors /= lengths[:, None]
        return Found(found, vectors)

    def _entries(self, words: Sequence[str], source: VectorSource, progress: Progress) -> Found:
        """An encoder reads an emoji by its name, since few have seen one."""
        if self.rules.version == 1:
            return source.lookup(words, progress)
        if not source.knows_every_word:
            return source.matching_by(spelling.entry_form).lookup(words, progress)
        names = list(map(spelling.emoji_in_words, words))
        if names == words:
            return source.lookup(words, progress)
        found, vectors = source.lookup(list(dict.fromkeys(names)), progress)
        rows = positions(pa.array(names, TEXT), pa.array(found, TEXT))
        return Found([word for word, row in zip(words, rows, strict=True) if row >= 0], vectors[rows[rows >= 0]])

    def extended(self, found: Found) -> "Lexicon":
        vectors = np.concatenate([self.vectors, found.vectors]) if len(self.words) else found.vectors
        return replace(self, words=[*self.words, *found.words], vectors=vectors)
