"""What a report asks of a model's training documents: the use of words, and doubtful labels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import DOUBLE, INT, LONG, Batch, Columns, in_order, lengths_of, positions
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.learning.label_errors import NEIGHBORS, audit
from swmd_spark.models.vote import VotePart
from swmd_spark.steps.corpus import Block

_AUDITED_TOGETHER = 12_000  # documents; the time grows with the square


def word_uses(documents: Rows) -> pa.Table:
    """Return each `word_id`, its `uses` and `documents`, and the same for the `label` that uses it most."""

    def entries(batch: Batch) -> Iterator[Columns]:
        labels = batch["label"].take(np.repeat(np.arange(len(batch)), lengths_of(batch["word_ids"])))
        yield {"word_id": batch["word_ids"].flatten(), "label": labels, "uses": batch["counts"].flatten()}

    types = {"word_id": INT, "label": documents.types["label"], "uses": LONG}
    table = in_order(
        documents.map(entries, types).totals(["word_id", "label"], ["uses"]), ["word_id", "uses", "rows", "label"]
    )
    starts = np.unique(table["word_id"], return_index=True)[1]
    top = table.take(np.append(starts[1:], len(table)) - 1)
    sums = {
        name: np.add.reduceat(np.asarray(table[own]), starts) for name, own in (("uses", "uses"), ("documents", "rows"))
    }
    return pa.table(
        {
            "word_id": top["word_id"],
            **sums,
            "own_uses": top["uses"],
            "own_documents": top["rows"],
            "label": top["label"],
        }
    )


class LabelCheck(NamedTuple):
    doubtful: int  # by their centroids
    checked: int  # of those, by the distance itself
    suspected: int
    suspects: Rows  # `label_errors/`


def check_labels(engine: Engine, vote: VotePart, most: int) -> LabelCheck:
    """Audit about `most` of a model's training documents. Those of a large corpus are compared within random blocks."""
    corpus, classes, metric = vote.corpus, vote.classes, vote.distance.shared_metric(engine)
    count = max(corpus.block_count(), math.ceil(corpus.count / _AUDITED_TOGETHER))
    most_each = math.ceil(most / count)

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        if len(batch) > NEIGHBORS:
            table, documents = Block.of(batch)
            found = audit(metric.get(), documents, positions(table["label"], classes), most_each)
            rival, agreeing, distance = found.verdicts
            outvoted = agreeing > NEIGHBORS // 2
            yield {"counts": [[found.doubtful, len(found.checked), int(outvoted.sum())]]}
            yield {name: table[name].take(found.checked[outvoted]) for name in ("id", "label")} | {
                "suggested_label": classes.take(rival[outvoted]),
                "agreeing": agreeing[outvoted],
                "distance": distance[outvoted],
            }

    documents = corpus.rows(engine)
    types = {"id": documents.types["id"], "label": classes.type, "suggested_label": classes.type}
    rows = documents.group(
        "key", count, work, types | {"agreeing": INT, "distance": DOUBLE, "counts": pa.list_(LONG)}
    ).keep()
    counts = rows.where("counts", None, equal=False).select("counts").collect()["counts"].to_pylist()
    doubtful, checked, suspected = np.array(counts, np.int64).reshape(-1, 3).sum(axis=0).tolist()
    return LabelCheck(doubtful, checked, suspected, rows.where("counts", None).drop("counts"))
