"""A shard's training documents, analysed once into arrays."""

import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import I32, I64
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.text.lexicon import EVERY_WORD, TextRules, content_key
from swmd_spark.training.folds import Folds
from swmd_spark.training.near_copies import NO_COPIES, NearCopies
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.phrases import Phrases, sentences
from swmd_spark.training.vocabulary import count_matrix

FOLDS = 5
KEY_LIMIT = 1 << 63


class Document(NamedTuple):
    """A training row. `words` and `counts` are its bag; `content` is the text or tokens that the bag came from."""

    label: Hashable  # a tuple, if a row may have several
    words: Sequence[str]
    counts: Sequence[int]
    content: str | Sequence[str]
    constituents: Phrases | None = None  # for parse groups


class CorpusCounts(NamedTuple):
    """The size of a corpus. The counts of shards add up."""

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
        words = array("i")
        spans = array("q")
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
class AnalysedShard:
    """Documents in the shard's own numbering of words."""

    words: list[str]
    counts: csr_array
    labels: list[Hashable]
    keys: I64  # hashes of the bags, which choose samples whatever the sharding
    folds: I64
    copy_groups: I64  # equal for near copies
    phrases: Runs
    texts: Runs  # each document's words in order, if Brown clusters need them

    @classmethod
    def analyse(
        cls,
        documents: Sequence[Document],
        settings: SparseSettings,
        seed: int,
        rules: TextRules = EVERY_WORD,
        copies: NearCopies = NO_COPIES,
    ) -> "AnalysedShard":
        """Index the bags, and the phrases that the settings' groups need. The bags were made under the `rules`."""
        words, counts = count_matrix([each.words for each in documents], [each.counts for each in documents])
        numbers: dict[str, int] = defaultdict(itertools.count(len(words)).__next__)  # phrases may have other words
        numbers.update(zip(words.to_pylist(), itertools.count()))
        phrases = Runs.collect(_phrases(documents, settings, rules), numbers)
        needs_texts = "brown" in settings.group_kinds | settings.pool_kinds
        texts = Runs.collect(_texts(documents if needs_texts else [], rules), numbers)
        counts.resize(len(documents), len(numbers))
        labels = [document.label for document in documents]
        keys = np.array([content_key(document.words, document.counts) for document in documents], np.int64)
        folds = Folds.k_fold(FOLDS, seed).grouped(copies).of_keys(keys)
        return cls(list(numbers), counts, labels, keys, folds, copies.groups_of(keys), phrases, texts)

    def count(self) -> CorpusCounts:
        frequencies = np.bincount(self.counts.indices, minlength=len(self.words)).tolist()
        words = Counter({word: documents for word, documents in zip(self.words, frequencies, strict=True) if documents})
        entries = self.counts.nnz + int((self.phrases.ends - self.phrases.begins).sum())
        return CorpusCounts(words, Counter(self.labels), entries)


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
