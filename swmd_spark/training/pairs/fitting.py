"""Learn a distance from pairs, starting at `idf`, and choose on held-out pairs up to where two texts match."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import DOUBLE, LONG, Batch, Columns, bytes_to_matrix, in_order, lengths_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine, Held, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.options import option_name
from swmd_spark.search import idf
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.pair_tables import PairTable
from swmd_spark.search.pairing import prepare_pairs
from swmd_spark.search.pairs import SIDES, Pairs
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.checkpoint_folder import run_key
from swmd_spark.training.distance.splitting import shard_count
from swmd_spark.training.distance.start import principal_axes, unit_cost
from swmd_spark.training.distance.steps import Point, take_steps
from swmd_spark.training.folds import Folds, leaves_enough
from swmd_spark.training.near_copies import group_linked
from swmd_spark.training.pairs import scores
from swmd_spark.training.pairs.gradients import PairShard
from swmd_spark.training.pairs.negative_sampling import draw_negatives
from swmd_spark.training.pairs.objective import PairObjective, SolvedPairs
from swmd_spark.training.pairs.texts import MatchGraph, distinct_texts, nearest_texts
from swmd_spark.training.pairs.threshold import Threshold, choose_threshold
from swmd_spark.training.run import Run
from swmd_spark.transport.documents import Documents

_ORDER = ("key", "right_key", "left_text_hash", "right_text_hash", "target")  # which no order of the input changes
_FIRST_CONTEXT_WEIGHT = idf.CONTEXT_WEIGHT / 2  # a learned word costs 1 on average, and a unit vector about 2
_WORDS_SAMPLED = 20_000


class PairFit(NamedTuple):
    distance: Distance
    threshold: Threshold
    metrics: dict[str, Any] | None  # on the held-out pairs, if there are any
    drawn_pairs: int
    convergence: dict[str, Any]  # for the summary
    resumed: bool
    input_counts: list[RowCounts]


@dataclass(frozen=True)
class _TrainingPairs:
    """Pairs with a `target`, and with the key of the left text as `key`, by which they are sharded and held out."""

    rows: Rows
    count: int
    words: int
    lowest_match: float
    graph: MatchGraph
    folds: Folds  # of which the first is held out. Texts that match share one, so (a, b) does not give (b, a) away.

    @classmethod
    def of(cls, pairs: Rows, settings: TrainingSettings) -> "_TrainingPairs":
        def sizes(batch: Batch) -> Columns:
            return {"words": sum(lengths_of(batch[f"{side}_word_ids"]) for side in SIDES)}

        rows = pairs.select(*pairs.types, key="left_key").cache()
        table = rows.add(sizes, words=LONG).select("key", "right_key", "target", "words").collect()
        left, right, targets, words = map(np.asarray, table.columns)
        lowest_match = scores.lowest_match(targets)
        matches = targets >= lowest_match
        if matches.all():
            raise InputError(
                "Every pair is as near as every other, so there is nothing to learn. Add pairs that do not match, or "
                f"give matches alone, without a score, and more texts to draw from as {option_name('input')}."
            )
        links = np.unique([left[matches], right[matches]], axis=1)
        folds = Folds.of(len(left), settings).grouped(group_linked(links[0].tolist(), links[1].tolist(), len(left)))
        held_out = folds.of_keys(left) == 0
        both_kinds = all(len(np.unique(matches[side])) == 2 for side in (held_out, ~held_out))
        if not (both_kinds and leaves_enough(int(held_out.sum()), len(left))):
            folds = Folds()
        return cls(rows, len(left), int(words.sum()), lowest_match, MatchGraph(*links), folds)


def fit_to_pairs(
    engine: Engine, table: PairTable, documents: Input | None, options: DistanceTraining, run: Run
) -> PairFit:
    warming.prepare("training", "exact", "search")
    plain = Distance.plain(engine, options, learning=True)
    settings = options.only(TrainingSettings)
    more = ("key", "text_hash", "embedding") if plain.context else ("key", "text_hash")
    prepared = prepare_pairs(engine, plain, table, documents, *more)
    if not prepared.pairs.count:
        rejected = account(prepared.input_counts[-1:])
        raise InputError(f"No pair is left to learn from. {rejected} Check {option_name('pairs')}.")
    corpora = [each.corpus for each in prepared.texts]
    first = idf.learn_idf(engine, prepared.distance, *corpora, context_weight=options.context_weight)
    texts = distinct_texts(prepared.texts, more)
    pairs = _TrainingPairs.of(
        _with_negatives(engine, first, table, prepared.pairs, texts, settings.seed, more), settings
    )

    checkpoint = run.checkpoint_for(
        lambda: run_key(pairs.rows.select(*_ORDER), settings, options.context_weight, first.identity())
    )
    point, listed, convergence = checkpoint.once("distance", partial(_learn, engine, first, pairs, options, checkpoint))
    distance = _distance_at(point, first, options.context_weight)
    with engine.stage("Choosing the threshold"):
        recoded = distance.recoded(engine, Corpus.measure(texts, labelled=False)).rows(engine).cache()
        search = partial(nearest_texts, engine, distance.shared_metric(engine), recoded)
        threshold = choose_threshold(listed, pairs.lowest_match, pairs.graph, search)

    metrics = None
    if pairs.folds.number:
        metrics = scores.metrics(listed.distances, listed.targets, table.scored)
        metrics |= scores.at_threshold(threshold.distances, threshold.matches, threshold.value)
        metrics |= {"searched_texts": threshold.searched_texts}
    drawn_pairs = pairs.count - prepared.pairs.count
    return PairFit(distance, threshold, metrics, drawn_pairs, convergence, checkpoint.resumed, prepared.input_counts)


def _with_negatives(
    engine: Engine, first: Distance, table: PairTable, pairs: Pairs, texts: Rows, seed: int, more: tuple[str, ...]
) -> Rows:
    """Return the pairs, and drawn ones too if they are all matches."""
    columns = [f"{side}_{name}" for side in SIDES for name in ("word_ids", "counts", *more)] + ["target"]
    rows = pairs.rows
    if not table.has_targets:
        rows = rows.add(lambda batch: {"target": np.ones(len(batch))}, target=DOUBLE)
    if table.scored:
        return rows.select(*columns)
    labels = rows.totals(["target"])["target"].to_pylist()
    if 1 not in labels:
        raise InputError(f"No pair of {option_name('pairs')} is a match. Add some, with the label 1.")
    if 0 in labels:
        return rows.select(*columns)
    with engine.stage("Drawing other pairs"):
        negatives = draw_negatives(engine, first.shared_metric(engine), replace(pairs, rows=rows), texts, seed, *more)
    return rows.select(*columns).union(negatives.select(*columns))


def _make_shard(vectors: Shared[F32], folds: Folds, batch: Batch) -> PairShard:
    batch = in_order(batch, _ORDER)

    def both_sides(name: str) -> pa.ChunkedArray:
        return pa.chunked_array([batch[f"{side}_{name}"] for side in SIDES])

    documents = Documents.from_arrow(both_sides("word_ids"), both_sides("counts"))
    embeddings = np.empty((2 * len(batch), 0), np.float32)
    if "left_embedding" in batch.schema.names:
        embeddings = bytes_to_matrix(both_sides("embedding"), EMBEDDING).astype(np.float32)
    held_out = folds.of_keys(np.asarray(batch["key"])) == 0
    keys = np.asarray(both_sides("key"))
    return PairShard(documents, keys, embeddings, np.array(batch["target"]), held_out, vectors.get())


def _learn(
    engine: Engine, first: Distance, pairs: _TrainingPairs, options: DistanceTraining, checkpoint: Checkpoint
) -> tuple[Point, SolvedPairs, dict[str, Any]]:
    """Return what was learned, the held-out pairs under it, and the summary of the steps."""
    vectors = first.lexicon.vectors
    covariance = _covariance(vectors)
    start = _first_point(first, covariance, options)
    here = options.gradients == "driver" or (options.gradients == "auto" and engine.in_process)
    make = partial(_make_shard, Held(vectors) if here else engine.share(vectors), pairs.folds)
    with (
        engine.runner(pairs.rows, shard_count(2 * pairs.count, pairs.words), make, here=here) as (run, shards),
        engine.progress.stage("Taking S-WMD steps") as update,
    ):
        objective = PairObjective(run, shards, options)
        point, convergence = take_steps(
            objective, start, covariance, options, update, checkpoint, learn_context_weight=not options.context_weight
        )
        listed = objective.validation_pairs(point)
    summary = {
        "gradients": "driver" if here else "executors",
        "shards": len(shards),
        "held_out_rows": objective.held_out_rows,
    }
    return point, listed, summary | convergence.summary()


def _covariance(vectors: F32) -> F32:
    sample = vectors[:: 1 + len(vectors) // _WORDS_SAMPLED]
    centred = sample - sample.mean(axis=0)
    return centred.T @ centred / np.float32(len(sample))


def _first_point(first: Distance, covariance: F32, options: DistanceTraining) -> Point:
    """Return the distance of `idf`, with the vectors reduced to their principal axes."""
    assert first.parameters is not None
    encoder = first.context and first.context.embedder.encoder
    width = encoder.dimensions if encoder else 0
    axes = principal_axes(covariance.astype(np.float64), options.dimensions)
    return Point(
        projection=unit_cost(axes, covariance),
        log_weights=np.log(first.parameters.weights),
        context_projection=np.eye(width, width + 1, dtype=np.float32),
        log_context_weight=np.array(np.log(options.context_weight or _FIRST_CONTEXT_WEIGHT), np.float32),
    )


def _distance_at(point: Point, first: Distance, fixed_weight: float | None) -> Distance:
    context = first.context
    if context:
        context = replace(context, weight=fixed_weight or point.context_weight, projection=point.context_projection)
    return replace(first, parameters=point.parameters, context=context)
