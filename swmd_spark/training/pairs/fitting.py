"""Learn a distance from pairs, starting at `idf`, and choose on held-out pairs up to where two texts match."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import DOUBLE, Batch, bytes_to_matrix, in_order, lengths_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine, Held
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.search import idf
from swmd_spark.search.distance import Distance
from swmd_spark.search.pair_tables import PairTable
from swmd_spark.search.pairing import PreparedPairs, prepare_pairs
from swmd_spark.search.pairs import SIDES
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.checkpoint_folder import run_key
from swmd_spark.training.distance.splitting import shard_count
from swmd_spark.training.folds import Folds, leaves_enough
from swmd_spark.training.pairs import scores
from swmd_spark.training.pairs.gradients import Point, Shard
from swmd_spark.training.pairs.negative_sampling import draw_others
from swmd_spark.training.pairs.trainer import Learned, Start, learn
from swmd_spark.training.run import Run
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Parameters

_ORDER = ("key", "right_key", "left_text_hash", "right_text_hash", "target")  # which no order of the input changes
_FIRST_CONTEXT_WEIGHT = idf.CONTEXT_WEIGHT / 2  # a learned word costs 1 on average, and a unit vector about 2


class Matcher(NamedTuple):
    distance: Distance
    threshold: float
    input_counts: list[RowCounts]


@dataclass(frozen=True)
class _Examples:
    """Pairs with a `target`, and with the key of the left text as `key`, by which they are sharded and held out."""

    rows: Rows
    count: int
    words: int
    lowest_match: float
    folds: Folds  # of which the first is held out

    @classmethod
    def of(cls, pairs: Rows, settings: TrainingSettings) -> "_Examples":
        def sizes(batch: Batch) -> dict[str, Any]:
            return {"words": sum(lengths_of(batch[f"{side}_word_ids"]) for side in SIDES)}

        rows = pairs.select(*pairs.types, key="left_key").keep()
        table = rows.add(sizes, words=pa.int64()).select("key", "target", "words").collect()
        keys, targets, words = map(np.asarray, table.columns)
        lowest, folds = scores.lowest_match(targets), Folds.of(len(keys), settings)
        held, matches = _held_out(folds, keys), targets >= lowest
        if matches.all():
            raise InputError(
                "Every pair is as near as every other, so there is nothing to learn. Add pairs that do not match, or "
                "give matches alone, without a score, and more texts to draw the others from as --input."
            )
        mixed = all(len(np.unique(matches[side])) == 2 for side in (held, ~held))
        usable = mixed and leaves_enough(int(held.sum()), len(keys))
        return cls(rows, len(keys), int(words.sum()), lowest, folds if usable else Folds())


def _held_out(folds: Folds, keys: I64) -> Mask:
    return folds.of_keys(keys) == 0


def fit_to_pairs(
    engine: Engine, table: PairTable, documents: Input | None, options: DistanceTraining, run: Run
) -> Matcher:
    warming.prepare("training", "exact")
    plain, settings = Distance.plain(engine, options, learning=True), options.only(TrainingSettings)
    more = ("key", "text_hash", *["embedding"] * bool(plain.context))
    prepared = prepare_pairs(engine, plain, table, documents, *more)
    if not prepared.pairs.count:
        raise InputError(f"No pair is left to learn from. {account(prepared.input_counts[-1:])} Check --pairs.")
    corpora = (each.corpus for each in prepared.texts)
    first = idf.learn_idf(engine, prepared.distance, *corpora, context_weight=options.context_weight)
    examples = _Examples.of(_with_others(engine, first, table, prepared, settings.seed, more), settings)
    checkpoint = run.checkpoint_for(
        lambda: run_key(examples.rows.select(*_ORDER), settings, options.context_weight, first.identity())
    )
    learned = _learn(engine, first, examples, options, checkpoint)
    distance = _distance_at(learned.point, first, options.context_weight)
    threshold = scores.best_threshold(learned.distances, learned.targets >= examples.lowest_match)
    held_out = scores.metrics(learned.distances, learned.targets, table.scored, threshold)
    if not examples.folds.number:
        engine.progress.warn("No pairs were held out, so the threshold is from those that the distance was fitted to.")
    engine.progress.facts |= {
        "threshold": threshold,
        "drawn_pairs": examples.count - prepared.pairs.count,
        "context_weight": distance.context.weight if distance.context else 0.0,
        "convergence": learned.convergence,
        "resumed": checkpoint.resumed,
    } | ({"metrics": held_out} if examples.folds.number else {})
    return Matcher(distance, threshold, prepared.input_counts)


def _with_others(
    engine: Engine, first: Distance, table: PairTable, prepared: PreparedPairs, seed: int, more: tuple[str, ...]
) -> Rows:
    """Return the pairs, and drawn ones too if they are all matches."""
    rows, names = prepared.pairs.rows, [f"{side}_{name}" for side in SIDES for name in ("word_ids", "counts", *more)]
    if not table.has_targets:
        rows = rows.add(lambda batch: {"target": np.ones(len(batch))}, target=DOUBLE)
    if table.scored or (labels := rows.totals(["target"])["target"].to_pylist()) == [0, 1]:
        return rows.select(*names, "target")
    if labels == [0]:
        raise InputError("No pair of --pairs is a match. Add some, with the label 1.")
    warming.prepare("search")
    with engine.stage("Drawing other pairs"):
        matches = replace(prepared.pairs, rows=rows)
        others = draw_others(engine, first.shared_metric(engine), matches, prepared.texts, seed, *more)
    return rows.select(*names, "target").union(others.select(*names, "target"))


def _shard_maker(vectors: Callable[[], np.ndarray], folds: Folds) -> Callable[[Batch], Shard]:
    def make(batch: Batch) -> Shard:
        batch = in_order(batch, _ORDER)

        def both(name: str) -> pa.ChunkedArray:
            return pa.chunked_array([batch[f"{side}_{name}"] for side in SIDES])

        embeddings = np.empty((2 * len(batch), 0), np.float32)
        if "left_embedding" in batch.schema.names:
            embeddings = bytes_to_matrix(both("embedding"), EMBEDDING).astype(np.float32)
        documents, held_out = Documents.from_arrow(both("word_ids"), both("counts")), np.asarray(batch["key"])
        return Shard(documents, embeddings, np.array(batch["target"]), _held_out(folds, held_out), vectors())

    return make


def _learn(
    engine: Engine, first: Distance, examples: _Examples, options: DistanceTraining, checkpoint: Checkpoint
) -> Learned:
    assert first.parameters is not None
    vectors, encoder = first.lexicon.vectors, first.context and first.context.embedder.encoder
    weight, width = options.context_weight, encoder.dimensions if encoder else 0
    start = Start(vectors, first.parameters.weights, width, weight or _FIRST_CONTEXT_WEIGHT, bool(weight))
    here = options.gradients == "driver" or (options.gradients == "auto" and engine.in_process)
    make = _shard_maker((Held(vectors) if here else engine.share(vectors)).get, examples.folds)
    with (
        engine.runner(examples.rows, shard_count(2 * examples.count, examples.words), make, here=here) as (run, shards),
        engine.progress.stage("Taking S-WMD steps") as update,
    ):
        learned = learn(run, shards, start, options, update, checkpoint)
    report = {"gradients": "driver" if here else "executors", "shards": len(shards)}
    return learned._replace(convergence=report | learned.convergence)


def _distance_at(point: Point, first: Distance, fixed_weight: float | None) -> Distance:
    weight, context = fixed_weight or point.context_weight, first.context
    context = context and replace(context, weight=weight, projection=point.context_projection)
    return replace(first, parameters=Parameters(point.projection, np.exp(point.log_weights)), context=context)
