"""A distance between texts: what it is made of, how it is stored, and what it gives."""

import functools
import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64
from swmd_spark.columns import BYTES, TEXT, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.bags import rules_of, stop_words_of
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.encoders.vectors import open_vectors, reopen_vectors
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.options import option_name
from swmd_spark.search import neighbors as search
from swmd_spark.search import pairs
from swmd_spark.search.context import Context
from swmd_spark.search.corpus import Corpus, Prepared
from swmd_spark.search.preparing import NO_WORDS, Preparer, precision_under, tokens_under
from swmd_spark.settings.distance import (
    DEFAULT_MAX_WORDS,
    DEFAULT_VECTORS,
    SearchSettings,
    SolverSettings,
    TextSettings,
)
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.letters import letter_vectors
from swmd_spark.text.lexicon import Lexicon, TextRules
from swmd_spark.text.vector_source import Found, Placing, VectorSource
from swmd_spark.transport import solving
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric, Parameters


def text_rules(engine: Engine, settings: TextSettings, stop_words: Iterable[str] | None = None) -> TextRules:
    dropped = (settings.stop_words or "english") if stop_words is None else stop_words
    rules = rules_of(engine, settings, dropped, settings.max_words or DEFAULT_MAX_WORDS)
    return replace(rules, normalize=not settings.no_normalize)


@dataclass(frozen=True, eq=False)
class Distance:
    """It never changes. Preparing texts gives another, which has their new words too and lasts as long as they do."""

    lexicon: Lexicon
    parameters: Parameters | None = None  # if it was learned
    source: VectorSource | None = None  # of more words; a stored distance's may be gone
    added: Found = NO_WORDS  # words that are numbered after the lexicon's
    origin: "Distance | None" = None  # without those
    context: Context | None = None
    precomputed_metric: Metric | None = None  # of the lexicon's words, as an index stores it

    # Making and storing

    @classmethod
    def plain(
        cls, engine: Engine, settings: TextSettings, stop_words: Iterable[str] | None = None, *, learning: bool = False
    ) -> "Distance":
        """Return plain WMD, with no words yet. `stop_words` may list them in place of the settings.

        A distance that is the start of `learning` has context unless the settings say otherwise.
        """
        rules = text_rules(engine, settings, stop_words)
        source = open_vectors(engine, settings.vectors or DEFAULT_VECTORS, settings.precision)
        if source.knows_every_word:
            rules = replace(rules, joined="likely")
        lexicon = Lexicon(rules, source.spec, source.fingerprint(), origin=source.origin)
        context = Context.chosen(settings, source, learning=learning)
        if context:
            warming.prepare("context")
        return cls(lexicon, source=source, context=context)

    @classmethod
    def read(cls, saved: SavedFolder, additions: Sequence[SavedFolder] = (), found: Found | None = None) -> "Distance":
        """Read a distance, with the words that later folders added to it. It has no source until it is `reopened`."""
        details = saved.details
        if found is None:  # or else an index has mapped them
            table = pa.concat_tables(each.table("vectors") for each in (saved, *additions))
            found = Found(table["word"].to_pylist(), lists_to_matrix(table["vector"]))
        words, vectors = found
        lexicon = Lexicon(TextRules.read(details["text"]), **details["vectors"], words=words, vectors=vectors)
        if not details["learned"]:
            return cls(lexicon, context=Context.read(saved))
        projection = lists_to_matrix(saved.table("projection")["vector"])
        weights = np.array(saved.table("word_weights")["weight"], np.float32)
        parameters = Parameters(projection, weights, details["spelling"])
        return cls(lexicon, parameters, context=Context.read(saved))

    def reopened(self, engine: Engine, owner: str, moved: str | None = None) -> "Distance":
        """Open the source again, at the place where it was last found or else where it has `moved` to."""
        context = self.context
        lexicon = self.lexicon
        words_moved = moved
        frozen = context.embedder.frozen if context else None
        if moved and frozen and frozen.provenance.fingerprint != lexicon.fingerprint and frozen.is_at(moved):
            words_moved = None  # it is the context's encoder that has moved
        source = reopen_vectors(engine, lexicon, owner, words_moved)
        if source and words_moved:
            lexicon = replace(lexicon, spec=source.spec, origin=source.origin)
        if context:
            context = replace(context, embedder=context.embedder.reopened(moved, source))
        return Distance(lexicon, self.parameters, source, context=context, precomputed_metric=self.precomputed_metric)

    def placed(self, place: Placing) -> "Distance":
        """Replace each open source, as a task must whose files are copies."""
        context = self.context and replace(self.context, embedder=self.context.embedder.placed(place))
        return replace(self, source=self.source and place(self.source), context=context)

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the rest for the manifest."""
        lexicon = self.whole().lexicon
        parameters = self.parameters
        _write_vectors(draft, Found(list(lexicon.words), lexicon.vectors), 0)
        weights = np.ones(len(lexicon.words), np.float32) if parameters is None else parameters.weights
        draft.write_table(
            "word_weights", pa.table({"word": pa.array(lexicon.words[: len(weights)], TEXT), "weight": weights})
        )
        if parameters is not None:
            rows = np.arange(len(parameters.projection), dtype=np.int32)
            draft.write_table("projection", pa.table({"row": rows, "vector": matrix_to_lists(parameters.projection)}))
        return {
            "learned": parameters is not None,
            "vectors": lexicon.provenance,
            "text": lexicon.rules.stored(),
            "spelling": self.spelling,
            "context": self.context.write(draft) if self.context else None,
        }

    def write_added(self, draft: Draft) -> None:
        _write_vectors(draft, self.added, len(self.lexicon.words))

    def whole(self) -> "Distance":
        """Return the same distance, with the added words as its own."""
        if not self.added.words:
            return self
        return Distance(self.lexicon.extended(self.added), self.parameters, self.source, context=self.context)

    def identity(self) -> str:
        """Return a hash that two distances share only if they agree on all texts."""
        rules = self.lexicon.rules
        digest = hashlib.sha256(repr((self.lexicon.fingerprint, rules.stored())).encode())
        if self.parameters is not None:
            digest.update(self.parameters.projection.tobytes() + self.parameters.weights.tobytes())
            digest.update("\0".join(self.lexicon.words[: len(self.parameters.weights)]).encode())
        digest.update(repr(self.spelling).encode() if self.spelling else b"")
        digest.update(self.context.identity() if self.context else b"")
        return digest.hexdigest()

    def refuse_other_rules(self, engine: Engine, settings: TextSettings, owner: str) -> None:
        """Refuse text settings that a stored distance would ignore."""
        rules = self.lexicon.rules
        dropped = settings.stop_words
        differences = {
            "keep_case": settings.keep_case and not rules.keep_case,
            "stop_words": dropped and stop_words_of(engine, dropped, rules.version) != rules.stop_words,
            "max_words": settings.max_words and settings.max_words != rules.max_words,
            "no_normalize": settings.no_normalize and rules.normalize,
            "precision": settings.precision not in ("auto", precision_under(self.lexicon, self.context)),
            "context": settings.context != "auto" and not _is_context(settings.context, self.context),
            "context_weight": settings.context_weight not in (None, self.context.weight if self.context else 0),
            "context_tokens": settings.context_tokens not in (None, tokens_under(self.context)),
        }
        for name, differs in differences.items():
            if differs:
                raise InputError(
                    f"{option_name(name)} does not match the {owner}, which applies its own text settings. "
                    "Leave it out."
                )

    # Words

    @functools.cached_property
    def words(self) -> list[str]:
        return [*self.lexicon.words, *self.added.words]

    @functools.cached_property
    def metric(self) -> Metric:
        if self.origin is not None:
            return self.origin.metric.joined(self._metric_of(*self.added, len(self.lexicon.words)))
        if self.precomputed_metric is not None:
            return self.precomputed_metric
        return self._metric_of(self.lexicon.words, self.lexicon.vectors, 0)

    @property
    def spelling(self) -> float:
        return self.parameters.spelling if self.parameters else 0.0

    @property
    def context_projection(self) -> F32 | None:
        return self.context.projection if self.context else None

    def shared_metric(self, engine: Engine) -> Shared[Metric]:
        """An engine that keeps all that is shared is sent the stored words once, and then only each call's new ones."""
        if self.origin is None or not engine.shares_persist:
            return engine.share(self.metric)
        added = self._metric_of(*self.added, len(self.lexicon.words))
        return _JoinedMetric(engine.share(self.origin.metric), engine.share(added))

    def _metric_of(self, words: Sequence[str], vectors: np.ndarray, first: int) -> Metric:
        metric = Metric(vectors) if self.parameters is None else Metric.learned(vectors, self.parameters, first)
        if self.spelling:
            metric = replace(metric, points=np.hstack([metric.points, self.spelling**0.5 * letter_vectors(words)]))
        return replace(metric, context_weight=self.context.weight if self.context else 0.0)

    def prepare(
        self,
        engine: Engine,
        sources: Sequence[Input],
        *,
        check: Callable[[Rows], object] | None = None,
        keep: Collection[str] = (),
        encode: bool = True,
    ) -> tuple["Distance", list[Prepared]]:
        """Turn inputs into numbered documents. Only their vocabulary comes to this process.

        `check` may refuse the first input's usable rows before any vector is looked up. The rows `keep` their
        `content` or, if there is context, their `embedding` only on request. Unless told to `encode` the texts, it
        leaves their `context` NULL.
        """
        stored = self.whole()
        preparer = Preparer(engine, stored.lexicon, self.source, self.context, encode)
        added, prepared = preparer.prepare(sources, check, keep)
        if not added.words:
            return stored, prepared
        return replace(stored, added=added, origin=stored, precomputed_metric=None), prepared

    # For documents that this distance was prepared with

    def recoded(self, engine: Engine, corpus: Corpus) -> Corpus:
        """Give documents that still have their `embedding` the context of this distance instead."""
        if "embedding" not in corpus.types:
            return corpus
        rows = corpus.rows(engine).add(lambda batch: {"context": pa.nulls(len(batch), BYTES)}, context=BYTES)
        rows = self.context.coded(engine, rows) if self.context else rows
        return replace(corpus, documents=rows.drop("embedding"))

    def neighbors(self, engine: Engine, queries: Corpus, corpus: Corpus, settings: SearchSettings) -> search.Matches:
        with engine.stage("Searching"):
            return search.search(engine, self.shared_metric(engine), queries, corpus, settings)

    def distances(
        self, engine: Engine, which: Corpus | pairs.Pairs, settings: SolverSettings, others: Corpus | None = None
    ) -> Rows:
        """Solve listed pairs, or all those of a corpus, or those between a corpus and `others`."""
        if isinstance(which, Corpus):
            return pairs.all_pairs(engine, self.shared_metric(engine), which, settings, others)
        return pairs.listed_pairs(engine, self.shared_metric(engine), which, settings)

    def flows(self, engine: Engine, listed: pairs.Pairs) -> Rows:
        return pairs.flows(engine, self.shared_metric(engine), self.words, listed)

    # For a few texts

    def between(self, engine: Engine, left: pa.Array, right: pa.Array) -> F64:
        """Return the exact distance between the texts of each row, or NaN if either has no known word."""
        distance, sides = self.prepare(engine, [of_contents(engine, side) for side in (left, right)])
        tables = [side.corpus.table for side in sides]
        result = np.full(len(left), np.nan)
        rows, *places = np.intersect1d(*(table["id"] for table in tables), return_indices=True)
        one, other = (Documents.from_table(table.take(own)) for table, own in zip(tables, places, strict=True))
        result[rows] = solving.listed_pairs(distance.metric, one, other, SolverSettings()).distance
        return result


@dataclass(frozen=True)
class _JoinedMetric:
    stored: Shared[Metric]
    added: Shared[Metric]

    @functools.lru_cache(maxsize=1)  # noqa: B019 (a worker is meant to keep the last one)
    def get(self) -> Metric:
        return self.stored.get().joined(self.added.get())


def _is_context(spec: str, context: Context | None) -> bool:
    return bool(context.embedder.is_at(spec)) if context else spec == "none"


def _write_vectors(draft: Draft, found: Found, first: int) -> None:
    numbers = np.arange(first, first + len(found.words), dtype=np.int32)
    columns = {"word_id": numbers, "word": pa.array(found.words, TEXT), "vector": matrix_to_lists(found.vectors)}
    draft.write_table("vectors", pa.table(columns))
