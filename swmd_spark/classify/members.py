"""What it takes to add a kind of classifier to a blend: a `Classifier`, and a `MemberTrainer` that proposes one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.classifier import Classifier
from swmd_spark.columns import Batch, in_order, positions
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.context import Embedder
from swmd_spark.training.folds import Folds
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.run import Run
from swmd_spark.training.voting import HeldOut

SHARD_ENTRIES = 8_000_000  # of features that are not 0


class LinearTargets(NamedTuple):
    """What the classifiers of a blend are fitted to. It can go into a task."""

    classes: pa.Array
    form: LabelForm
    folds: Folds
    vote: HeldOut | None

    def examples(self, matrix_of: Callable[[Batch], Any], batch: Batch) -> FeatureShard:
        """Take rows that have `id`, `label`, `key` and `vote_key`."""
        batch = in_order(batch, ["id"])  # sums then do not depend on the order of the input
        places = positions(batch["id"], self.vote.ids) if self.vote else np.full(len(batch), -1)
        folds = self.folds.of_keys(np.asarray(pc.coalesce(batch["vote_key"], batch["key"])))
        return FeatureShard(matrix_of(batch), self.form.encode(batch["label"], self.classes), folds, places)


class BlendData(NamedTuple):
    """The training rows of a blend, and what is known of them."""

    source: Input
    rows: Rows  # the used ones, with `words`, `counts`, `key`, `vote_key` and, if there is an embedder, `embedding`
    row_counts: RowCounts
    class_shares: F64
    targets: LinearTargets
    embedder: Embedder | None
    held_out_rows: pa.Table  # those of `targets.vote`, in its order
    run: Run

    @property
    def row_count(self) -> int:
        return self.row_counts.used


@dataclass(frozen=True)
class Candidate:
    """A trained classifier. Unless it is `required`, it joins the blend only if held-out rows show that it helps."""

    classifier: Classifier
    held_out: F64  # its probabilities for the rows of `LinearTargets.vote`
    default_weight: float = 0.5  # which it has if no rows are held out
    unseen: Mask | None = None  # those of these rows that it was not fitted to, if it saw the others
    required: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)  # for summary.json's `blend`


class MemberTrainer(Protocol):
    def fit(self, engine: Engine, data: BlendData) -> Candidate | None:
        """Return None if this kind of classifier does not apply."""
