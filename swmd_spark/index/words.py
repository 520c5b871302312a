"""The words of an index and their points, in a file of each folder that is mapped and not decoded."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import TEXT, as_batch
from swmd_spark.search.distance import Distance
from swmd_spark.search.segment import Segment
from swmd_spark.storage import mapped
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Found
from swmd_spark.transport.metric import Metric

_SPARE_ROWS = 1024  # of a buffer, for the new words of one call


def write_words(draft: Draft, distance: Distance, first: int = 0) -> None:
    """Write the words from number `first` on, which is 0 or else the first that the distance has added."""
    if len(distance.words) == first:
        return
    metric = distance.metric
    vectors = distance.added.vectors if first else distance.whole().lexicon.vectors
    words = as_batch({"word": distance.words[first:]}, {"word": TEXT})
    arrays = {"words": mapped.batch_to_array(words), "vectors": vectors, "squared": np.array([metric.squared])}
    if not np.array_equal(metric.points[first:], vectors):
        arrays["points"] = metric.points[first:]
    if metric.weights is not None:
        arrays["weights"] = metric.weights[first:]
    (draft.place / "words/part-00000.bin").write_pieces(mapped.pieces(arrays))


def read_distance(segments: Sequence[Segment]) -> Distance:
    """Read an index's distance. Its words come from the mapped files if all are sound, and else from Parquet."""
    first, *later = (segment.saved for segment in segments)
    parts = []
    for segment in segments:
        files = segment.checked_files("words")
        if files is None:
            return Distance.read(first, later)
        parts += [file.arrays() for file in files]
    if not parts:
        return Distance.read(first, later)

    words = pa.concat_arrays([mapped.array_to_batch(part["words"])["word"] for part in parts]).to_pylist()
    vectors = _concatenated([part["vectors"] for part in parts])
    points = vectors
    if any("points" in part for part in parts):
        points = _concatenated([part.get("points", part["vectors"]) for part in parts])
    weights = _concatenated([part["weights"] for part in parts]) if "weights" in parts[0] else None
    distance = Distance.read(first, found=Found(words, vectors))
    context_weight = distance.context.weight if distance.context else 0.0
    return with_metric(distance, Metric(points, weights, bool(parts[0]["squared"][0]), context_weight))


def _concatenated(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A single array is not copied, and so stays mapped."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def with_metric(distance: Distance, metric: Metric) -> Distance:
    """Return the distance with a precomputed metric."""
    buffered = BufferedMetric(metric.points, metric.weights, metric.squared, metric.context_weight)
    return replace(distance, precomputed_metric=buffered)


@dataclass(frozen=True, eq=False)
class BufferedMetric(Metric):
    """A metric that gains a query's new words without copying all its points each time.

    It has a pool of buffers, each with the points and some spare rows. A joined metric has one to itself.
    """

    _free_buffers: list[F32] = field(default_factory=list, init=False)

    def __reduce__(self) -> Any:
        return Metric, (self.points, self.weights, self.squared, self.context_weight)

    def joined(self, more: Metric) -> Metric:
        count = len(self.points)
        added = len(more.points)
        if not count or not 0 < added <= _SPARE_ROWS:
            return super().joined(more)
        try:
            buffer = self._free_buffers.pop()
        except IndexError:
            buffer = np.empty((count + _SPARE_ROWS, self.points.shape[1]), np.float32)
            buffer[:count] = self.points
        buffer[count : count + added] = more.points
        # An array over a memoryview is the base of all its own views, so it lives until the last of them is gone.
        points = np.asarray(buffer[: count + added].data)
        weakref.finalize(points, self._free_buffers.append, buffer)
        weights = None if self.weights is None else np.concatenate([self.weights, more.weights])
        return Metric(points, weights, self.squared, self.context_weight)
