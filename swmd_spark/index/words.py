"""The words of an index and their points, in a file of each folder that is mapped and not decoded."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import TEXT, as_batch
from swmd_spark.search.distance import Distance
from swmd_spark.search.stored import Segment
from swmd_spark.storage import mapped
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Found
from swmd_spark.transport.metric import Metric

_ROOM = 1024  # for the new words of one call


def write_words(draft: Draft, distance: Distance, first: int = 0) -> None:
    """Write the words from number `first` on, which is 0 or else the first that the distance has added."""
    if len(distance.words) == first:
        return
    metric, vectors = distance.metric, distance.added.vectors if first else distance.whole().lexicon.vectors
    words = as_batch({"word": distance.words[first:]}, {"word": TEXT})
    arrays = {"words": mapped.batch_to_array(words), "vectors": vectors, "squared": np.array([metric.squared])}
    arrays |= {} if np.array_equal(metric.points[first:], vectors) else {"points": metric.points[first:]}
    arrays |= {} if metric.weights is None else {"weights": metric.weights[first:]}
    (draft.place / "words/part-00000.bin").write_pieces(mapped.pieces(arrays))


def read_distance(segments: Sequence[Segment]) -> Distance:
    """Read an index's distance. Its words come from the mapped files, if every folder has those."""
    first, *later = (segment.saved for segment in segments)
    files = [file for segment in segments for file in segment.saved.parts("words")]
    if not files or not all(segment.is_mapped for segment in segments):
        return Distance.read(first, later)
    parts = list(map(mapped.load, files))

    def whole(name: str) -> Any:
        arrays = [part.get(name, part["vectors"]) for part in parts]
        return np.concatenate(arrays) if arrays[1:] else arrays[0]

    words = pa.concat_arrays([mapped.array_to_batch(part["words"])["word"] for part in parts]).to_pylist()
    distance = Distance.read(first, found=Found(words, vectors := whole("vectors")))
    points = whole("points") if any("points" in part for part in parts) else vectors
    weights, context = whole("weights") if "weights" in parts[0] else None, distance.context
    return with_metric(
        distance, Metric(points, weights, bool(parts[0]["squared"][0]), context.weight if context else 0)
    )


def with_metric(distance: Distance, metric: Metric) -> Distance:
    """Spare a stored distance the work of making its metric."""
    vars(distance)["metric"] = _Roomy(*(getattr(metric, each.name) for each in fields(Metric) if each.init))
    return distance


class _Loan:
    """Owns an array on behalf of all its views."""

    def __init__(self, array: F32) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


@dataclass(frozen=True, eq=False)
class _Roomy(Metric):
    """A metric that gains a few words without copying all its points each time. Copies with room are lent out."""

    _spare: list[F32] = field(default_factory=list, init=False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Metric, (self.points, self.weights, self.squared, self.context_weight)

    def joined(self, more: Metric) -> Metric:
        own, added = len(self.points), len(more.points)
        if not own or not 0 < added <= _ROOM:
            return super().joined(more)
        try:
            copy = self._spare.pop()
        except IndexError:
            copy = np.empty((own + _ROOM, self.points.shape[1]), np.float32)
            copy[:own] = self.points
        copy[own : own + added] = more.points
        weakref.finalize(loan := _Loan(copy[: own + added]), self._spare.append, copy)
        weights = None if self.weights is None else np.concatenate([self.weights, more.weights])
        return Metric(np.asarray(loan), weights, self.squared, self.context_weight)
