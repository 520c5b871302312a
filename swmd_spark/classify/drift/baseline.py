"""What a model remembers of ordinary rows, so that a batch can be compared with them. It holds no text."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.classify.cascade.routing import Cascade
from swmd_spark.classify.drift.surging_words import TrainingFrequencies
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft

FEWEST_TEXTS = 20  # on either side of a comparison

# The routes that a row may take through a model, each of which gives it other scores.
WHOLE = "whole"
CASCADE = "cascade"
ACCEPTING = "accepting"  # the cascade, under its `accepting_rule`


@dataclass(frozen=True, eq=False)
class DriftBaseline:
    answers: pa.Table  # for each `route` and distinct held-out text: `label`, `prediction`, `confidence`, `novelty`
    known_words: I64  # the sorted hashes of the training texts' words
    unseen_shares: F64  # for a sample of those texts, the share of each one's words that no other has
    frequencies: TrainingFrequencies  # in that sample

    def answers_under(self, cascade: Cascade | None) -> pa.Table:
        """Return the held-out answers of a model that labels with this cascade, or with none."""
        route = WHOLE
        if cascade:
            route = ACCEPTING if cascade.exit_rule == cascade.accepting_rule else CASCADE
        return self.answers.filter(pc.equal(self.answers["route"], route))

    def write(self, draft: Draft) -> None:
        draft.write_table("drift_answers", self.answers)
        draft.write_table("drift_words", pa.table({"word_hash": self.known_words}))
        draft.write_table("drift_unseen", pa.table({"share": self.unseen_shares}))
        counts, totals = self.frequencies.as_tables()
        draft.write_table("drift_counts", counts)
        draft.write_table("drift_totals", totals)

    @classmethod
    def read(cls, saved: SavedFolder) -> Self | None:
        if not saved.parts("drift_totals"):
            return None
        return cls(
            saved.table("drift_answers"),
            np.array(saved.table("drift_words")["word_hash"]),
            np.array(saved.table("drift_unseen")["share"]),
            TrainingFrequencies.from_tables(saved.table("drift_counts"), saved.table("drift_totals")),
        )
