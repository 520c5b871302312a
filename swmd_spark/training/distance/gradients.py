"""The S-WMD loss of some queries in a shard, and its gradient. This is what executors compute.

D is the entropic objective min ⟨T, C⟩ + ε KL(T ‖ a bᵀ), whose derivatives come from its own plan and potentials:

    ∂D/∂zᵢ = 2 Σⱼ Tᵢⱼ (zᵢ − zⱼ), with zᵢ = A xᵢ        ∂D/∂log wᵢ = aᵢ (fᵢ − ⟨f, a⟩)

Gradients are summed for each projected word, and one product with the word vectors gives that of A.

With context, a pair's energy is τ (D + λ G) / (1 + λ), where G is the squared gap between the two texts' directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels.entropic import Solutions
from swmd_spark.kernels.gradient import add_plans, add_pulls
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance.loss import held_out_losses, loss_and_slopes
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.training.distance.steps import Gradient, Point
from swmd_spark.transport.metric import Parameters
from swmd_spark.transport.solving import Solver, longest
from swmd_spark.transport.tables import Buffer, Table, Tables, document

_BLEND_SAVING = 3  # a blend is as accurate with a third of the candidates
_NEGLIGIBLE = 1e-4  # a change in probability too small to be worth its pair's plan


class _Comparison(NamedTuple):
    """One query against its candidates."""

    table: Table
    solutions: Solutions
    objective: F64  # D
    gaps: F64  # G
    same: np.ndarray  # the share of their labels that they have in common

    def energies(self, temperature: float, context_weight: float) -> F64:
        return temperature / (1 + context_weight) * (self.objective + context_weight * self.gaps)


@dataclass(frozen=True)
class QueryBatch:
    """Queries under one set of parameters. They are numbered among the shard's fitting or held-out documents."""

    parameters: Parameters
    settings: TrainingSettings
    queries: I64
    tolerance: float = 1e-2
    context_weight: float = 0.0
    most_words: int | None = None  # that are compared of a document

    def gradient(self, shard: LabelledShard) -> Gradient:
        shard = shard.shortened(self.most_words)
        queries = shard.fitting[self.queries]
        comparer = _Comparer(self, shard, queries)
        by_point = np.zeros_like(comparer.view.metric.points)
        by_weight = np.zeros(len(shard.vocabulary))
        loss = 0.0
        skipped = 0
        temperature = self.settings.temperature
        for query in queries:
            candidates = comparer.candidates(query)
            if not shard.similarity([query], candidates).any():
                skipped += 1
                continue
            comparison = comparer.compare(query, candidates)
            own, slopes = loss_and_slopes(comparison.energies(temperature, self.context_weight), comparison.same)
            loss += float(own)
            factors = temperature / (1 + self.context_weight) * np.where(np.abs(slopes) > _NEGLIGIBLE, slopes, 0)
            if factors.any():
                comparer.add_gradient(query, comparison, factors, by_point, by_weight)
        moved = np.flatnonzero(by_point.any(axis=1) | (by_weight != 0))
        projection = by_point[moved].T @ shard.vectors[moved]
        by_parameter = Point(projection, by_weight[moved].astype(np.float32))
        return Gradient(by_parameter, shard.vocabulary[moved], loss, len(queries), skipped)

    def held_out_losses(self, context_weights: Sequence[float], shard: LabelledShard) -> F64:
        """Return the summed loss for each of some weights (rows), at several temperatures (columns)."""
        shard = shard.shortened(self.most_words)
        queries = shard.held_out[self.queries]
        comparer = _Comparer(self, shard, queries)
        losses = []
        for query in queries:
            found = comparer.compare(query, comparer.candidates(query))
            energies = np.array([[found.energies(self.settings.temperature, weight)] for weight in context_weights])
            losses.append(held_out_losses(energies, found.same))
        return np.sum(losses, axis=0)


class _Comparer:
    def __init__(self, batch: QueryBatch, shard: LabelledShard, queries: I64) -> None:
        self._shard = shard
        self._settings = batch.settings
        self.view = shard.view(batch.parameters)
        solving = SolverSettings(solver="sinkhorn", epsilon=batch.settings.epsilon, tolerance=batch.tolerance)
        self._solver = Solver(solving, longest(shard.documents))
        self._tables = Tables(self.view.metric)
        self._plans = Buffer()
        centroids = self.view.centroids
        gaps = np.zeros((len(queries), len(shard.labels)), np.float32)
        if batch.context_weight:
            gaps = 2 - 2 * shard.directions()[queries] @ shard.directions().T
        rough = np.einsum("ij,ij->i", centroids, centroids) - 2 * centroids[queries] @ centroids.T
        self._gaps = dict(zip(queries, gaps, strict=True))
        self._rough = dict(zip(queries, rough + batch.context_weight * gaps, strict=True))

    def candidates(self, query: int) -> I64:
        """Return the fitting documents nearest by centroid and context, without those equal to the query."""
        fitting = self._shard.fitting
        contents = self._shard.contents
        count = self._settings.candidates
        if self._settings.method == "blend":
            count = max(2, count // _BLEND_SAVING)
        others = fitting[contents[fitting] != contents[query]]
        if len(others) <= count:
            return others
        return np.sort(others[np.argpartition(self._rough[query][others], count)[:count]])

    def compare(self, query: int, candidates: I64) -> _Comparison:
        table = self._tables.one(*document(self.view.bags, query), self.view.bags, candidates)
        solutions = self._solver.entropic(table, np.arange(len(candidates)), potentials=True)
        f = solutions.f.reshape(len(candidates), -1)[:, : len(table.mass)]
        objective = f @ table.mass + np.add.reduceat(solutions.g * table.bags.mass, table.bags.starts[:-1])
        same = self._shard.similarity([query], candidates)[0]
        return _Comparison(table, solutions, objective, self._gaps[query][candidates].astype(np.float64), same)

    def add_gradient(self, query: int, comparison: _Comparison, factors: F64, by_point: F32, by_weight: F64) -> None:
        """Add the gradient of Σ factors × D."""
        table = comparison.table
        solutions = comparison.solutions
        words, a = document(self.view.bags, query)
        bags = table.bags
        points = self.view.metric.points
        plans = self._plans.of(table.costs.size)
        epsilon = float(self._settings.epsilon)
        plans.fill(0)
        add_plans(table.costs, a, bags, solutions, factors, epsilon, self._solver.space.pair, plans)
        plan = plans.reshape(len(table.vocabulary), -1)[:, : len(a)]
        others = table.vocabulary
        for matrix, sources, targets in ((plan, others, words), (plan.T, words, others)):
            shipped = matrix @ np.ones(len(targets), np.float32)
            add_pulls(points, sources, shipped, matrix @ points.take(targets, axis=0), by_point)

        lengths = np.diff(bags.starts)
        f = solutions.f.reshape(len(factors), -1)[:, : len(a)]
        by_weight[words] += a * (factors @ (f - (f @ a)[:, None]))
        mean_g = np.add.reduceat(solutions.g * bags.mass, bags.starts[:-1])
        slopes = np.repeat(factors, lengths) * bags.mass * (solutions.g - np.repeat(mean_g, lengths))
        by_weight[table.vocabulary] += np.bincount(bags.words, slopes, len(table.vocabulary))
