"""Find the duplicates among an input's rows, and those that repeat another set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import INT, Batch, Columns, columns_of, lengths_of
from swmd_spark.dedup import thresholds
from swmd_spark.dedup.clusters import OWN, with_verdicts
from swmd_spark.dedup.meaning import Matcher, Others
from swmd_spark.dedup.preference import Order
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import KEPT, as_kept, fields_of, kept_column, kept_types
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.sampling import has_id
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.kernels import warming
from swmd_spark.search import idf
from swmd_spark.search.choosing import chosen_distance, threshold_of_model
from swmd_spark.search.corpus import BAG_COLUMNS, Corpus, Prepared
from swmd_spark.search.distance import Distance
from swmd_spark.search.within import Grouping
from swmd_spark.settings.dedup import DEFAULT_MAX_DISTANCE, DuplicateSettings
from swmd_spark.settings.distance import DEFAULT_CONTEXT_WEIGHT, DEFAULT_VECTORS, TextSettings
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.text.negations import count_negations
from swmd_spark.transport.lists import FEWEST_DOCUMENTS

# Thresholds for idf with the default encoder, by the weight of the context: here, and in `train --method idf`.
_MEASURED = {DEFAULT_CONTEXT_WEIGHT: DEFAULT_MAX_DISTANCE, 3.0: 1.1}
_EXAMPLES = 4  # for each level of the threshold


class Indexed(NamedTuple):
    distance: Distance
    corpus: Corpus


class Example(NamedTuple):
    distance: float
    id: Any
    text: str
    source: str  # the input that has the neighbour
    neighbor_id: Any
    neighbor_text: str


class Choice(NamedTuple):
    """What a threshold would do."""

    max_distance: float
    dropped: int
    examples: list[Example]  # that a step lower would keep


@dataclass(frozen=True, eq=False)
class Duplicates:
    rows: Rows  # all the input's, with their verdicts
    input_counts: list[RowCounts]
    facts: dict[str, Any]
    choices: list[Choice]


def find_duplicates(
    engine: Engine, source: Input, other: Input | Indexed | None, settings: DuplicateSettings, seed: int = 0
) -> Duplicates:
    """Inputs must have kept the columns that the settings name."""
    order, groups = Order(settings.preferences, source.rows.types), settings.within_names
    theirs = other.corpus.types if isinstance(other, Indexed) else (other or source).rows.types
    fields = [field for field, _ in Grouping.of_sides(groups, source.rows.types, theirs)[0].fields]
    distance, prepared = _prepare(engine, source, other, settings)
    threshold, origin = _threshold(engine, distance, settings)
    warming.prepare(*["lists"] * (prepared[0].corpus.count >= FEWEST_DOCUMENTS))
    with engine.stage("Finding duplicates"):
        run = _Run(Matcher(engine, distance.metric, threshold), distance, prepared, other, settings, order, fields)
        rows, counts = run.verdicts()
    with engine.stage("Trying other thresholds"):
        choices = run.choices(seed)
    facts = counts | {"max_distance": threshold, "max_distance_from": origin}
    facts["thresholds"] = [{"max_distance": each.max_distance, "dropped": each.dropped} for each in choices]
    return Duplicates(rows, [each.row_counts for each in prepared], facts, choices)


def _prepare(
    engine: Engine, source: Input, other: Input | Indexed | None, settings: DuplicateSettings
) -> tuple[Distance, list[Prepared]]:
    if isinstance(other, Indexed):
        start = other.distance
    else:
        start = chosen_distance(engine, settings) if settings.model else plain_for_copies(engine, settings)
    warming.prepare("search", *["encoder", "context"] * bool(start.context))
    distance, prepared = start.prepare(
        engine, [source, other] if isinstance(other, Input) else [source], keep=["content"]
    )
    if settings.model or isinstance(other, Indexed):
        return distance, prepared
    weight = distance.context.weight if distance.context else None
    return idf.learn_idf(engine, distance, *(each.corpus for each in prepared), context_weight=weight), prepared


def plain_for_copies(engine: Engine, settings: TextSettings) -> Distance:
    """A copy has the same small words, and a paraphrase has not. So they stay, if an encoder gives them vectors."""
    if (settings.vectors or DEFAULT_VECTORS).startswith("hf:"):
        settings = replace(settings, stop_words=settings.stop_words or "none")
    return Distance.plain(engine, settings, learning=True)


def _threshold(engine: Engine, distance: Distance, settings: DuplicateSettings) -> tuple[float, str]:
    if settings.max_distance is not None:
        return float(settings.max_distance), "option"
    if settings.model and (learned := threshold_of_model(engine, settings.model)) is not None:
        return learned, "model"
    if measured := _measured_for(distance):
        return measured, "default"
    engine.progress.warn(
        "No threshold has been measured for this distance, so only texts at distance 0 are merged. Choose a "
        "--max-distance from the page of thresholds."
    )
    return 0.0, "unmeasured"


def _measured_for(distance: Distance) -> float | None:
    context, lexicon = distance.context, distance.lexicon
    if context is None or distance.spelling != idf.SPELLING or not lexicon.rules.normalize:
        return None
    is_default = lexicon.spec == context.embedder.provenance.spec == DEFAULT_VECTORS
    return _MEASURED.get(context.weight) if is_default else None


@dataclass(frozen=True, eq=False)
class _Run:
    """In its corpora, `label` is the number of negations. The input's `id` is its rank, and `name` the id it had."""

    matcher: Matcher
    distance: Distance
    prepared: list[Prepared]
    other: Input | Indexed | None
    settings: DuplicateSettings
    order: Order
    fields: list[str]  # of --within

    def verdicts(self) -> tuple[Rows, dict[str, int]]:
        own, (inner, *outer) = self.prepared[0], self._drops
        ranked = self._documents.rows(self.matcher.engine)
        drops = {OWN: inner.lookup(ranked.select(neighbor_id="id", kept_id="name"), "neighbor_id")}
        if outer:
            drops[self._other_name] = outer[0].select("id", "distance", kept_id="neighbor_id")
        names = ranked.select("id", "name")
        drops = {key: each.lookup(names, "id").select("kept_id", "distance", id="name") for key, each in drops.items()}
        rows = own.source.rows.select("id", "reason", *kept_column(own.source.rows.types))
        rows = with_verdicts(
            rows, {name: self.matcher.fixed(each) for name, each in drops.items()}, own.corpus.block_count()
        )
        totals = rows.totals(["is_kept", "kept_in"]).to_pylist()
        return rows, {
            "kept": sum(each["rows"] for each in totals if each["is_kept"]),
            "dropped": sum(each["rows"] for each in totals if not each["is_kept"]),
            "dropped_for_other_set": sum(each["rows"] for each in totals if each["kept_in"] != OWN),
        }

    def choices(self, seed: int) -> list[Choice]:
        own = None if self.settings.only_against else self._documents
        levels = thresholds.survey(self.matcher, own, self._crossing, self._drops, seed)
        shown = [level.added[:: -(-len(level.added) // _EXAMPLES) or 1] for level in levels]
        pairs, ranked = [each for some in shown for each in some], self._documents.rows(self.matcher.engine)
        ranks = [each.id for each in pairs] + [each.neighbor_id for each in pairs if not each.is_other]
        names = _values(ranked, "name", ranks)
        texts = _values(self.prepared[0].source.rows.where("reason", None), "content", list(names.values()))
        theirs = self._other_texts([each.neighbor_id for each in pairs if each.is_other])

        def example(pair: thresholds.Closest) -> Example:
            name, other = names[pair.id], pair.neighbor_id if pair.is_other else names[pair.neighbor_id]
            source, text = (self._other_name, theirs[other]) if pair.is_other else (OWN, texts[other])
            return Example(pair.distance, name, as_text(texts[name]), source, other, as_text(text))

        return [Choice(*level[:2], list(map(example, some))) for level, some in zip(levels, shown, strict=True)]

    @property
    def _other_name(self) -> str:
        return "index" if isinstance(self.other, Indexed) else "against"

    def _other_texts(self, ids: list[Any]) -> dict[Any, Any]:
        """An index has only the words of its documents."""
        if not isinstance(self.other, Indexed):
            return _values(self.prepared[-1].source.rows.where("reason", None), "content", ids)
        bags = _values(self.other.corpus.rows(self.matcher.engine), "word_ids", ids)
        return {name: [self.distance.words[word] for word in words] for name, words in bags.items()}

    @cached_property
    def _drops(self) -> list[Rows]:
        """The pairs within the input, and then those with the other set, whose rows go first."""
        matcher, left, outer = self.matcher, self._documents, []
        if self._crossing:
            outer = [matcher.fixed(matcher.among(*self._crossing))]
            left = matcher.without(left, outer[0])
        return [matcher.none() if self.settings.only_against else matcher.settle(left), *outer]

    @cached_property
    def _documents(self) -> Corpus:
        own, fields = self.prepared[0], self.fields
        ranks = self.order.ranks(own.source.rows.where("reason", None), own.corpus.count)
        rows = self._searchable(own)
        if fields:
            kind = pa.struct({name: kept_types(rows.types)[name] for name in fields})
            rows = rows.add(lambda batch: {KEPT: as_kept({n: fields_of(batch[KEPT])[n] for n in fields})}, kept=kind)
        rows = rows.lookup(ranks, "id").select(
            "label", "key", *BAG_COLUMNS, *[KEPT] * bool(fields), id="rank", name="id"
        )
        return self._like(own.corpus, rows)

    @cached_property
    def _crossing(self) -> tuple[Corpus, Others] | None:
        """The input, as it meets the other set. With an index, both count their negations among the stored words."""
        if self.other is None:
            return None
        if isinstance(self.other, Input):
            last = self.prepared[-1]
            return self._documents, Others(self._like(last.corpus, self._searchable(last)))
        engine, corpus, is_guarded = self.matcher.engine, self.other.corpus, not self.settings.ignore_negations
        each_word = engine.share(np.array([is_guarded and count_negations(word) for word in self.distance.words], int))

        def count(batch: Batch) -> Columns:
            owners = np.repeat(np.arange(len(batch)), lengths_of(batch["word_ids"]))
            uses = each_word.get()[np.asarray(batch["word_ids"].flatten())] * np.asarray(batch["counts"].flatten())
            return {"label": np.bincount(owners, uses, len(batch)).astype(np.int32)}

        theirs = corpus.rows(engine).select("id", "word_ids", "counts").add(count, label=INT)
        others = Others(corpus.within(self._documents.groups), theirs.select(neighbor_id="id", neighbor_label="label"))
        return self._like(self._documents, self._documents.rows(engine).add(count, label=INT)), others

    def _searchable(self, prepared: Prepared) -> Rows:
        rows, is_guarded = prepared.source.rows.where("reason", None), not self.settings.ignore_negations
        names = ["id", "key", *BAG_COLUMNS, *[KEPT] * bool(self.fields)]

        def work(batch: Batch) -> Iterator[Columns]:
            counts = list(map(count_negations, contents_of(batch["content"]))) if is_guarded else [0] * len(batch)
            yield columns_of(batch) | {"label": counts}

        return rows.map(work, {name: rows.types[name] for name in names} | {"label": INT})

    def _like(self, corpus: Corpus, rows: Rows) -> Corpus:
        return Corpus(self.matcher.fixed(rows), corpus.count, corpus.words, True, self.settings.within_names)


def _values(rows: Rows, name: str, ids: list[Any]) -> dict[Any, Any]:
    if not ids:
        return {}
    wanted = pa.array(ids, rows.types["id"])
    table = rows.select("id", name).filter(lambda batch: has_id(batch, wanted)).collect()
    return dict(zip(table["id"].to_pylist(), contents_of(table[name]), strict=True))
