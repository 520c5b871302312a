"""What a job would cost, from a timed sample in this process."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from swmd_spark.columns import in_order
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.pairs import Pairs, sides_of
from swmd_spark.search.stored import Stored
from swmd_spark.settings.distance import SearchSettings, SolverSettings
from swmd_spark.transport import solving
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest, ranks
from swmd_spark.transport.searchable import Searchable

_QUERIES = 128
_PARTNERS = 512
_PAIRS = 5000


def _sample(rows: Rows, size: int, seed: int, *keys: str) -> pa.Table:
    return in_order(at_random(rows, size, seed, keys), keys)


def _timed(solve: Callable[[int], pa.Table], size: int) -> tuple[float, pa.Table]:
    solve(1)  # loads the kernels
    started = time.perf_counter()
    result = solve(size)
    return time.perf_counter() - started, result


def _estimate(pairs: int, sampled: int, rows: float, seconds: float, result: pa.Table, cores: int) -> dict[str, Any]:
    sink = pa.BufferOutputStream()
    pq.write_table(result, sink, compression="zstd")
    core_seconds = seconds * pairs / max(1, sampled)
    return {
        "pairs": pairs,
        "sampled_pairs": sampled,
        "output_rows": round(rows),
        "output_bytes": round(rows * sink.tell() / max(1, len(result))),
        "core_seconds": round(core_seconds, 1),
        "cores": cores,
        "seconds": round(core_seconds / cores, 1),
    }


def of_all_pairs(engine: Engine, metric: Metric, corpus: Corpus, settings: SolverSettings, seed: int) -> dict[str, Any]:
    left = _sample(corpus.rows(engine), _QUERIES, seed, "id")
    right = _sample(corpus.rows(engine), _PARTNERS, seed + 1, "id")

    def solve(size: int) -> pa.Table:
        results = solving.all_pairs(metric, Documents.from_table(left[:size]), Documents.from_table(right), settings)
        one, other, distance, _ = map(np.concatenate, zip(*results, strict=True))
        return pa.table({"left_id": left["id"].take(one), "right_id": right["id"].take(other), "distance": distance})

    pairs = corpus.count * (corpus.count - 1) // 2
    seconds, result = _timed(solve, len(left))
    return _estimate(pairs, len(result), pairs, seconds, result, engine.cores)


def of_listed_pairs(
    engine: Engine, metric: Metric, pairs: Pairs, settings: SolverSettings, seed: int
) -> dict[str, Any]:
    sample = _sample(pairs.rows, _PAIRS, seed, "left_id", "right_id")

    def solve(size: int) -> pa.Table:
        left, right = sides_of(sample[:size])
        distances = solving.listed_pairs(metric, left, right, settings).distance
        return sample[:size].select(["left_id", "right_id"]).append_column("distance", pa.array(distances))

    seconds, result = _timed(solve, len(sample))
    return _estimate(pairs.count, len(result), pairs.count, seconds, result, engine.cores)


def of_search(
    engine: Engine, metric: Metric, queries: Corpus, corpus: Corpus, settings: SearchSettings, seed: int
) -> dict[str, Any]:
    """Search one block's worth of the corpus. Later blocks prune better than the first, so the time errs high."""
    left = _sample(queries.rows(engine), _QUERIES, seed, "id")
    in_place = engine.is_local or isinstance(corpus.documents, Stored)
    size = corpus.count // (corpus.large_block_count if in_place else corpus.block_count())
    right = _sample(corpus.rows(engine), size, seed + 1, "id")
    block = Searchable.of(metric, Documents.from_table(right))

    def solve(size: int) -> pa.Table:
        found = nearest(metric, Documents.from_table(left[:size]), block, settings)
        ids = {"query_id": left["id"].take(found.query), "neighbor_id": right["id"].take(found.neighbor)}
        return pa.table(ids | {"rank": ranks(found.query), "distance": found.distance})

    pairs = queries.count * corpus.count
    sampled = len(left) * len(right)
    seconds, result = _timed(solve, len(left))
    rows = min(len(result) * pairs / max(1, sampled), queries.count * (settings.count or corpus.count))
    return _estimate(pairs, sampled, rows, seconds, result, engine.cores)
