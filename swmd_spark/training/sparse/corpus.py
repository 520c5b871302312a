"""A shard's training documents, analysed once into arrays."""

import hashlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import I32, I64
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.text.lexicon import EVERY_WORD, TextRules
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.phrases import Phrases, sentences

KEY_LIMIT = 1 << 56


class Document(NamedTuple):
    """A training row. `words` and `counts` are its bag; `content` is the text or tokens that the bag came from."""

    label: Hashable  # a tuple, if a row may have several
    words: Sequence[str]
    counts: Sequence[int]
    content: str | Sequence[str]
    constituents: Phrases | None = None  # for parse groups


class Census(NamedTuple):
    """The size of a corpus."""

    words: Counter[str]  # the documents that hold each word
    labels: Counter[Hashable]
    entries: int  # distinct words of each document, and words of each phrase


@dataclass(frozen=True)
class Runs:
    """Runs of word numbers. Run i is `words[begins[i]:ends[i]]`, and belongs to document `owners[i]`."""

    words: I32
    owners: I64
    begins: I64
    ends: I64

    @classmethod
    def collect(cls, found: Iterable[tuple[int, Phrases]], numbers: dict[str, int]) -> "Runs":
        words, spans = array("i"), array("q")
        for owner, phrases in found:
            for begin, end in phrases.spans:
                spans.extend((owner, len(words) + begin, len(words) + end))
            words.extend(map(numbers.__getitem__, phrases.words))
        return cls(np.array(words, np.int32), *np.array(spans, np.int64).reshape(-1, 3).T)

    def groups(self, renumbered: I64, documents: np.ndarray) -> Groups:
        """Return a group for each run of the documents in a mask. Words renumbered to −1 are left out."""
        chosen = documents[self.owners]
        return Groups.from_spans(renumbered[self.words], self.begins[chosen], self.ends[chosen])


@dataclass(frozen=True)
class Corpus:
    """Documents in the shard's own numbering of words.

    `keys` are hashes of the bags. They choose folds and samples, whatever the sharding, and keep equal texts together.
    """

    words: list[str]
    counts: csr_array
    labels: list[Hashable]
    keys: I64
    phrases: Runs
    texts: Runs  # each document's words in order, if Brown clusters need them

    @classmethod
    def analyse(
        cls, documents: Sequence[Document], settings: SparseSettings, seed: int, rules: TextRules = EVERY_WORD
    ) -> "Corpus":
        """Index the bags, and the phrases that the settings' groups need. The bags were made under the `rules`."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        columns = np.fromiter((numbers[word] for document in documents for word in document.words), np.int32)
        counts = np.fromiter((n for document in documents for n in document.counts), np.float32)
        starts = np.cumsum([0, *(len(document.words) for document in documents)])
        phrases = Runs.collect(_phrases(documents, settings, rules), numbers)
        texts = Runs.collect(
            _texts(documents if "brown" in settings.group_kinds | settings.pool_kinds else [], rules), numbers
        )
        matrix = csr_array((counts, columns, starts.astype(np.int32)), shape=(len(documents), len(numbers)))
        keys = np.array([_key(document, seed) for document in documents], np.int64)
        return cls(list(numbers), matrix, [document.label for document in documents], keys, phrases, texts)

    def census(self) -> Census:
        documents = np.bincount(self.counts.indices, minlength=len(self.words)).tolist()
        entries = self.counts.nnz + int((self.phrases.ends - self.phrases.begins).sum())
        return Census(+Counter(dict(zip(self.words, documents, strict=True))), Counter(self.labels), entries)


def _key(document: Document, seed: int) -> int:
    bag = " ".join([str(seed), *document.words]).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(bag, digest_size=8).digest()) % KEY_LIMIT


def _texts(documents: Sequence[Document], rules: TextRules) -> Iterator[tuple[int, Phrases]]:
    for number, document in enumerate(documents):
        words = rules.split(document.content) if isinstance(document.content, str) else list(document.content)
        yield number, Phrases(words, [(0, len(words))])


def _phrases(
    documents: Sequence[Document], settings: SparseSettings, rules: TextRules
) -> Iterator[tuple[int, Phrases]]:
    split = "sentence" in settings.group_kinds
    for number, document in enumerate(documents):
        if split:
            yield number, sentences(document.content, settings.language, rules)
        if document.constituents:
            yield number, document.constituents
