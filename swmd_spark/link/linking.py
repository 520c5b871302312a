"""Link two tables: read them, find candidates, learn or load a model, score, and decide."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.engine.threads import one_blas_thread
from swmd_spark.errors import InputError
from swmd_spark.link.candidates import KeyIndex
from swmd_spark.link.learning import HeldOutPairs, learn
from swmd_spark.link.model import LinkModel
from swmd_spark.link.outputs import Links, Shown
from swmd_spark.link.pairs import IndexedTables, RecordPairs, Scored, find_candidates, rows_of, score_pairs
from swmd_spark.link.reading import Filtered, ListedPairs, RecordTable, read_pairs, read_tables
from swmd_spark.link.records import LinkColumns
from swmd_spark.link.rivals import THRESHOLD, Tolerance
from swmd_spark.options import option_name
from swmd_spark.settings.link import LinkSettings
from swmd_spark.transport.search import ranks

_FEWEST_CANDIDATES = 10  # of a left row, however few are written; they are one another's rivals
_LEAST_ASSIGNED = 0.3  # a probability that one of two or three equally good partners has


@dataclass(frozen=True, eq=False)
class Linkage:
    links: Links
    model: LinkModel
    held_out: HeldOutPairs | None  # if there were known pairs
    input_counts: list[RowCounts]

    def summary(self) -> dict[str, Any]:
        return {
            "text_columns": self.model.columns.texts,
            "feature_columns": self.model.columns.features,
            **self.links.counts(),
            "held_out": self.held_out and asdict(self.held_out),
        }


def link_tables(
    engine: Engine,
    left: Filtered,
    right: Filtered,
    settings: LinkSettings,
    *,
    known_pairs: Filtered | None = None,
    model: LinkModel | None = None,
    only_pairs: Filtered | None = None,
    seed: int = 0,
) -> Linkage:
    """Without a `model`, learn one from the tables and any `known_pairs`."""
    if known_pairs and model:
        raise InputError(f"Give {option_name('pairs')} to learn from, or a {option_name('model')} to use, not both.")
    left_table, right_table, columns = read_tables(engine, left, right, settings, model.columns if model else None)
    tables = (left_table, right_table)
    known = known_pairs and read_pairs(engine, "pairs", known_pairs, tables, settings, labelled=True)
    wanted = only_pairs and read_pairs(engine, "only_pairs", only_pairs, tables, settings, labelled=False)
    if known:
        _check_labels(known, tables, settings)
    with engine.stage("Indexing"):
        sides = _indexed(engine, tables, columns)
        shared = engine.share(sides)
    with engine.stage("Finding candidates"):
        pairs = find_candidates(engine, shared, max(settings.k, _FEWEST_CANDIDATES))
    if known:
        pairs = pairs.including(known.keys)
        pairs.labels[np.searchsorted(pairs.keys, known.keys)] = known.labels
    held_out = None
    if model is None:
        with engine.stage("Learning"), one_blas_thread():
            model, held_out = learn(sides, pairs, columns, seed)
    if wanted:
        pairs = pairs.including(wanted.keys)
    with engine.stage("Scoring pairs"):
        scored = score_pairs(engine, shared, pairs, model)
    with engine.stage("Choosing links"):
        probabilities, matched = _decide(sides, pairs, scored, model, settings)
        written = np.searchsorted(pairs.keys, wanted.keys) if wanted else np.arange(len(pairs.keys))
        written = _by_rank(written, pairs, scored, probabilities, matched)
        if not wanted:
            written = _first_of_each(engine, written, pairs, matched, settings.k)
    left_shown, right_shown = (Shown(table.ids, table.cells, table.kept) for table in tables)
    links = Links(left_shown, right_shown, columns, pairs.keys, probabilities, matched, scored, written)
    return Linkage(links, model, held_out, [each.row_counts for each in (*tables, known, wanted) if each])


def _indexed(engine: Engine, tables: tuple[RecordTable, RecordTable], columns: LinkColumns) -> IndexedTables:
    left, right = (table.records(engine, columns) for table in tables)
    return IndexedTables(left, right, KeyIndex.of(left, right))


def _check_labels(known: ListedPairs, tables: tuple[RecordTable, RecordTable], settings: LinkSettings) -> None:
    """Refuse labels that contradict one another."""
    if not len(known.keys):
        raise InputError(f"{option_name('pairs')} has no pair to learn from. Add some, or leave it out.")
    matches = np.unique(known.keys[known.labels == 1])
    disputed = np.intersect1d(matches, known.keys[known.labels == 0])
    if len(disputed):
        ids = tuple(table.ids[rows[0]].as_py() for table, rows in zip(tables, rows_of(disputed), strict=True))
        raise InputError(f"{option_name('pairs')} lists {ids} as a match, and as none. Remove the wrong row.")
    if not settings.one_to_one:
        return
    for table, rows in zip(tables, rows_of(matches), strict=True):
        counts = np.bincount(rows, minlength=1)
        if counts.max() > 1:
            raise InputError(
                f"{option_name('pairs')} has {counts.max()} matches for {table.ids[counts.argmax()].as_py()!r} of "
                f"{option_name(table.row_counts.source)}. Keep one, or leave out {option_name('one_to_one')}."
            )


def _decide(
    sides: IndexedTables, pairs: RecordPairs, scored: Scored, model: LinkModel, settings: LinkSettings
) -> tuple[F64, Mask]:
    """Return each pair's probability, and whether it is taken as a match."""
    probabilities = sides.rivals(pairs.keys, sides.left.distinct_count).adapted_probabilities(
        scored.scores,
        pairs.labels,
        pairs.is_candidate | (pairs.labels == 1),
        model.match_rate,
        Tolerance(0, 0) if settings.one_to_one else model.tolerance,
    )
    matched = probabilities >= THRESHOLD
    if settings.one_to_one:
        is_tied = (probabilities >= _LEAST_ASSIGNED) & (scored.scores >= 0)
        matched = _assign(pairs.keys, probabilities, matched | is_tied)
    return probabilities, matched


def _assign(keys: I64, probabilities: F64, is_eligible: Mask) -> Mask:
    """Take the likeliest pairs in turn, if both their rows are still free."""
    places = np.flatnonzero(is_eligible)
    places = places[np.argsort(-probabilities[places], kind="stable")]
    left_rows, right_rows = rows_of(keys[places])
    matched = np.zeros(len(keys), bool)
    taken_left = set()
    taken_right = set()
    for place, left_row, right_row in zip(places.tolist(), left_rows.tolist(), right_rows.tolist(), strict=True):
        if left_row not in taken_left and right_row not in taken_right:
            matched[place] = True
            taken_left.add(left_row)
            taken_right.add(right_row)
    return matched


def _by_rank(places: I64, pairs: RecordPairs, scored: Scored, probabilities: F64, matched: Mask) -> I64:
    """Sort some pairs by their left rows, and those of a row from the best."""
    left_rows, _ = rows_of(pairs.keys[places])
    return places[np.lexsort((-scored.scores[places], -probabilities[places], ~matched[places], left_rows))]


def _first_of_each(engine: Engine, places: I64, pairs: RecordPairs, matched: Mask, count: int) -> I64:
    left_rows, _ = rows_of(pairs.keys[places])
    own_ranks = ranks(left_rows)
    last_looked_at = max(count, _FEWEST_CANDIDATES) - 1
    if crowded := np.count_nonzero(matched[places] & (own_ranks == min(count, last_looked_at))):
        engine.progress.warn(
            f"{crowded:,} left rows may have more matches than the {count} that are written. Raise {option_name('k')} "
            "to get them all."
        )
    return places[own_ranks < count]
