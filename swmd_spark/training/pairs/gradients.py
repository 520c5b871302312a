"""The loss of some pairs in a shard, and its gradient. This is what executors compute.

A pair's energy is E = τ (D + λ G) / (1 + λ), with D and its derivatives as in `training.distance.gradients`, and G the
squared gap between the directions of P e + b for the two embeddings. The loss asks only for the right order, and so
suits labels and scores alike: it is the mean of log(1 + exp(Eᵢ − Eⱼ)) over all i and j where i has the higher target.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from swmd_spark.arrays import F32, F64, I32, I64, Mask
from swmd_spark.kernels.gradient import add_plans
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.training.distance.steps import Gradient, Point
from swmd_spark.transport.context import unit_rows
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.solving import Solver, listed_pairs, longest
from swmd_spark.transport.tables import Buffer, Tables


@dataclass(frozen=True)
class PairShard:
    """Pairs. Of n pairs, number i has the documents i and n + i."""

    documents: Documents
    keys: I64  # of each document
    embeddings: F32  # of each document; without context, no columns
    targets: F64  # higher is nearer
    held_out: Mask
    vectors: F32  # of all words

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, pairs: I64) -> tuple["PairShard", I32]:
        """Return some pairs with their words numbered afresh, and the old number of each word."""
        rows = np.concatenate([pairs, pairs + len(self)])
        documents = self.documents.take(rows)
        words, numbers = np.unique(documents.words, return_inverse=True)
        documents = replace(documents, words=numbers.astype(np.int32))
        own = PairShard(
            documents,
            self.keys[rows],
            self.embeddings[rows],
            self.targets[pairs],
            self.held_out[pairs],
            self.vectors[words],
        )
        return own, words


def ranking_loss(energies: F64, targets: F64) -> tuple[float, F64]:
    """Return the loss, and its slope in each energy. Both are 0 if all the targets are equal."""
    nearer, farther = np.nonzero(targets[:, None] > targets)
    margins = energies[nearer] - energies[farther]
    count = max(1, len(nearer))
    pulls = expit(margins) / count
    slopes = np.bincount(nearer, pulls, len(targets)) - np.bincount(farther, pulls, len(targets))
    return float(np.logaddexp(0, margins).sum() / count), slopes.astype(np.float64)


class _WordTerm:
    """The term D of each pair, and its slopes in the point and the log weight of each of its words."""

    def __init__(self, shard: PairShard, metric: Metric, solving: SolverSettings) -> None:
        bags = shard.documents.bags(metric.weights)
        count = len(shard)
        solver = Solver(solving, longest(shard.documents))
        tables = Tables(metric)
        only = np.zeros(1, np.int64)
        potentials = np.empty(len(bags.words))
        points = metric.points[bags.words]
        buffer = Buffer()
        self._shard = shard
        self._by_point = np.empty_like(points)
        for pair in range(count):
            left, right = (slice(*bags.starts[own : own + 2]) for own in (pair, count + pair))
            a = bags.mass[left]
            table = tables.one(bags.words[left], a, bags, only + count + pair)
            solutions = solver.entropic(table, only, potentials=True)
            plans = buffer.of(table.costs.size)
            plans.fill(0)
            add_plans(
                table.costs, a, table.bags, solutions, np.ones(1), float(solving.epsilon), solver.space.pair, plans
            )
            plan = plans.reshape(len(table.vocabulary), -1)[table.bags.words, : len(a)]
            potentials[left] = solutions.f[: len(a)]
            potentials[right] = solutions.g
            for matrix, own, other in ((plan, right, left), (plan.T, left, right)):
                self._by_point[own] = 2 * (matrix.sum(axis=1)[:, None] * points[own] - matrix @ points[other])
        means = np.add.reduceat(potentials * bags.mass, bags.starts[:-1])
        self.values: F64 = means[:count] + means[count:]
        self._by_weight = bags.mass * (potentials - np.repeat(means, shard.documents.lengths))

    def gradient(self, factors: F64) -> tuple[F32, F32]:
        """Return that of Σ factors × D, for the projection and the log weights."""
        documents = self._shard.documents
        each = np.repeat(np.tile(factors, 2), documents.lengths).astype(np.float32)
        by_word = csr_array((each, (documents.words, np.arange(len(each)))))
        return (by_word @ self._by_point).T @ self._shard.vectors, (by_word @ self._by_weight).astype(np.float32)


class _ContextTerm:
    """The term G of each pair."""

    def __init__(self, shard: PairShard, projection: F32) -> None:
        self._inputs = np.pad(shard.embeddings, ((0, 0), (0, 1)), constant_values=1)
        projected = self._inputs @ projection.T
        self._lengths = np.linalg.norm(projected, axis=1)
        self._directions = unit_rows(projected)
        self.values: F64 = np.square(np.subtract(*np.split(self._directions, 2))).sum(axis=1, dtype=np.float64)

    def gradient(self, factors: F64) -> F32:
        """Return that of Σ factors × G. With G = 2 − 2 ⟨u, v⟩, its slope in P e + b is 2 (⟨u, v⟩ u − v) / ‖P e + b‖."""
        own = self._directions
        partners = np.roll(self._directions, len(factors), axis=0)
        cosines = np.tile(1 - self.values / 2, 2)
        scales = 2 * np.tile(factors, 2) / self._lengths.clip(1e-30)
        return (scales[:, None] * (cosines[:, None] * own - partners)).astype(np.float32).T @ self._inputs


def _view(point: Point, pairs: I64, shard: PairShard) -> tuple[PairShard, I32, Metric]:
    own, words = shard.take(pairs)
    return own, words, Metric(own.vectors @ point.projection.T, np.exp(point.log_weights[words]), squared=True)


def gradient(point: Point, temperature: float, solving: SolverSettings, pairs: I64, shard: PairShard) -> Gradient:
    """The pairs are numbered among those of the shard that are not held out."""
    own, words, metric = _view(point, np.flatnonzero(~shard.held_out)[pairs], shard)
    transport = _WordTerm(own, metric, solving)
    context = _ContextTerm(own, point.context_projection)
    weight = point.context_weight
    scale = temperature / (1 + weight)
    loss, slopes = ranking_loss(scale * (transport.values + weight * context.values), own.targets)
    factors = scale * slopes
    by_context_weight = np.array(factors @ (context.values - transport.values) * weight / (1 + weight), np.float32)
    by_all = Point(*transport.gradient(factors), context.gradient(weight * factors), by_context_weight)
    return Gradient(by_all, words, loss)


def exact_distances(point: Point, pairs: I64, shard: PairShard) -> F64:
    """Return D + λ G for some pairs, with the optimal plan in D."""
    own, _, metric = _view(point, pairs, shard)
    left, right = map(own.documents.take, np.split(np.arange(2 * len(own)), 2))
    words = listed_pairs(metric, left, right, SolverSettings()).distance
    return words + point.context_weight * _ContextTerm(own, point.context_projection).values
