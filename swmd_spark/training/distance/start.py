"""The S-WCD start: neighbourhood components analysis on the documents' centroids, begun at their PCA."""

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels.costs import centroids
from swmd_spark.training.distance.descent import Adam, descend, typical_entry
from swmd_spark.training.distance.loss import held_out_losses, loss_and_slopes
from swmd_spark.training.distance.shard import LabelledShard

_SPREAD = 4.0  # the mean squared distance between centroids at first; a soft start generalises better
_RATE = 0.05
_STEPS = 400
_QUERIES = 256  # in a step
_REFERENCES = 2048
_VALIDATION_QUERIES = 1000


def _centroids(shard: LabelledShard) -> F32:
    points = centroids(shard.vectors, shard.documents.bags())
    return points - points.mean(axis=0)


def covariance(shard: LabelledShard) -> F64:
    """Return the covariance (d × d) of the shard's centroids."""
    points = _centroids(shard).astype(np.float64)
    return points.T @ points / len(points)


def principal_axes(covariance: F64, dimensions: int) -> F32:
    """Return the leading axes as rows, scaled so that projected centroids lie a set distance apart."""
    variances, axes = np.linalg.eigh(covariance)
    variances = variances[::-1][:dimensions]
    axes = axes.T[::-1][:dimensions]
    return (axes * np.sqrt(_SPREAD / (2 * variances.sum() or 1))).astype(np.float32)


def word_covariance(shard: LabelledShard) -> F32:
    """Return the covariance (d × d) of the vectors of the shard's word occurrences."""
    shares = np.bincount(shard.documents.words, shard.documents.counts) / shard.documents.counts.sum()
    weighted = shard.vectors - (shares @ shard.vectors).astype(np.float32)
    weighted *= np.sqrt(shares)[:, None]
    return weighted.T @ weighted


def unit_cost(projection: F32, word_covariance: F32) -> F32:
    """Scale a projection so that the mean cost between two random word occurrences, 2 tr(A Σ Aᵀ), is 1."""
    mean_cost = 2 * float(np.sum(projection @ word_covariance * projection))
    return projection / mean_cost**0.5 if mean_cost > 0 else projection


def fit(shard: LabelledShard, axes: F32, seed: tuple[int, ...], steps: int | None = None) -> tuple[F32, int]:
    """Return the projection, begun at `axes`, under which centroids best predict their neighbours' labels.

    Also return the number of its steps. Unless that is given, the held-out rows decide it.
    """
    points = _centroids(shard)
    random = np.random.default_rng(seed)
    projection = axes
    adam = Adam(_RATE * typical_entry(axes))

    def compare(by: F32, queries: I64, references: I64) -> tuple[F32, F32, F32, np.ndarray]:
        left = points[queries] @ by.T
        right = points[references] @ by.T
        energies = np.square(right).sum(axis=1) - 2 * left @ right.T  # each row lacks a constant, which p ignores
        equal = shard.contents[queries, None] == shard.contents[references]
        energies[equal] = 1e30
        return left, right, energies, shard.similarity(queries, references) * ~equal

    def step(_: int) -> F32:
        nonlocal projection
        queries = random.permutation(shard.fitting)[:_QUERIES]
        references = random.permutation(shard.fitting)[:_REFERENCES]
        left, right, energies, same = compare(projection, queries, references)
        usable = same.any(axis=1)
        slopes = loss_and_slopes(energies[usable], same[usable])[1] / len(queries)
        by_left = -2 * slopes @ right  # each row of slopes sums to 0
        by_right = 2 * (slopes.sum(axis=0)[:, None] * right - slopes.T @ left[usable])
        projection = projection + adam.update(by_left.T @ points[queries[usable]] + by_right.T @ points[references])
        return projection

    validation_queries = random.permutation(shard.held_out)[:_VALIDATION_QUERIES]
    validation_references = random.permutation(shard.fitting)[:_REFERENCES]

    def held_out_loss(candidate: F32) -> float:
        _, _, energies, same = compare(candidate, validation_queries, validation_references)
        return float(held_out_losses(energies, same).min()) / len(validation_queries)

    stopping = held_out_loss if len(validation_queries) and steps is None else None
    result = descend(axes, step, stopping, steps=_STEPS if steps is None else steps, every=20, patience=3)
    return result.parameters, result.best_step
