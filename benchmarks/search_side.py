"""Time exact search for 10 neighbours. `search.py` and `lists.py` run this for the release and for today's code.

Arguments: the file that `beside` wrote, and one for the results.
"""

import importlib
import sys
import time
from importlib import resources

import numpy as np

from swmd_spark.settings.distance import SearchSettings

_MOVED = resources.files("swmd_spark").joinpath("transport", "search.py").is_file()
search = importlib.import_module("swmd_spark.transport.search" if _MOVED else "swmd_spark.core.search")
K = 10


def distances(metric: object, queries: object, blocks: list[object], count: int) -> np.ndarray:
    """Meet the blocks in turn, each with the k-th distances of those before it."""
    best = np.full((count, K), np.inf)
    for block in blocks:
        found, more = search.nearest(metric, queries, block, SearchSettings(k=K), limits=best[:, -1]), best + np.inf
        more[found.query, search.ranks(found.query)] = found.distance
        best = np.sort(np.hstack([best, more]))[:, :K]
    return best


def main(given: str, results: str) -> None:
    with np.load(given) as file:
        metric, count = search.Metric(file["points"]), int(file["blocks"])
        queries, corpus = (
            search.Documents(*(file[f"{name} {part}"] for part in ("starts", "words", "counts")))
            for name in ("queries", "corpus")
        )
    numbers = corpus.distinct()[1]
    blocks = [corpus.take(np.flatnonzero(numbers % count == block)) for block in range(count)]
    distances(metric, queries.take(np.arange(8)), [corpus.take(np.arange(200))], 8)  # loads the kernels
    started = time.process_time()
    best = distances(metric, queries, blocks, len(queries))
    np.savez(results, seconds=(time.process_time() - started) / len(queries), distances=best)


if __name__ == "__main__":
    main(*sys.argv[1:])
