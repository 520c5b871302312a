"""Turn inputs into numbered documents under a distance. Only their vocabulary comes to this process."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swmd_spark.columns import DOUBLE, INT, INTS, TEXTS, Batch, Columns, as_mask, lengths_of
from swmd_spark.documents.bags import count_words, note_contents, reject_unknown, sample_openings, warn_of_truncation
from swmd_spark.documents.findings import TextFindings, VectorFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.documents.row_counts import RowCounts, check_input, count_rows
from swmd_spark.encoders.encoder import precision_of
from swmd_spark.encoders.vectors import look_up_on
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.context import Context
from swmd_spark.search.corpus import DOCUMENT_COLUMNS, Corpus, Prepared, with_context_column
from swmd_spark.text.coverage import Coverage
from swmd_spark.text.language import MULTILINGUAL_ENCODER, check_language, other_script
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.numbering import Numbering
from swmd_spark.text.vector_source import Found, VectorSource

NO_WORDS = Found([], np.empty((0, 0), np.float32))


class _NewWords(NamedTuple):
    found: Found
    fall_backs: dict[str, list[str]]  # the words that stand for each joined form that has no vector


class _NumberedInput(NamedTuple):
    source: Input
    corpus: Corpus
    row_counts: RowCounts
    with_words: int  # documents, known or not
    sum_of_coverage: float
    truncated: int
    unreadable: int


@dataclass(frozen=True)
class Preparer:
    """The parts of a distance that reading texts needs."""

    engine: Engine
    lexicon: Lexicon
    vectors: VectorSource | None  # a stored distance's may be gone
    context: Context | None
    encodes: bool  # whether texts get their context now

    def prepare(
        self, sources: Sequence[Input], check: Callable[[Rows], object] | None, keep: Collection[str]
    ) -> tuple[Found, list[Prepared]]:
        """Return the words that come after the lexicon's, and the documents. See `Distance.prepare`."""
        is_checked = not all(source.skip_text_checks for source in sources)
        has_texts = any(source.rows.types["content"] != TEXTS for source in sources)
        with self.engine.stage("Reading documents"):
            counted = [self._count_words(source, "content" in keep, is_checked) for source in sources]
            if check:
                check(counted[0].rows.where("reason", None))
            words = {word for source in counted for word in source.rows.entries("words").to_pylist()}
        added, fall_backs = self._look_up(words, has_texts)
        encoded = [self._with_context(source, keep) for source in counted]
        with self.engine.stage("Numbering words"):
            words.update(*fall_backs.values())
            numbers = self._numbers(words, added)
            numbering = self.engine.share(Numbering.make(numbers, fall_backs))
            numbered = [self._number_words(source, numbering) for source in encoded]
            if is_checked and all(source.representative for source in sources):
                self._check_language(counted)
        unreadable = sum(each.unreadable for each in numbered)
        findings = None
        if is_checked:
            findings = self._findings(_coverage(words.difference(fall_backs), numbers, numbered), numbered)
        if unreadable:
            self.engine.progress.warn(
                f"{unreadable:,} texts are in a script that the encoder {self.lexicon.spec} cannot read. "
                f"{_use_another_encoder()}"
            )
        return added, [Prepared(each.source, each.corpus, each.row_counts.with_findings(findings)) for each in numbered]

    @property
    def _has_encoder(self) -> bool:
        return self.vectors is not None and self.vectors.knows_every_word

    def _count_words(self, source: Input, keeps_content: bool, is_checked: bool) -> Input:
        rows = count_words(source.rows, self.lexicon.rules, cap=self._has_encoder)
        rows = note_contents(rows, sampled=self._has_encoder and is_checked)
        if not keeps_content and not (self.context and self.encodes):
            rows = rows.drop("content")
        return check_input(source, rows.cache())

    def _look_up(self, words: set[str], has_texts: bool) -> _NewWords:
        """Parts are asked for together with their joined forms, since a look-up may be a pass over a large file."""
        rules = self.lexicon.rules
        stored = self.lexicon.numbers
        new = words.difference(stored)
        fall_backs = rules.fall_backs(new, stored) if has_texts and not self._has_encoder else {}
        found = self.vectors_of(sorted(new.union(fall_backs, *fall_backs.values()).difference(stored)))
        if fall_backs and found.words:
            fall_backs = rules.fall_backs(new, ChainMap(dict.fromkeys(found.words, 0), stored))
            found = found.among(new.union(*fall_backs.values()))
        return _NewWords(found, fall_backs)

    def vectors_of(self, words: list[str]) -> Found:
        """Refuse if the vectors are lost, since leaving out the new words would change the answers."""
        if not words or self.lexicon.complete:
            return NO_WORDS
        if self.vectors is None or not self.vectors.still_has(self.lexicon.fingerprint):
            raise InputError(
                f"The vectors {self.lexicon.spec} are gone, have changed or cannot be read, and the texts have new "
                f"words that need them, such as {words[0][:30]!r}. Restore them, or say where they are now with "
                f"{option_name('moved_vectors')}."
            )
        return look_up_on(self.engine, self.lexicon, self.vectors, words)

    def _with_context(self, source: Input, keep: Collection[str]) -> Input:
        if not self.context or not self.encodes:
            return replace(source, rows=with_context_column(source.rows))
        rows = self.context.coded(self.engine, self.context.embedder.add_to(self.engine, source.rows))
        return replace(source, rows=rows.drop(*{"content", "embedding"}.difference(keep)))

    def _numbers(self, words: Iterable[str], added: Found) -> dict[str, int]:
        """Return the number of each of the words that has a vector."""
        stored = self.lexicon.numbers
        numbers = {word: stored[word] for word in words if word in stored}
        return numbers | {word: number for number, word in enumerate(added.words, len(self.lexicon.words))}

    def _number_words(self, source: Input, numbering: Shared[Numbering]) -> _NumberedInput:
        """Number each row's words, and reject the rows in which none has a vector."""
        max_words = self.lexicon.rules.max_words
        script_remedy = _use_another_encoder() if self._has_encoder else None

        def work(batch: Batch) -> Columns:
            words = batch["words"]
            bags = numbering.get().of(words, batch["counts"], as_mask(batch["is_text"]), max_words)
            lengths = lengths_of(bags.words)
            unknown = np.flatnonzero((lengths == 0) & as_mask(batch["reason"].is_null()))
            rejects = {name: batch[name].to_pylist() for name in ("reason", "detail")}
            reject_unknown(rejects, unknown, "no vector for", lambda row: words[row].as_py())
            unreadable = np.zeros(len(batch), np.int32)
            for row in unknown:
                if script_remedy and (script := other_script("".join(words[row].as_py()))):
                    rejects["detail"][row] = f"The encoder cannot read {script}. {script_remedy}"
                    unreadable[row] = 1
            return rejects | {
                "word_ids": bags.words,
                "counts": bags.counts,
                "length": lengths,
                "coverage": bags.coverage,
                "with_words": np.asarray(batch["length"]).clip(max=1),
                "truncated": np.asarray(batch["truncated"]) | bags.truncated,
                "unreadable": unreadable,
            }

        rows = source.rows.add(work, word_ids=INTS, coverage=DOUBLE, with_words=INT, unreadable=INT)
        rows = rows.drop("words", "is_text", "opening").cache()
        row_counts, sums = count_rows(source.name, rows, "length", "truncated", "coverage", "with_words", "unreadable")
        rows = rows.drop("length", "coverage", "with_words", "unreadable")
        documents = rows.where("reason", None).select(*DOCUMENT_COLUMNS, *metadata_column(rows.types))
        return _NumberedInput(
            source=replace(source, rows=rows),
            corpus=Corpus(documents, row_counts.used, sums["length"], source.labelled),
            row_counts=row_counts,
            with_words=sums["with_words"],
            sum_of_coverage=sums["coverage"],
            truncated=sums["truncated"],
            unreadable=sums["unreadable"],
        )

    def _check_language(self, sources: Sequence[Input]) -> None:
        if self.vectors is None or not self._has_encoder:
            return
        for source in sources:
            texts = sample_openings(source.rows)
            check_language(texts, self.lexicon.spec, self.vectors.files, option_name("vectors"), self.engine.progress)

    def _findings(self, coverage: Coverage, inputs: Sequence[_NumberedInput]) -> TextFindings:
        """Return what was found, having warned or refused as it calls for."""
        progress = self.engine.progress
        lexicon = self.lexicon
        context = self.context
        remedy = _use_another_encoder() if any(each.unreadable for each in inputs) else None
        if all(each.source.representative for each in inputs):
            coverage.check(lexicon.spec, progress, proven=bool(lexicon.words), remedy=remedy)
        truncated = sum(each.truncated for each in inputs)
        warn_of_truncation(progress, truncated, lexicon.rules)
        vectors = VectorFindings(
            provenance=lexicon.provenance,
            available=self.vectors is not None,
            coverage=coverage,
            context_weight=context.weight if context else 0.0,
        )
        settings = lexicon.rules.settings() | {
            "vectors": lexicon.spec,
            "max_words": lexicon.rules.max_words,
            "no_normalize": not lexicon.rules.normalize,
            "context": context.embedder.provenance.spec if context else "none",
            "context_tokens": tokens_under(context),
            "precision": precision_under(lexicon, context),
        }
        return TextFindings(truncated, vectors, settings)


def precision_under(lexicon: Lexicon, context: Context | None) -> str:
    """Return the precision in which a distance's encoder runs."""
    return precision_of(context.embedder.provenance.fingerprint if context else lexicon.fingerprint)


def tokens_under(context: Context | None) -> int | None:
    """Return the budget within which a distance's encoder reads a text, if it has one."""
    return context.embedder.max_tokens if context else None


def _coverage(words: set[str], known: Collection[str], inputs: Sequence[_NumberedInput]) -> Coverage:
    documents = sum(each.with_words for each in inputs)
    sum_of_coverage = sum(each.sum_of_coverage for each in inputs)
    return Coverage.of(words, known, documents, sum_of_coverage)


def _use_another_encoder() -> str:
    return f"Build with a multilingual encoder, such as {option_name('vectors')} {MULTILINGUAL_ENCODER}"
