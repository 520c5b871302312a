"""The novelty of a blend that has an encoder.

A learned distance has been taught to ignore all that does not part the known classes, and with a few easy ones that
is nearly everything. The plain embedding has not, so the two judge together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I8, I64, Mask
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import DOUBLE, Batch, Columns, as_mask, bytes_to_matrix, in_order, matrix_to_bytes
from swmd_spark.documents.labels import class_sizes
from swmd_spark.documents.sampling import draws
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.rows import Rows
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.transport.context import as_codes, squared_gaps

MOST_REFERENCES = 5000
_VOTE_OFFSET = 0.3  # the lower, the more say has the vote's novelty
_ROWS_AT_ONCE = 500
_TABLE = "novelty_references"


@dataclass(frozen=True, eq=False)
class EmbeddingNovelty:
    """Ranks the squared gap to the nearest reference embedding × (an offset + the vote's novelty)."""

    references: I8  # the codes of some training rows' plain embeddings
    scorer: NoveltyScorer

    @classmethod
    def fit(
        cls, documents: Rows, held_out_rows: pa.Table, groups_of: Callable[[I64], I64], vote_novelty: F64
    ) -> tuple[Self, F64]:
        """Also return the novelty of the held-out rows. It is in the order of their ids, as is the vote's.

        Each meets every reference but its near copies. Without its whole fold, it would be stranger than a new row.
        """
        sample = _choose_references(documents)
        references = _codes(sample["embedding"])
        reference_groups = groups_of(np.asarray(sample["key"]))
        held_out_rows = in_order(held_out_rows, ["id"])
        groups = groups_of(np.asarray(held_out_rows["key"]))
        gaps = _nearest_gaps(_codes(held_out_rows["embedding"]), references, groups[:, None] == reference_groups)
        outlier_scores = _outlier_scores(gaps, vote_novelty)
        scorer = NoveltyScorer.fit(outlier_scores)
        return cls(references, scorer), scorer.novelty(outlier_scores)

    def novelty(self, embeddings: pa.Array, vote_novelty: F64) -> F64:
        gaps = np.full(len(embeddings), np.inf)
        embedded = as_mask(embeddings.is_valid())
        if embedded.any():
            gaps[embedded] = _nearest_gaps(_codes(embeddings.drop_null()), self.references)
        return self.scorer.novelty(_outlier_scores(gaps, vote_novelty))

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the table, and return the rest for the manifest."""
        draft.write_table(_TABLE, pa.table({"code": matrix_to_bytes(self.references)}))
        return self.scorer.stored()

    @classmethod
    def read(cls, saved: SavedFolder, details: Mapping[str, Any]) -> Self:
        return cls(bytes_to_matrix(saved.table(_TABLE)["code"], np.int8), NoveltyScorer.read(details))


def _choose_references(documents: Rows) -> pa.Table:
    """Draw about as many rows of each class, so that the texts of a rare one do not seem novel."""
    classes, sizes, row_count = class_sizes(documents)
    form = LabelForm.of_column(documents.types["label"])

    def priorities(batch: Batch) -> Columns:
        targets = form.encode(batch["label"], classes)
        rarest = np.where(targets, sizes, row_count).min(axis=1) if form.multilabel else sizes[targets]
        return {"priority": draws(batch, 0).astype(np.float64) * rarest}

    rows = documents.select("id", "label", "key", "embedding").add(priorities, priority=DOUBLE)
    return rows.first(MOST_REFERENCES, ["priority", "id"])


def _codes(embeddings: pa.Array) -> I8:
    """Gaps between codes are exact, and so the same in any batch."""
    return as_codes(bytes_to_matrix(embeddings, EMBEDDING))


def _nearest_gaps(codes: I8, references: I8, excluded: Mask | None = None) -> F64:
    nearest = np.empty(len(codes))
    for first in range(0, len(codes), _ROWS_AT_ONCE):
        own = slice(first, first + _ROWS_AT_ONCE)
        gaps = squared_gaps(codes[own], references)
        if excluded is not None:
            gaps[excluded[own]] = np.inf
        nearest[own] = gaps.min(axis=1)
    return nearest


def _outlier_scores(gaps: F64, vote_novelty: F64) -> F64:
    """A text that has no neighbour, or is further from them than any held-out row, stays wholly novel."""
    return np.where(vote_novelty < 1, gaps * (_VOTE_OFFSET + vote_novelty), np.inf)
