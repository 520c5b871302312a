"""Distances and flows, for all pairs of a corpus or for listed pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, INT, TEXT, Batch, Columns, Types, as_mask, converted, spelled
from swmd_spark.documents.inputs import PAIR_COLUMNS, Input
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_ids
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.corpus import BAG_COLUMNS, DOCUMENT_OVERHEAD, Corpus
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport import solving
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.flows import optimal_flows
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.solving import Distances

SINKHORN_COLUMNS = ("iterations", "in_log_domain")  # which a result has after `distance`, under that solver
_SECONDS_A_CELL = {"exact": 15e-9, "sinkhorn": 2e-9}  # rough, for sizing tasks
_SECONDS_A_PAIR = 3e-4  # of listed pairs, each of which may need a table of its own
_ROWS_A_BATCH = 100_000
_PAIRS_SORTED = 2_000_000  # in a task's memory at once
_PAIRS_A_TASK = 1_000_000
_FLOWS_A_BATCH = 1000  # pairs, each of which gives a row for every word of its two documents
SIDES = ("left", "right")


@dataclass(frozen=True)
class Pairs:
    """Pairs that can be solved: each side's `id` and BAG_COLUMNS, with `left_` or `right_` before.

    They may have a `target`, which stays with their distances.
    """

    rows: Rows
    count: int  # at most


def side_of(documents: Rows, side: str, *more: str) -> Rows:
    return documents.select(**{f"{side}_{name}": name for name in ("id", *BAG_COLUMNS, *more)})


def sides_of(batch: Batch | pa.Table) -> list[Documents]:
    return [Documents.from_table(batch, f"{side}_") for side in SIDES]


def _result_types(left: pa.DataType, right: pa.DataType, settings: SolverSettings) -> dict[str, pa.DataType]:
    more = SINKHORN_COLUMNS if settings.solver == "sinkhorn" else ()
    return {"left_id": left, "right_id": right, "distance": DOUBLE} | dict.fromkeys(more, INT)


def _result_columns(result: Distances) -> Columns:
    in_log_domain = (result.iterations == 0).astype(np.int32)
    return {"distance": result.distance, "iterations": result.iterations, "in_log_domain": in_log_domain}


def refuse_too_many(limit: int, documents: Rows) -> None:
    rows = sum(documents.totals(["reason"])["rows"].to_pylist())
    if (pairs := rows * (rows - 1) // 2) > limit:
        raise InputError(
            f"All pairs of {rows:,} documents are {pairs:,} rows, which is past the limit of {limit:,}. To find close "
            f"pairs, use `swmd neighbors`, or a model's neighbors(), with {option_name('k')} or "
            f"{option_name('max_distance')}. To get them all, give {option_name('max_pairs')} {pairs}; "
            f"`swmd distances {option_name('dry_run')}` estimates the cost."
        )


def all_pairs(
    engine: Engine, metric: Shared[Metric], corpus: Corpus, settings: SolverSettings, others: Corpus | None = None
) -> Rows:
    """Return the distance for each unordered pair, the lower id on the left; or to each of `others`.

    Few documents have very many pairs, so every task has all the documents, and a range of left ids with equal work.
    The result is therefore sorted without a shuffle.
    """
    corpus = corpus.gathered()
    triangle = others is None
    others = corpus if others is None else others.gathered()
    weights = np.asarray(pc.list_value_length(corpus.table["word_ids"])) + float(DOCUMENT_OVERHEAD)
    cells = weights * (np.cumsum(weights[::-1])[::-1] - weights if triangle else others.weight)
    tasks = engine.tasks_for(cells.sum() * _SECONDS_A_CELL[settings.solver], corpus.count)
    edges = np.searchsorted(np.cumsum(cells) - cells / 2, np.arange(tasks) * cells.sum() / tasks).tolist()
    edges.append(corpus.count - triangle if others.count else 0)
    shared_left = engine.share(corpus)
    shared_right = engine.share(others)

    def work(batch: Batch) -> Iterator[Columns]:
        number = batch["number"][0].as_py()
        left = shared_left.get().table
        right = shared_right.get().table
        size = max(1, _PAIRS_SORTED // max(1, len(right)))
        for first in range(edges[number], edges[number + 1], size):
            own = left[first : min(first + size, edges[number + 1])]
            partners = right[first + 1 :] if triangle else right
            sides = Documents.from_table(own), Documents.from_table(partners)
            results = solving.all_pairs(metric.get(), *sides, settings, np.arange(len(own)) if triangle else None)
            result = Distances(*map(np.concatenate, zip(*results, strict=True)))
            order = np.argsort(result.left * len(partners) + result.right, kind="stable")
            for some in np.split(order, range(_ROWS_A_BATCH, len(order), _ROWS_A_BATCH)):
                chunk = Distances._make(column[some] for column in result)
                ids = {"left_id": own["id"].take(chunk.left), "right_id": partners["id"].take(chunk.right)}
                yield {**ids, **_result_columns(chunk)}

    return engine.numbers(tasks).map(work, _result_types(corpus.table["id"].type, others.table["id"].type, settings))


def _has_points(documents: Rows) -> bool:
    marked = documents.select("id").map(
        lambda batch: [{"point": pc.ends_with(batch["id"], ".0")}], {"point": pa.bool_()}
    )
    return True in marked.totals(["point"])["point"].to_pylist()


def _as_ids(given: pa.Array, kind: pa.DataType, whole: bool) -> pa.Array:
    """pandas writes 7 as `7.0` in a column that has a blank. That is 7, among documents whose ids are `whole`."""
    if whole and given.type == TEXT:
        given = pc.replace_substring_regex(given, r"^(-?\d+)\.0$", r"\1")
    return converted(given, kind)


def _target_of(pairs: Rows) -> Types:
    return {"target": DOUBLE} if "target" in pairs.types else {}


def resolve_pairs(engine: Engine, pairs: Rows, documents: Input, *more: str) -> tuple[Pairs, RowCounts]:
    """Join listed pairs to a prepared input. Return those that can be solved, and the account of all.

    Each side also gets the `more` columns of its document.
    """
    kind = documents.rows.types["id"]
    known = with_ids(documents.rows)
    target = _target_of(pairs)
    given = kind if {pairs.types[name] for name in PAIR_COLUMNS} == {kind} else TEXT
    whole = pa.types.is_integer(kind) or (kind == TEXT and not _has_points(known))
    rows = pairs.select("problem", *target, left_given="left_id", right_given="right_id").add(
        lambda batch: {f"{side}_id": _as_ids(batch[f"{side}_given"], kind, whole) for side in SIDES},
        **dict.fromkeys(PAIR_COLUMNS, kind),
    )

    def judge(batch: Batch) -> Columns:
        unknown = [as_mask(batch[f"{side}_word_ids"].is_null()) for side in SIDES]
        why = [
            pc.if_else(lost, "unknown_id", batch[f"{side}_reason"]) for side, lost in zip(SIDES, unknown, strict=True)
        ]
        left_reason = pc.if_else(batch["problem"].is_valid(), "malformed", why[0])
        if target:
            left_reason = pc.coalesce(left_reason, pc.if_else(batch["target"].is_null(), "no_label", None))
        ids = [batch[f"{side}_given"] for side in SIDES]
        names = [spelled(each) for each in ids]
        reason = pc.coalesce(left_reason, why[1])
        place = pc.binary_join_element_wise(
            "in the pair (", names[0].fill_null("NULL"), ", ", names[1].fill_null("NULL"), ")", ""
        )
        return {
            "id": pc.if_else(left_reason.is_valid(), *(names if given == TEXT else ids)),
            "reason": reason,
            "detail": pc.if_else(reason.is_valid(), pc.coalesce(batch["problem"], place), None),
        }

    with engine.stage("Matching pairs"):
        for side in SIDES:
            rows = rows.lookup(side_of(known, side, "reason", *more), f"{side}_id")
        rows = rows.add(judge, id=given, reason=TEXT, detail=TEXT).cache()
        row_counts, _ = count_rows("pairs", rows)
    solvable = [f"{side}_{name}" for side in SIDES for name in ("id", *BAG_COLUMNS, *more)]
    return Pairs(rows.where("reason", None).select(*solvable, *target), row_counts.used), row_counts


def _in_tasks(engine: Engine, pairs: Pairs) -> Rows:
    tasks = engine.tasks_for(pairs.count * _SECONDS_A_PAIR, 2 * engine.cores, pairs.count // _PAIRS_A_TASK)
    return pairs.rows.sorted(PAIR_COLUMNS, tasks)


def listed_pairs(engine: Engine, metric: Shared[Metric], pairs: Pairs, settings: SolverSettings) -> Rows:
    """Return the same columns as `all_pairs`, sorted by the ids."""
    target = _target_of(pairs.rows)

    def work(batch: Batch) -> Iterator[Columns]:
        left, right = sides_of(batch)
        result = solving.listed_pairs(metric.get(), left, right, settings)
        yield {**{name: batch[name] for name in (*PAIR_COLUMNS, *target)}, **_result_columns(result)}

    types = _result_types(pairs.rows.types["left_id"], pairs.rows.types["right_id"], settings)
    return _in_tasks(engine, pairs).map(work, types | target)


def _in_slices(batches: Iterator[Batch]) -> Iterator[Batch]:
    for batch in batches:
        for first in range(0, len(batch), _FLOWS_A_BATCH):
            yield batch.slice(first, _FLOWS_A_BATCH)


def flows(engine: Engine, metric: Shared[Metric], words: Sequence[str], pairs: Pairs) -> Rows:
    """Return `flows/`, sorted by the ids and then by falling mass. A pair that is listed again counts once."""
    spellings = engine.share(pa.array(words, TEXT))

    def work(batches: Iterator[Batch]) -> Iterator[Columns]:
        last = None
        for batch in _in_slices(batches):
            ids = [last, *zip(*(batch[name].to_pylist() for name in PAIR_COLUMNS), strict=True)]
            batch = batch.filter([now != before for before, now in pairwise(ids)])
            last = ids[-1]
            found = optimal_flows(metric.get(), *sides_of(batch))
            yield {
                **{name: batch[name].take(found.pair) for name in PAIR_COLUMNS},
                "left_word": spellings.get().take(found.left_word),
                "right_word": spellings.get().take(found.right_word),
                "mass": found.mass,
                "cost": found.cost,
                "context_cost": found.context_cost,
            }

    types = {name: pairs.rows.types[name] for name in PAIR_COLUMNS}
    types |= {"left_word": TEXT, "right_word": TEXT, "mass": DOUBLE, "cost": DOUBLE, "context_cost": DOUBLE}
    return _in_tasks(engine, pairs).map_parts(work, types)
