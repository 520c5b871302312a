"""Choose the pairs to learn from, and measure a model on known pairs that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from swmd_spark.arrays import F32, I64, Mask
from swmd_spark.link.model import LinkModel
from swmd_spark.link.pairs import IndexedTables, RecordPairs, rows_of
from swmd_spark.link.records import LinkColumns
from swmd_spark.link.rivals import THRESHOLD
from swmd_spark.link.training import TrainingPairs, train
from swmd_spark.training.folds import Folds
from swmd_spark.transport.search import ranks

_MOST_ROWS = 4000  # left rows that are drawn at random
_MOST_KNOWN_ROWS = 8000  # and that are taken for their known pairs
_MOST_IN_A_GROUP = 10
_FOLDS = 3


@dataclass(frozen=True)
class HeldOutPairs:
    """How the known pairs fare, each under a model that saw no label of its left row.

    A known match that is no candidate counts as missed. A measure is None if it has no pairs to go by.
    """

    pairs: int
    matches: int
    precision: float | None
    recall: float | None
    f1: float | None
    candidate_recall: float | None


def learn(
    sides: IndexedTables, pairs: RecordPairs, columns: LinkColumns, seed: int
) -> tuple[LinkModel, HeldOutPairs | None]:
    """Learn from a sample of the left rows, whose size does not grow with the tables."""
    is_drawn = _draw_rows(sides, pairs, seed)
    left_rows, right_rows = rows_of(pairs.keys)
    is_known = ~np.isnan(pairs.labels)
    is_own = is_drawn[left_rows] & (pairs.is_candidate | is_known)
    is_wanted = np.zeros(len(sides.right), bool)
    is_wanted[right_rows[is_own]] = True
    others = np.flatnonzero(~is_drawn[left_rows] & pairs.is_candidate & is_wanted[right_rows])
    chosen = np.union1d(np.flatnonzero(is_own), others[_best_of_rows(right_rows[others], pairs.cosines[others])])
    keys = pairs.keys[chosen]
    left_count = len(np.unique(sides.left.contents[is_drawn]))
    examples = TrainingPairs(
        values=np.concatenate([sides.compare(some).values for some in sides.in_batches(keys)]),
        labels=np.where(is_own, pairs.labels, np.nan)[chosen],
        is_own=is_own[chosen],
        rivals=sides.rivals(keys, left_count),
    )
    model = train(examples, columns, seed)
    if not is_known.any():
        return model, None
    folds = Folds.k_fold(_FOLDS, seed).of_keys(sides.left.contents[left_rows[chosen]])
    return model, _held_out(examples, folds, pairs.is_candidate[chosen], columns, seed)


def _best_of_rows(rows: I64, cosines: F32) -> I64:
    """Return the place of each row's highest cosine."""
    highest = np.zeros(rows.max(initial=0) + 1, np.float32)
    np.maximum.at(highest, rows, cosines)
    best = np.flatnonzero(cosines == highest[rows])
    return best[np.unique(rows[best], return_index=True)[1]]


def _draw_rows(sides: IndexedTables, pairs: RecordPairs, seed: int) -> Mask:
    """Draw left rows in groups that have the same best candidate, so that the closest rivals come together."""
    count = len(sides.left)
    if count <= _MOST_ROWS:
        return np.ones(count, bool)
    random = np.random.default_rng(seed)
    left_rows, right_rows = rows_of(pairs.keys)
    best = _best_of_rows(left_rows, pairs.cosines)
    groups = len(sides.right) + np.arange(count)
    groups[left_rows[best]] = right_rows[best]
    groups = random.permutation(len(sides.right) + count)[groups]
    order = np.lexsort((random.random(count), groups))
    is_drawn = np.zeros(count, bool)
    is_drawn[order[ranks(groups[order]) < _MOST_IN_A_GROUP][:_MOST_ROWS]] = True
    is_drawn[random.permutation(np.unique(left_rows[~np.isnan(pairs.labels)]))[:_MOST_KNOWN_ROWS]] = True
    return is_drawn


def _held_out(examples: TrainingPairs, folds: I64, is_candidate: Mask, columns: LinkColumns, seed: int) -> HeldOutPairs:
    is_known = ~np.isnan(examples.labels)
    is_found = np.zeros(len(folds), bool)
    for fold in np.unique(folds[is_known]):
        is_held_out = folds == fold
        rest = replace(
            examples,
            labels=np.where(is_held_out, np.nan, examples.labels),
            is_own=examples.is_own & (is_candidate | ~is_held_out),
        )
        model = train(rest, columns, seed)
        scores = model.score(examples.values)[0]
        # No label takes part: one pair's would decide its rivals, which a new row could not count on.
        unknown = np.full(len(folds), np.nan)
        probabilities = rest.rivals.adapted_probabilities(
            scores, unknown, rest.is_own, model.match_rate, model.tolerance
        )
        is_found[is_held_out] = (is_candidate & (probabilities >= THRESHOLD))[is_held_out]
    is_match = examples.labels == 1
    matches = int(is_match.sum())
    found = int((is_found & is_known).sum())
    right = int((is_found & is_match).sum())
    has_both = 0 < matches < is_known.sum()
    return HeldOutPairs(
        pairs=int(is_known.sum()),
        matches=matches,
        precision=right / found if has_both and found else None,
        recall=right / matches if matches else None,
        f1=2 * right / (found + matches) if has_both else None,
        candidate_recall=float(is_candidate[is_match].mean()) if matches else None,
    )
