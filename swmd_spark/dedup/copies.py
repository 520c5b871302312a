"""Match texts by the rule of copies. No vectors and no encoder are needed."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import TEXT, TEXTS, Batch, Columns, as_array, as_batch, columns_of
from swmd_spark.dedup.boilerplate import Boilerplate, find_boilerplate
from swmd_spark.dedup.candidates import candidate_pairs
from swmd_spark.dedup.courtesy import without_courtesy
from swmd_spark.dedup.normalize import Text, normalize
from swmd_spark.dedup.pairs import CLOSE_TYPES, DROP_TYPES, DuplicatePairs, computed, in_one_pass, of_input
from swmd_spark.dedup.rule import EQUAL, Comparison, Rule, compare_words
from swmd_spark.dedup.texts import Texts, spell_bag
from swmd_spark.dedup.typos import count_uses
from swmd_spark.documents.text_columns import COLUMN_BREAK, split_columns
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.distance import Distance

Compare = Callable[[Text, Text], Comparison]


def match_copies(engine: Engine, texts: Texts, *, only_against: bool) -> DuplicatePairs:
    with engine.stage("Reading texts"):
        whole = texts.rows.filter(lambda batch: pc.invert(batch["is_bag"]))
        normalized = _normalized(whole)
        rule = Rule(find_boilerplate(normalized, texts.parts), count_uses(normalized))
        shared = engine.share(rule)
    with engine.stage("Finding close texts"):
        keyed = _as_keyed(normalized, lambda: shared.get().boilerplate)
        pairs = computed(engine, candidate_pairs(keyed, texts.parts, only_against=only_against))
    with engine.stage("Comparing texts"):
        close = computed(engine, _compared(pairs, normalized, lambda one, other: shared.get().compare(one, other)))
        drops = computed(engine, in_one_pass(close.where("match", None, equal=False)))
    return DuplicatePairs(drops, close.select(*CLOSE_TYPES))


def close_to_bags(engine: Engine, texts: Texts, distance: Distance) -> Rows:
    """Pair texts with the close documents of an index that has only their bags of words under this distance."""
    rules = distance.lexicon.rules
    # With a file of vectors, the stored bags lack the words that the file lacks.
    vocabulary = engine.share(None if distance.lexicon.spec.startswith("hf:") else frozenset(distance.words))

    def as_bag(text: str) -> str:
        known = vocabulary.get()
        words, counts = rules.bag(text)
        return spell_bag(
            words, [count * (known is None or word in known) for word, count in zip(words, counts, strict=True)]
        )

    def as_bags(batch: Batch) -> Columns:
        return {"text": list(map(as_bag, batch["text"].to_pylist()))}

    own = of_input(texts.rows).add(as_bags).where("text", "", equal=False)
    normalized = _normalized(own.union(texts.rows.filter(lambda batch: batch["is_bag"])))
    with engine.stage("Comparing with the index's words"):
        pairs = candidate_pairs(_as_keyed(normalized, lambda: Boilerplate({}, {})), texts.parts, only_against=True)
        close = _compared(pairs, normalized, lambda one, other: compare_words(one.words, other.words))
        return computed(engine, close.select(*CLOSE_TYPES))


def _normalized(texts: Rows) -> Rows:
    """Replace each text by its `normalized` form, and by its `words` less any greeting and sign-off.

    A text of several columns also has the normalized form of each, as `columns`.
    """

    def work(batch: Batch) -> Columns:
        texts = batch["text"].to_pylist()
        normalized = list(map(normalize, texts))
        columns = [list(map(normalize, split_columns(text))) if COLUMN_BREAK in text else None for text in texts]
        words = [" ".join(without_courtesy(Text.parse(each)).words) for each in normalized]
        return {"normalized": normalized, "words": words, "columns": columns}

    rows = texts.select("number", "group", "text").add(work, normalized=TEXT, words=TEXT, columns=TEXTS)
    return rows.drop("text").cache()


def _as_keyed(normalized: Rows, get_boilerplate: Callable[[], Boilerplate]) -> Rows:
    """Return the texts as `candidate_pairs` takes them, without their boilerplate.

    A text that had some also comes whole, to meet a copy that has a typo in it.
    """

    def work(batch: Batch) -> Iterator[Columns]:
        boilerplate = get_boilerplate()
        bodies = batch["words"].to_pylist()
        framed = [row for row, words in enumerate(bodies) if boilerplate.may_be_in(words)]
        for row in framed:
            message = without_courtesy(Text.parse(batch["normalized"][row].as_py()))
            bodies[row] = " ".join(boilerplate.body(message).text.words)
        yield columns_of(batch) | {"words": as_array(bodies, TEXT), "is_passive": pa.repeat(False, len(batch))}
        if framed:
            yield columns_of(batch.take(framed)) | {"is_passive": pa.repeat(True, len(framed))}

    types = {name: normalized.types[name] for name in ("number", "group", "words")}
    return normalized.map(work, types | {"is_passive": pa.bool_()})


def _compared(pairs: Rows, normalized: Rows, compare: Compare) -> Rows:
    """Return the pairs that are close, with the reason of those that `match`."""

    def work(batch: Batch) -> Iterator[Batch]:
        sides = (map(Text.parse, batch[name].to_pylist()) for name in ("normalized", "other_normalized"))
        comparisons = list(map(compare, *sides))
        for row, columns in enumerate(
            zip(batch["columns"].to_pylist(), batch["other_columns"].to_pylist(), strict=True)
        ):
            if any(columns):
                comparisons[row] = _by_column(comparisons[row], *columns, compare)
        reasons, distances, are_close = zip(*comparisons, strict=True)
        judged = {"number": batch["number"], "other": batch["other"], "distance": distances, "match": reasons}
        yield as_batch(judged, DROP_TYPES).filter(are_close)

    pairs = pairs.lookup(normalized.select("number", "normalized", "columns"), "number")
    others = normalized.select(other="number", other_normalized="normalized", other_columns="columns")
    return pairs.lookup(others, "other").map(work, DROP_TYPES)


def _by_column(whole: Comparison, one: list[str] | None, other: list[str] | None, compare: Compare) -> Comparison:
    """Rows are copies only if each column is. "Paris, London" is not "Paris London" beside an empty cell."""
    if one is None or other is None or len(one) != len(other):
        return whole._replace(reason=None)
    found = EQUAL
    for left, right in zip(one, other, strict=True):
        if left == right:
            continue
        reason = compare(Text.parse(left), Text.parse(right)).reason if left.strip() and right.strip() else None
        if reason is None:
            return whole._replace(reason=None)
        if found == EQUAL:
            found = reason
    return Comparison(found, whole.distance, True)
