"""Find the doubtful labels among a model's training documents."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.classify.model import Model
from swmd_spark.columns import DOUBLE, INT, LONG, Batch, Columns, as_array, positions
from swmd_spark.documents.targets import distinct
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Block
from swmd_spark.training.label_errors import NEIGHBORS, UNJUDGED, audit

SUREST_FIRST = ("order", "distance", "id")
_SUSPECT_ODDS = 4  # another answer must be so many times as likely as the label
_AUDITED_TOGETHER = 12_000  # documents; the time grows with the square


class LabelCheck(NamedTuple):
    doubtful: int  # by their centroids, among the documents that were never held out
    checked: int  # of those, by the distance itself
    suspected: int
    suspects: Rows  # with their `order`

    @property
    def table(self) -> Rows:
        """`label_errors/`"""
        return self.suspects.in_files(self.suspected, SUREST_FIRST).drop("order")


def check_labels(engine: Engine, model: Model, most: int) -> LabelCheck:
    """Take the model's word on the documents that it held out, and audit about `most` of the others.

    Those of a large corpus have their neighbours within random blocks.
    """
    assert model.vote is not None
    corpus = model.vote.corpus
    metric = model.vote.distance.shared_metric(engine)
    count = max(corpus.block_count(), math.ceil(corpus.count / _AUDITED_TOGETHER))
    held_out = model.held_out
    most_each = math.ceil(most / count)

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        if len(batch) <= NEIGHBORS:
            return
        table, documents = Block.of(batch)
        classes, labels, said, probabilities = _opinions(table, held_out)
        found = audit(metric.get(), documents, labels, most_each, said)
        (rival, agreeing, distance) = found.verdicts
        own = probabilities[found.checked]
        screened = np.isnan(own)
        kept = ~screened | (agreeing > NEIGHBORS // 2)
        yield {"counts": [[found.doubtful, int(screened.sum()), int(kept.sum())]]}
        yield {name: table[name].take(found.checked[kept]) for name in ("id", "label")} | {
            "suggested_label": classes.take(rival[kept]),
            "agreeing": agreeing[kept],
            "distance": pa.array(distance[kept], mask=agreeing[kept] == 0),
            "label_probability": pa.array(own[kept], from_pandas=True),
            "order": np.where(screened, 2 + NEIGHBORS - agreeing, own)[kept],
        }

    documents = corpus.rows(engine)
    types = {
        "id": documents.types["id"],
        "label": model.label_type,
        "suggested_label": model.label_type,
        "agreeing": INT,
    }
    types |= dict.fromkeys(("distance", "label_probability", "order"), DOUBLE) | {"counts": pa.list_(LONG)}
    rows = documents.group("key", count, work, types).cache()
    counts = rows.where("counts", None, equal=False).select("counts").collect()["counts"].to_pylist()
    doubtful, checked, suspected = np.array(counts, np.int64).reshape(-1, 3).sum(axis=0).tolist()
    return LabelCheck(doubtful, checked, suspected, rows.where("counts", None).drop("counts"))


class _Opinions(NamedTuple):
    classes: pa.Array  # that the numbers stand for; a list of labels is one
    labels: I64
    said: I64  # the label that the model would leave or put on each document
    probabilities: F64  # of its own


def _opinions(table: Batch, held_out: pa.Table | None) -> _Opinions:
    if held_out is None:
        return _Opinions(*distinct(table["label"]), np.full(len(table), UNJUDGED), np.full(len(table), np.nan))
    classes, numbers = distinct(
        pa.concat_arrays([table["label"], as_array(held_out["prediction"], table["label"].type)])
    )
    (labels, predicted) = np.split(numbers, [len(table)])
    places = positions(table["id"], held_out["id"].combine_chunks())
    own, best = (np.asarray(held_out[name])[places] for name in ("label_probability", "confidence"))
    said = np.where(best > _SUSPECT_ODDS * own, predicted[places], labels)
    return _Opinions(classes, labels, np.where(places < 0, UNJUDGED, said), np.where(places < 0, np.nan, own))
