"""Read the inputs of `swmd compare`, and bring to this process what its methods need of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.preprocessing import normalize

from swmd_spark.arrays import I64
from swmd_spark.classify.knn_training import CONTEXT_WEIGHTS
from swmd_spark.columns import LONG, bytes_to_matrix, in_order
from swmd_spark.compare.contest import Material
from swmd_spark.compare.examples import Content, Examples
from swmd_spark.documents.bags import Counted, read_bags
from swmd_spark.documents.classes import as_class, check_classes
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input, read_documents
from swmd_spark.documents.metadata import stacked
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.targets import LabelForm, Targets, class_type, listed
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Progress
from swmd_spark.search.context import Embedder
from swmd_spark.search.distance import Distance, text_rules
from swmd_spark.settings.compare import CompareOptions, ContestSettings
from swmd_spark.settings.limits import MOST_COMPARED
from swmd_spark.text.contents import as_text, without_blanks
from swmd_spark.text.language import SAMPLE_CHARACTERS, SAMPLE_TEXTS, check_language
from swmd_spark.text.lexicon import Lexicon, TextRules
from swmd_spark.training.sparse.analysis import with_constituents
from swmd_spark.training.vocabulary import count_matrix


@dataclass(frozen=True)
class Gathered:
    """The usable rows of `train` and then of `test`, each in the order of its ids."""

    material: Material
    input_counts: list[RowCounts]
    ids: pa.Array
    classes: pa.Array  # those of `train`, and then any that only `test` has
    text_hashes: I64
    rejected_labels: Targets  # of the rows of `test` that count as errors for every method
    seconds: dict[str, float]  # that it took to meet each need
    kept: dict[str, pa.Array]  # the user's own columns


class _Side(NamedTuple):
    """One input."""

    bags: Counted
    table: pa.Table


def gather(engine: Engine, options: CompareOptions, needs: Collection[str | None]) -> Gathered:
    rules = text_rules(engine, options)
    plain = Distance.plain(engine, options, learning=True) if {"vectors", "context"} & {*needs} else None
    context = plain.context if plain and "context" in needs else None
    named = [("train", options.train, options.train_where), ("test", options.test, options.test_where)]
    how: dict[str, Any] = {"needs_labels": True, "tree_column": options.tree_column if "parser" in needs else None}
    sources = [read_documents(engine, name, place, where, options, **how) for name, place, where in named if place]
    sides = [_read(engine, source, rules.every_word()) for source in sources]
    labels, rejected_labels, classes = _number_labels(engine, sides, options)

    def joined(column: str) -> list[Any]:
        return [value for side in sides for value in side.table[column].to_pylist()]

    contents = list(map(without_blanks, joined("content")))
    vocabulary, counts = count_matrix(joined("words"), joined("counts"))
    words = vocabulary.to_pylist()
    counts.sort_indices()
    clock = Progress()
    with clock.timed("vectors"):
        lexicon, findings = _lexicon(engine, replace(plain, context=None), sides) if plain else (None, None)
    with clock.timed("context"):
        embeddings = _embeddings(engine, context.embedder, sides) if context else None
    with clock.timed("encoder"):
        baseline = _baseline_embedder(engine, options, contents) if "encoder" in needs else None
        reused = baseline and context and baseline.provenance.fingerprint == context.embedder.provenance.fingerprint
        encodings = None
        if baseline:
            unscaled = embeddings if reused and embeddings is not None else _embeddings(engine, baseline, sides)
            encodings = normalize(unscaled.astype(np.float32))
    with clock.timed("parser"):
        trees = _constituents(engine, options.parser, rules.every_word(), sides) if "parser" in needs else None
    rows = Examples(contents, labels, np.array(joined("key")), counts, encodings, trees, embeddings)
    context = context and replace(context, embedder=Embedder(context.embedder.provenance))
    weights = (options.context_weight,) if options.context_weight else CONTEXT_WEIGHTS
    seconds = dict(clock.seconds)
    seconds["encoder"] += seconds["context"] if reused else 0
    seconds["context"] += seconds["vectors"]
    settings = rules.settings() | {"context": context.embedder.provenance.spec if context else "none"}
    findings = findings or TextFindings(sum(side.bags.truncated for side in sides))
    findings = replace(findings, settings={**findings.settings, **settings})
    return Gathered(
        Material(rows, words, len(classes), rules, options.only(ContestSettings), lexicon, context, weights),
        [side.bags.row_counts.with_findings(findings) for side in sides],
        _of_one_type(joined("id"), [side.table["id"].type for side in sides]),
        _of_one_type(classes, [class_type(sides[0].table["label"].type)]),
        np.array(joined("text_hash")),
        rejected_labels,
        seconds,
        stacked([side.table for side in sides]),
    )


def _read(engine: Engine, source: Input, rules: TextRules) -> _Side:
    name = option_name(source.name)
    where = option_name(f"{source.name}_where")
    bags = read_bags(engine, source, rules, f"Reading {name}")
    if not bags.row_counts.used:
        raise InputError(f"{name} has no row with a label and a word. Check the columns and {where}.")
    if bags.row_counts.used > MOST_COMPARED:
        raise InputError(
            f"{name} has {bags.row_counts.used:,} rows, and each method holds them in one process, so it may have "
            f'{MOST_COMPARED:,}. Compare on a sample, such as {where} "pmod(hash(id), 100) = 0".'
        )
    return _Side(bags, in_order(bags.used.collect(), ["id"]))


def _number_labels(
    engine: Engine, sides: Sequence[_Side], options: CompareOptions
) -> tuple[Targets, Targets, list[Any]]:
    """Return the targets of the usable rows and of the rejected test rows, and the classes."""
    training = sides[0].table["label"].to_pylist()
    tested = []
    rejected = []
    sizes = Counter(label for own in training for label in listed(own))
    check_classes(sizes, engine.progress, "train", total=len(training))
    if len(sides) > 1:
        bags, table = sides[1]
        tested = table["label"].to_pylist()
        if bags.row_counts.rejected and not options.random_splits:
            left = bags.rows.where("reason", None, equal=False).select("label").collect()
            rejected = left["label"].drop_null().to_pylist()
    known = sorted(sizes)
    spelt = {label: as_class(label, known) for label in {each for own in (*tested, *rejected) for each in listed(own)}}
    unseen = sorted(set(spelt.values()).difference(known), key=str)
    if unseen and not options.random_splits:
        engine.progress.warn(
            f"{option_name('test')} has labels that {option_name('train')} lacks, whose rows count as errors: "
            f"{', '.join(map(repr, unseen[:10]))}."
        )
    numbers = {label: number for number, label in enumerate(known + unseen)}
    numbers |= {label: numbers[own] for label, own in spelt.items()}
    labels = pa.array(
        [[numbers[each] for each in listed(own)] for own in (*training, *tested, *rejected)], pa.list_(LONG)
    )
    form = LabelForm.of(any(pa.types.is_list(side.table["label"].type) for side in sides))
    targets = form.encode(labels if form.multilabel else labels.flatten(), pa.array(range(len(known + unseen)), LONG))
    usable = len(training) + len(tested)
    return targets[:usable], targets[usable:], known + unseen


def _of_one_type(values: list[Any], types: Sequence[pa.DataType]) -> pa.Array:
    """Keep the values' type, or make them text if the inputs differ in it."""
    if len(set(types)) == len(set(map(type, values))) == 1:
        return pa.array(values, types[0])
    return pa.array(map(str, values), pa.string())


def _lexicon(engine: Engine, plain: Distance, sides: Sequence[_Side]) -> tuple[Lexicon, TextFindings | None]:
    sources = [
        Input("train", side.bags.used.select("id", "label", "content", "reason", "detail"), labelled=True, unique=True)
        for side in sides
    ]
    distance, prepared = plain.prepare(engine, sources)
    return replace(distance.whole().lexicon, complete=True), prepared[0].row_counts.findings


def _baseline_embedder(engine: Engine, options: CompareOptions, contents: Sequence[Content]) -> Embedder:
    encoder = EncoderVectors.open(options.encoder, options.precision)
    sample = [as_text(each)[:SAMPLE_CHARACTERS] for each in contents[:: 1 + len(contents) // SAMPLE_TEXTS]]
    check_language(sample, options.encoder, encoder.files, option_name("encoder"), engine.progress)
    return Embedder.of(encoder)


def _embeddings(engine: Engine, embedder: Embedder, sides: Sequence[_Side]) -> np.ndarray:
    found = (embedder.add_to(engine, side.bags.used).select("id", "embedding").collect() for side in sides)
    return np.vstack([bytes_to_matrix(in_order(table, ["id"])["embedding"], EMBEDDING) for table in found])


def _constituents(engine: Engine, parser: str, rules: TextRules, sides: Sequence[_Side]) -> list[bytes]:
    with engine.stage("Parsing"):
        parsed = (
            with_constituents(side.bags.used, parser, rules, engine.cores).select("id", "constituents")
            for side in sides
        )
        return [each for rows in parsed for each in in_order(rows.collect(), ["id"])["constituents"].to_pylist()]
