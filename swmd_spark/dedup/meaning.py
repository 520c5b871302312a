"""Match texts by a distance, unless they differ in a number, a code, a negation or a word that has no vector.

The context term is never negative. So two texts can match only if their words alone are within the threshold, and
only the texts that have such a partner are encoded.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import LONG, TEXT, Batch, Columns
from swmd_spark.dedup import thresholds
from swmd_spark.dedup.guards import guard_of
from swmd_spark.dedup.matcher import DistanceMatcher
from swmd_spark.dedup.pairs import (
    CLOSE_TYPES,
    DuplicatePairs,
    among,
    computed,
    first_pairs,
    no_rows,
    of_input,
    of_other_set,
)
from swmd_spark.dedup.texts import AGAINST, OWN, Sides, Texts, content_column
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import METADATA, as_metadata, fields_of
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.kernels import warming
from swmd_spark.options import option_name
from swmd_spark.search import idf
from swmd_spark.search.choosing import chosen_distance, threshold_of_model
from swmd_spark.search.corpus import BAG_COLUMNS, Corpus, Prepared
from swmd_spark.search.distance import Distance
from swmd_spark.settings.dedup import DEFAULT_MAX_DISTANCE, MEANING, DuplicateSettings
from swmd_spark.settings.distance import DEFAULT_CONTEXT_WEIGHT, DEFAULT_VECTORS
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.transport.lists import FEWEST_DOCUMENTS

# Thresholds for idf with the default encoder, by the weight of the context: here, and in `train --method idf`.
_MEASURED = {DEFAULT_CONTEXT_WEIGHT: DEFAULT_MAX_DISTANCE, 3.0: 1.1}
_GUARDED = ("group", "guard")  # the fields of `kept`
_LARGE_SET = 1000  # documents
_SAMPLE = 128
_REVIEWED_NEIGHBORS = 3
_REVIEW_SHORTLIST = 12  # the search for pairs to review drops nothing, and so may be approximate


class MergeThreshold(NamedTuple):
    max_distance: float
    origin: str  # option, model, default or unmeasured


class MeaningMatches(NamedTuple):
    matches: DuplicatePairs
    rejects: Rows  # `number`, `reason` and `detail` of the texts that have no word with a vector
    threshold: MergeThreshold
    levels: list[thresholds.Level]
    findings: TextFindings | None


def match_meaning(engine: Engine, texts: Texts, sides: Sides, settings: DuplicateSettings, seed: int) -> MeaningMatches:
    distance, prepared = _prepare(engine, texts, sides, settings)
    sources = [each.source.rows for each in prepared]
    threshold = _threshold(engine, distance, settings)
    own, *others = (_with_guards(engine, rows, texts, distance, settings) for rows in sources)
    if sides.indexed:
        others = [_with_guards(engine, _stored_documents(engine, texts, sides), texts, distance, settings)]
    warming.prepare(*["lists"] * (own.count >= FEWEST_DOCUMENTS))

    matcher = DistanceMatcher(engine, distance.metric, engine.share(distance.metric), threshold.max_distance)
    search = _Search(matcher, distance, own, others[0] if others else None, settings.only_against)
    with engine.stage("Finding duplicates"):
        drops = computed(engine, search.drops(other_is_encoded=sides.indexed is not None))
        kept = matcher.without(own, drops)
    with engine.stage("Finding pairs to review"):
        close = search.held_apart(kept)
    with engine.stage("Trying other thresholds"):
        levels = thresholds.survey(matcher, kept, search.targets(own), drops, seed)

    rejected = [rows.where("reason", None, equal=False).select("reason", "detail", number="id") for rows in sources]
    rejects = rejected[0].union(rejected[1]) if rejected[1:] else rejected[0]
    drops = drops.add(lambda batch: {"match": pa.repeat(MEANING, len(batch))}, match=TEXT)
    return MeaningMatches(DuplicatePairs(drops, close), rejects, threshold, levels, prepared[0].row_counts.findings)


def _prepare(
    engine: Engine, texts: Texts, sides: Sides, settings: DuplicateSettings
) -> tuple[Distance, list[Prepared]]:
    """Return the distance, and the bags of words of the input and of any other table. No text is encoded yet."""
    inputs = [_as_input(OWN, of_input(texts.rows), sides.own.rows)]
    if sides.other is not None and not sides.indexed:
        inputs.append(_as_input(AGAINST, of_other_set(texts.rows), sides.other.rows))
    if sides.indexed:
        start = sides.indexed.distance
    elif settings.model:
        start = chosen_distance(engine, settings)
    else:
        start = _plain_distance(engine, settings)
    warming.prepare("search")
    distance, prepared = start.prepare(engine, inputs, keep=["content"], encode=False)
    if not settings.model and not sides.indexed:
        weight = distance.context.weight if distance.context else None
        distance = idf.learn_idf(engine, distance, *(each.corpus for each in prepared), context_weight=weight)
    return distance, prepared


def _as_input(name: str, texts: Rows, numbered: Rows) -> Input:
    contents = numbered.select("number", content=content_column(numbered))
    rows = texts.select("number").lookup(contents, "number").select("content", id="number")
    return Input(name, rows.add(lambda _: {}, label=TEXT, reason=TEXT, detail=TEXT), labelled=False, unique=True)


def _plain_distance(engine: Engine, settings: DuplicateSettings) -> Distance:
    """A copy has the same small words, and a paraphrase has not. So they stay, if an encoder gives them vectors."""
    if (settings.vectors or DEFAULT_VECTORS).startswith("hf:"):
        settings = replace(settings, stop_words=settings.stop_words or "none")
    return Distance.plain(engine, settings, learning=True)


def _threshold(engine: Engine, distance: Distance, settings: DuplicateSettings) -> MergeThreshold:
    if settings.max_distance is not None:
        return MergeThreshold(float(settings.max_distance), "option")
    if settings.model and (learned := threshold_of_model(engine, settings.model)) is not None:
        return MergeThreshold(learned, "model")
    if measured := _measured_for(distance):
        return MergeThreshold(measured, "default")
    engine.progress.warn(
        "No threshold has been measured for this distance, so only texts at distance 0 are merged. Choose a "
        f"{option_name('max_distance')} from the page of thresholds."
    )
    return MergeThreshold(0.0, "unmeasured")


def _measured_for(distance: Distance) -> float | None:
    context = distance.context
    lexicon = distance.lexicon
    if context is None or distance.spelling != idf.SPELLING or not lexicon.rules.normalize:
        return None
    is_default = lexicon.spec == context.embedder.provenance.spec == DEFAULT_VECTORS
    return _MEASURED.get(context.weight) if is_default else None


def _stored_documents(engine: Engine, texts: Texts, sides: Sides) -> Rows:
    """Return an index's distinct documents as prepared rows, with their numbers as ids."""
    assert sides.indexed is not None and sides.other is not None
    ids = sides.other.rows.select("number", "id")
    stored = sides.indexed.corpus.rows(engine).select("id", "key", *BAG_COLUMNS)
    rows = of_other_set(texts.rows).select("number", "text_hash", content="text").lookup(ids, "number")
    rows = rows.lookup(stored, "id").select("content", "text_hash", "key", *BAG_COLUMNS, id="number")
    return rows.add(lambda _: {}, label=TEXT, reason=TEXT)


def _with_guards(engine: Engine, rows: Rows, texts: Texts, distance: Distance, settings: DuplicateSettings) -> Corpus:
    """Return prepared rows as a corpus in which only texts of one group, with equal guards, meet."""
    rules = distance.lexicon.rules
    has_all = distance.source is not None and distance.source.knows_every_word
    vocabulary = engine.share(None if has_all else frozenset(distance.words))
    ignore_negations = settings.ignore_negations

    def work(batch: Batch) -> Columns:
        known = vocabulary.get()
        guards = []
        for content in contents_of(batch["content"]):
            unknown = () if known is None else set(rules.bag(content)[0]) - known
            guards.append(guard_of(as_text(content), unknown, ignore_negations=ignore_negations))
        return {METADATA: as_metadata({"group": batch["group"], "guard": pa.array(guards, LONG)})}

    rows = rows.where("reason", None).select("id", "label", "key", "content", "text_hash", "reason", *BAG_COLUMNS)
    rows = rows.lookup(texts.rows.select("group", id="number"), "id")
    rows = rows.add(work, **{METADATA: pa.struct({"group": TEXT, "guard": LONG})}).drop("group")
    return Corpus.measure(computed(engine, rows), True).within(_GUARDED)


@dataclass(frozen=True, eq=False)
class _Search:
    """The input's documents, which have no context yet, and those of the other set."""

    matcher: DistanceMatcher
    distance: Distance
    own: Corpus
    other: Corpus | None
    only_against: bool

    def targets(self, own: Corpus) -> list[Corpus]:
        """Return the sets that a document may repeat, given the input's that are to count."""
        return [corpus for corpus in (self.other, None if self.only_against else own) if corpus is not None]

    def drops(self, *, other_is_encoded: bool) -> Rows:
        """Rows are first dropped for their nearest in the other set, and then for one another."""
        matcher = self.matcher
        own = self.own
        other = self.other
        if self.distance.context:
            own = self._in_doubt(own, self.targets(own))
            if other is not None and not other_is_encoded:
                other = self._encoded(self._in_doubt(other, [own]))
            own = self._encoded(own)
        drops = no_rows(matcher.engine, CLOSE_TYPES)
        if other is not None:
            drops = matcher.nearest(own, other)
            own = matcher.without(own, drops)
        return drops if self.only_against else drops.union(matcher.settle(own))

    def held_apart(self, kept: Corpus) -> Rows:
        """Return pairs whose words are within the threshold, and whose guards differ.

        A crowd of close documents would take time in the square of its size. So a sample of a large set is searched
        first, and only the documents that find no pair there meet all of it.
        """
        matcher = self.matcher
        close = no_rows(matcher.engine, CLOSE_TYPES)
        for target in self.targets(kept):
            queries = kept
            if target.count > _LARGE_SET:
                sample = Corpus.of(at_random(target.rows(matcher.engine), _SAMPLE, 0), True)
                pairs = self._differently_guarded(kept, sample)
                queries = matcher.without(kept, first_pairs(pairs, ["other"], kept.block_count()))
                close = close.union(pairs)
            close = close.union(self._differently_guarded(queries, target))
        return computed(matcher.engine, close.add(_later_first))

    def _differently_guarded(self, queries: Corpus, target: Corpus) -> Rows:
        engine = self.matcher.engine
        pairs = self.matcher.nearest(queries, target.within(["group"]), _REVIEWED_NEIGHBORS, _REVIEW_SHORTLIST)
        pairs = pairs.lookup(_guards(queries.rows(engine)), "number")
        pairs = pairs.lookup(_guards(target.rows(engine)).select(other="number", other_guard="guard"), "other")
        return pairs.filter(lambda batch: pc.not_equal(batch["guard"], batch["other_guard"])).select(*CLOSE_TYPES)

    def _in_doubt(self, documents: Corpus, targets: list[Corpus]) -> Corpus:
        """Return the documents whose words are within the threshold of those of some target."""
        matcher = self.matcher
        clear = documents
        partners = no_rows(matcher.engine, CLOSE_TYPES)
        for target in targets:
            pairs = matcher.nearest(clear, target)
            partners = partners.union(pairs)
            clear = matcher.without(clear, pairs)
        return matcher.subset(documents, among(documents.rows(matcher.engine), "id", partners))

    def _encoded(self, documents: Corpus) -> Corpus:
        context = self.distance.context
        engine = self.matcher.engine
        if context is None or not documents.count:
            return documents
        embedded = context.embedder.add_to(engine, documents.rows(engine))
        return self.matcher.subset(documents, context.coded(engine, embedded))


def _guards(documents: Rows) -> Rows:
    def work(batch: Batch) -> list[Columns]:
        return [{"number": batch["id"], "guard": fields_of(batch[METADATA])["guard"]}]

    return documents.select("id", METADATA).map(work, {"number": LONG, "guard": LONG})


def _later_first(pairs: Batch) -> Columns:
    ends = (pairs["number"], pairs["other"])
    return {"number": pc.max_element_wise(*ends), "other": pc.min_element_wise(*ends)}
