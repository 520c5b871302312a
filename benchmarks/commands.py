"""Time whole commands on r8, from their start to the Parquet output, beside POT in one process on each core.

POT's rate is measured on a sample of the same pairs, with free cost matrices, and scaled to the whole job. Kernels
and encoded words are taken from the cache, so run this twice on a new machine.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.harness import (
    TEST,
    TRAIN,
    arguments,
    best_time,
    in_float64,
    load_corpus,
    print_header,
    print_row,
    run_command,
    sample_problems,
)


def _seconds_a_pair(solve: Callable[[Sequence], object], problems: Sequence) -> float:
    with threadpool_limits(1):
        return best_time(lambda: solve(problems))[0] / len(problems)


def peer_rate(solve: Callable[[Sequence], object], problems: Sequence) -> float:
    """Return the pairs a second that all cores solve together."""
    cores = len(os.sched_getaffinity(0))
    with ProcessPoolExecutor(cores) as pool:
        return sum(1 / seconds for seconds in pool.map(_seconds_a_pair, [solve] * cores, [problems] * cores))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--gradients", nargs="*", default=["driver", "executors"], help="the ways to time training")
    options = parser.parse_args()
    corpus, path = load_corpus(options.data, "r8", options.vectors), options.data / "r8.parquet"
    test, train = corpus.test.documents, corpus.train.documents
    jobs = [
        ("distances", {"input": path, "where": TEST, "solver": "sinkhorn"}, peers.sinkhorn2_loop, test),
        (
            "neighbors",
            {"queries": path, "queries_where": TEST, "corpus": path, "corpus_where": TRAIN},
            peers.emd2_loop,
            train,
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        print_header("Command", "Pairs", "swmd", "POT", "Speed-up")
        for command, settings, solve, partners in jobs:
            run = run_command(command, Path(folder, command), vectors=options.vectors, **settings)
            pairs = run.summary.get("search", run.summary)["pairs"]
            peer = pairs / peer_rate(
                solve, in_float64(sample_problems(corpus.lexicon.vectors, test, partners, (24, 200)))
            )
            print_row(command, f"{pairs:,}", f"{run.seconds:.1f} s", f"{peer:,.0f} s", f"{peer / run.seconds:.0f}×")
        print_header("Command", "Steps", "Time", "Peak memory")
        for gradients in options.gradients:
            settings = {"input": path, "where": TRAIN, "vectors": options.vectors, "gradients": gradients}
            settings["method"] = "swmd"
            run = run_command("train", Path(folder, "train"), watch_memory=True, **settings)
            steps = run.summary["convergence"]["steps"]
            print_row(
                f"train --gradients {gradients}", steps, f"{run.seconds:.0f} s", f"{run.peak_bytes / 2**30:.1f} GiB"
            )


if __name__ == "__main__":
    main()
