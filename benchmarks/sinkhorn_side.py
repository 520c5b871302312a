"""Time Sinkhorn on all pairs of two sets of documents. `kernels.py` runs this for the release and for today's code.

Arguments: the file that `kernels.py` wrote, and one for the results.
"""

import importlib
import sys
import time
from importlib import resources

import numpy as np

from swmd_spark.settings.distance import SolverSettings

_MOVED = resources.files("swmd_spark").joinpath("transport", "solving.py").is_file()
solving = importlib.import_module("swmd_spark.transport.solving" if _MOVED else "swmd_spark.core.transport")


def main(given: str, results: str) -> None:
    with np.load(given) as file:
        metric = solving.Metric(file["points"])
        settings = SolverSettings(solver="sinkhorn", epsilon=float(file["epsilon"]), tolerance=float(file["tolerance"]))
        queries, corpus, some_queries, some_corpus = (
            solving.Documents(*(file[f"{name} {part}"] for part in ("starts", "words", "counts")))
            for name in ("queries", "corpus", "some queries", "some corpus")
        )
    sample = sorted(solving.all_pairs(metric, some_queries, some_corpus, settings), key=lambda part: part.left[0])
    seconds = []
    for _ in range(2):  # the first may still load the kernels that few pairs need
        started = time.thread_time()
        parts = list(solving.all_pairs(metric, queries, corpus, settings))
        seconds.append(time.thread_time() - started)
    iterations = np.concatenate([part.iterations for part in parts])
    values = np.concatenate([part.distance for part in sample])
    np.savez(results, seconds=min(seconds) / len(iterations), iterations=iterations.mean(), values=values)


if __name__ == "__main__":
    main(*sys.argv[1:])
