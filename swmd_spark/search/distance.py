"""A distance between texts: where its words come from, how texts are prepared under it, and what it gives."""

import functools
import hashlib
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64
from swmd_spark.columns import BYTES, TEXT, TEXTS, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.bags import (
    count_words,
    note_contents,
    report_truncated,
    rules_of,
    sample_openings,
    stop_words_of,
)
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.documents.row_counts import with_unique_ids
from swmd_spark.encoders.vectors import look_up_on, open_vectors, reopen_vectors
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.progress import Progress
from swmd_spark.search import neighbors as search
from swmd_spark.search import pairs
from swmd_spark.search.context import Context
from swmd_spark.search.corpus import Corpus, Prepared, number_words
from swmd_spark.settings.distance import (
    DEFAULT_MAX_WORDS,
    DEFAULT_VECTORS,
    SearchSettings,
    SolverSettings,
    TextSettings,
)
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.coverage import check_coverage, coverage_of
from swmd_spark.text.language import check_language
from swmd_spark.text.letters import letter_vectors
from swmd_spark.text.lexicon import Lexicon, Numbering, TextRules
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
    added: Found = field(default_factory=lambda: Found([], np.empty((0, 0), np.float32)))  # after the lexicon's
    origin: "Distance | None" = None  # without those
    context: Context | None = None

    # Making and storing

    @classmethod
    def plain(
        cls, engine: Engine, settings: TextSettings, stop_words: Iterable[str] | None = None, *, learning: bool = False
    ) -> "Distance":
        """Return plain WMD, with no words yet. `stop_words` may list them in place of the settings.

        A distance that is the start of `learning` has context unless the settings say otherwise.
        """
        rules, source = (
            text_rules(engine, settings, stop_words),
            open_vectors(engine, settings.vectors or DEFAULT_VECTORS),
        )
        if source.knows_every_word and rules.version > 1:
            rules = replace(rules, joined="likely")
        warming.prepare(*["encoder"] * source.knows_every_word)
        lexicon = Lexicon(rules, source.spec, source.fingerprint(), origin=source.origin)
        context = Context.chosen(settings, source, learning=learning)
        warming.prepare(*["context"] * bool(context))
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
        projection, weights = (
            lists_to_matrix(saved.table("projection")["vector"]),
            saved.table("word_weights")["weight"],
        )
        parameters = Parameters(projection, np.array(weights, np.float32), details.get("spelling", 0.0))
        return cls(lexicon, parameters, context=Context.read(saved))

    def reopened(self, engine: Engine, owner: str, moved: str | None = None) -> "Distance":
        """Open the source again, at the place where it was last found or else where it has `moved` to."""
        context, lexicon = self.context, self.lexicon
        apart = context and context.embedder.provenance.fingerprint != lexicon.fingerprint
        words_moved = None if apart and context and moved and context.embedder.is_at(moved) else moved
        if (source := reopen_vectors(engine, lexicon, owner, words_moved)) and words_moved:
            lexicon = replace(lexicon, spec=source.spec, origin=source.origin)
        context = context and replace(context, embedder=context.embedder.reopened(moved, source))
        return Distance(lexicon, self.parameters, source, context=context)

    def placed(self, place: Placing) -> "Distance":
        """Replace each open source, as a task must whose files are copies."""
        context = self.context and replace(self.context, embedder=self.context.embedder.placed(place))
        return replace(self, source=self.source and place(self.source), context=context)

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the rest for the manifest."""
        lexicon, parameters = self.whole().lexicon, self.parameters
        _write_vectors(draft, Found(list(lexicon.words), lexicon.vectors), 0)
        weights = np.ones(len(lexicon.words), np.float32) if parameters is None else parameters.weights
        draft.write_table(
            "word_weights", pa.table({"word": pa.array(lexicon.words[: len(weights)], TEXT), "weight": weights})
        )
        if parameters is not None:
            rows = np.arange(len(parameters.projection), dtype=np.int32)
            draft.write_table("projection", pa.table({"row": rows, "vector": matrix_to_lists(parameters.projection)}))
        details = {"learned": parameters is not None, "vectors": lexicon.provenance, "text": lexicon.rules.stored()}
        details |= {"spelling": self.spelling} if self.spelling else {}
        return details | ({"context": self.context.write(draft)} if self.context else {})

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
        rules, dropped = self.lexicon.rules, settings.stop_words
        differences = {
            "--text-rules": settings.text_rules and settings.text_rules != rules.version,
            "--keep-case": settings.keep_case and not rules.keep_case,
            "--stop-words": dropped and stop_words_of(engine, dropped, rules.version) != rules.stop_words,
            "--max-words": settings.max_words and settings.max_words != rules.max_words,
            "--no-normalize": settings.no_normalize and rules.normalize,
            "--context": settings.context != "auto" and not _is_context(settings.context, self.context),
            "--context-weight": settings.context_weight not in (None, self.context.weight if self.context else 0),
        }
        if flags := [flag for flag, differs in differences.items() if differs]:
            raise InputError(
                f"{flags[0]} does not match the {owner}, which applies its own text settings. Leave it out."
            )

    # Words

    @functools.cached_property
    def words(self) -> list[str]:
        return [*self.lexicon.words, *self.added.words]

    @functools.cached_property
    def metric(self) -> Metric:
        if self.origin is None:
            return self._metric_of(self.lexicon.words, self.lexicon.vectors, 0)
        return self.origin.metric.joined(self._metric_of(*self.added, len(self.lexicon.words)))

    @property
    def spelling(self) -> float:
        return self.parameters.spelling if self.parameters else 0.0

    @property
    def context_projection(self) -> F32 | None:
        return self.context.projection if self.context else None

    def shared_metric(self, engine: Engine) -> Shared[Metric]:
        """An engine that keeps all that is shared is sent the stored words once, and then only each call's new ones."""
        if self.origin is None or not engine.lasting:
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
    ) -> tuple["Distance", list[Prepared]]:
        """Turn inputs into numbered documents. Only their vocabulary comes to this process.

        `check` may refuse the first input's usable rows before any vector is looked up. The rows `keep` their
        `content` or, if there is context, their `embedding` only on request.
        """
        rules, reported = self.lexicon.rules, not all(source.casual for source in sources)
        encoder = self.source if self.source and self.source.knows_every_word else None
        has_texts = any(source.rows.types["content"] != TEXTS for source in sources)
        with engine.stage("Reading documents"):
            bags = [count_words(source.rows, rules, cap=bool(encoder)) for source in sources]
            bags = [note_contents(rows, sampled=bool(encoder) and reported) for rows in bags]
            bags = [(rows if "content" in keep or self.context else rows.drop("content")).keep() for rows in bags]
            sources = list(map(with_unique_ids, sources, bags))
            if check:
                check(bags[0].where("reason", None))
            used = {word for rows in bags for word in rows.entries("words").to_pylist()}
        distance, fall_backs = self._extended(engine, used, has_texts)
        if context := self.context:
            dropped = {"content", "embedding"}.difference(keep)
            coded = (context.coded(engine, context.embedder.add_to(engine, source.rows)) for source in sources)
            sources = [replace(one, rows=rows.drop(*dropped)) for one, rows in zip(sources, coded, strict=True)]
        with engine.stage("Numbering words"):
            used.update(*fall_backs.values())
            numbering = Numbering.make(distance._numbers(used), fall_backs)
            shared = engine.share(numbering)
            prepared = [number_words(source, shared, rules.max_words) for source in sources]
            if encoder and reported:
                for texts in map(sample_openings, bags):
                    check_language(texts, self.lexicon.spec, encoder.files, "--vectors", engine.progress)
        if reported:
            self._report(engine.progress, used.difference(fall_backs), numbering, prepared)
        return distance, prepared

    def _numbers(self, words: Iterable[str]) -> dict[str, int]:
        stored, added = (
            self.lexicon.numbers,
            {word: at for at, word in enumerate(self.added.words, len(self.lexicon.words))},
        )
        return {word: number for word in words if (number := stored.get(word, added.get(word))) is not None}

    def _extended(self, engine: Engine, words: set[str], has_texts: bool) -> tuple["Distance", dict[str, list[str]]]:
        """Look up new words, and say what stands for each joined form that has no vector.

        Parts are asked for together with their forms, since a look-up may be a pass over a large file.
        """
        stored = self.whole()
        rules, new = stored.lexicon.rules, words.difference(stored.lexicon.numbers)
        may_lack = has_texts and not (self.source and self.source.knows_every_word)
        cuts = rules.fall_backs(new if may_lack else (), stored.lexicon.numbers)
        asked = new.union(cuts, *cuts.values()).difference(stored.lexicon.numbers)
        if not (found := look_up_on(engine, stored.lexicon, self.source, sorted(asked))) or not found.words:
            return stored, cuts
        if cuts:
            cuts = rules.fall_backs(new, ChainMap(dict.fromkeys(found.words, 0), stored.lexicon.numbers))
            found = found.among(new.union(*cuts.values()))
        return replace(stored, added=found, origin=stored), cuts

    def _report(self, progress: Progress, used: set[str], numbering: Numbering, prepared: Sequence[Prepared]) -> None:
        sums = {name: sum(each.sums[name] for each in prepared) for name in ("have_words", "coverage", "truncated")}
        coverage = coverage_of(used, set(numbering.words.to_pylist()), sums["have_words"], sums["coverage"])
        lexicon, rules = self.lexicon, self.lexicon.rules
        check_coverage(coverage, lexicon.spec, progress, proven=bool(lexicon.words))
        report_truncated(progress, sums["truncated"], rules)
        progress.in_force |= rules.in_force() | {
            "vectors": lexicon.spec,
            "max_words": rules.max_words,
            "no_normalize": not rules.normalize,
            "context": self.context.embedder.provenance.spec if self.context else "none",
        }
        vectors = lexicon.provenance | {"available": self.source is not None}
        weight = self.context.weight if self.context else 0.0
        progress.facts |= {"vectors": vectors, "coverage": coverage, "context_weight": weight}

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
        tables, result = [side.corpus.table for side in sides], np.full(len(left), np.nan)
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
