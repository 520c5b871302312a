"""Time the Sinkhorn and exact kernels beside POT, OTT-JAX and an earlier release, on one core.

Our time includes computing the costs from the word vectors. The peers are handed their cost matrices for nothing.
"""

import tempfile
from pathlib import Path
from typing import Any

import numba
import numpy as np

from benchmarks import peers
from benchmarks.harness import (
    Corpus,
    arguments,
    best_time,
    in_float64,
    load_corpus,
    print_header,
    print_row,
    sample_problems,
    spread_by_length,
    use_one_core,
)
from benchmarks.release import ROOT, Side, check_out
from swmd_spark.arrays import F32, F64
from swmd_spark.kernels.simd import LANES, fma, lane_sum, load
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.solving import Distances, all_pairs

SECTIONS = ("sinkhorn", "exact", "release")
SAMPLE = (6, 256)  # queries and candidates, for the peers
OUR_QUERIES = 200  # against the whole training set
SINKHORN = SolverSettings(solver="sinkhorn", epsilon=peers.EPSILON, tolerance=peers.TOLERANCE)


@numba.njit
def _multiply_and_add(values: F32, turns: int) -> float:
    x = load(values, 0)
    a, b, c, d, e, f, g, h, i, j, k, m = x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9, x * 3, x * 5
    for _ in range(turns):
        a, b, c, d, e, f = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x), fma(e, x, x), fma(f, x, x)
        g, h, i, j, k, m = fma(g, x, x), fma(h, x, x), fma(i, x, x), fma(j, x, x), fma(k, x, x), fma(m, x, x)
    return lane_sum(a + b + c + d + e + f + g + h + i + j + k + m)


def peak_flops() -> float:
    """Measure the core's float32 rate on twelve independent chains of fused multiply-adds."""
    turns = 50_000_000
    return 12 * 2 * LANES * turns / best_time(lambda: _multiply_and_add(np.full(LANES, 0.5, np.float32), turns))[0]


def ours(corpus: Corpus, left: Documents, right: Documents, settings: SolverSettings) -> Distances:
    result = Distances(*map(np.concatenate, zip(*all_pairs(corpus.metric, left, right, settings), strict=True)))
    order = np.lexsort((result.right, result.left))
    return Distances(*(column[order] for column in result))


def sampled(corpus: Corpus, settings: SolverSettings) -> F64:
    left, right = (
        spread_by_length(corpus.test.documents, SAMPLE[0]),
        spread_by_length(corpus.train.documents, SAMPLE[1]),
    )
    return ours(corpus, left, right, settings).distance


def _cell(seconds: float, values: F64, truth: F64) -> str:
    return f"{seconds * 1e6:,.2f} µs ({np.max(np.abs(values - truth) / np.maximum(truth, 0.01)):.2%})"


def sinkhorn(name: str, corpus: Corpus, peak: float) -> None:
    rows = sample_problems(corpus.lexicon.vectors, corpus.test.documents, corpus.train.documents, SAMPLE)
    flat = in_float64(rows)
    truth, our_values = peers.sinkhorn2_loop(flat, 1e-8), sampled(corpus, SINKHORN)
    candidates = {
        "loop": [lambda: peers.sinkhorn2_loop(flat)],
        "pot": [peers.pot_batched(peers.padded_batches(rows, buckets)) for buckets in (2, 4, 16)],
        "ott": [peers.ott_batched(peers.padded_batches(rows, buckets), check) for buckets, check in ((3, 5), (8, 5))],
    }
    queries, train = spread_by_length(corpus.test.documents, OUR_QUERIES), corpus.train.documents
    seconds, _ = best_time(lambda: list(all_pairs(corpus.metric, queries, train, SINKHORN)))
    best = {
        peer: min((best_time(run) for run in runs), key=lambda timed: timed[0]) for peer, runs in candidates.items()
    }
    result = ours(corpus, queries, train, SINKHORN)
    flops = 4.0 * (queries.lengths[result.left] * train.lengths[result.right]) @ result.iterations
    own, times = seconds / len(result.left), {peer: total / len(flat) for peer, (total, _) in best.items()}
    print_row(
        f"{name} ({train.lengths.mean():.0f})",
        _cell(own, our_values, truth),
        *(_cell(times[peer], best[peer][1], truth) for peer in candidates),
        f"{min(times['pot'], times['ott']) / own:.0f}×",
        f"{times['loop'] / own:.0f}×",
        f"{flops / seconds / peak:.1%}",
    )


def exact(name: str, corpus: Corpus) -> None:
    flat = in_float64(sample_problems(corpus.lexicon.vectors, corpus.test.documents, corpus.train.documents, SAMPLE))
    seconds, values = best_time(lambda: sampled(corpus, SolverSettings()))
    peer_seconds, truth = best_time(lambda: peers.emd2_loop(flat))
    times = (f"{each / len(flat) * 1e6:,.1f} µs" for each in (seconds, peer_seconds))
    print_row(name, *times, f"{peer_seconds / seconds:.1f}×", f"{np.abs(values - truth).max():.0e}")


def beside_release(name: str, corpus: Corpus, sides: tuple[Side, Side], rounds: int) -> None:
    """The sides take turns, each in a process of its own, and each is given its best time."""
    test, train = corpus.test.documents, corpus.train.documents
    truth = peers.sinkhorn2_loop(in_float64(sample_problems(corpus.lexicon.vectors, test, train, SAMPLE)), 1e-8)
    groups = {
        "queries": spread_by_length(test, OUR_QUERIES),
        "corpus": train,
        "some queries": spread_by_length(test, SAMPLE[0]),
        "some corpus": spread_by_length(train, SAMPLE[1]),
    }
    arrays = {f"{key} {part}": getattr(groups[key], part) for key in groups for part in ("starts", "words", "counts")}
    given, results = (sides[0].folder / file for file in ("given.npz", "results.npz"))
    np.savez(given, points=corpus.lexicon.vectors, epsilon=peers.EPSILON, tolerance=peers.TOLERANCE, **arrays)

    def run(side: Side) -> dict[str, Any]:
        side.python(ROOT / "benchmarks/sinkhorn_side.py", given, results)
        with np.load(results) as file:
            return dict(file)

    turns = [[run(side) for side in sides] for _ in range(rounds)]
    old, new = (min(runs, key=lambda each: each["seconds"]) for runs in zip(*turns, strict=True))
    print_row(
        f"{name} ({train.lengths.mean():.0f})",
        *(_cell(each["seconds"], each["values"], truth) for each in (old, new)),
        f"{old['seconds'] / new['seconds']:.2f}×",
        f"{old['iterations']:.1f} and {new['iterations']:.1f}",
    )


def main() -> None:
    parser = arguments(__doc__, ["twitter", "r8", "bbcsport"])
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    parser.add_argument("--release", default="eb2dc57")
    parser.add_argument("--rounds", type=int, default=3, help="of turns with the release")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep both sides' kernels for another run")
    options = parser.parse_args()
    use_one_core()
    corpora = {name: load_corpus(options.data, name, options.vectors) for name in options.corpora}
    peak = peak_flops()
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s. Time a pair, and in brackets the largest relative error.")
    if "sinkhorn" in options.sections:
        peer_names = ("POT `sinkhorn2`", "POT `solve_batch`", "OTT-JAX")
        print_header("Corpus (words)", "swmd", *peer_names, "vs. batched", "vs. loop", "Share of peak")
        for name, corpus in corpora.items():
            sinkhorn(name, corpus, peak)
    if "exact" in options.sections:
        print_header("Corpus", "swmd", "POT `emd2`", "Speed-up", "Largest difference")
        for name, corpus in corpora.items():
            exact(name, corpus)
    if "release" in options.sections:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)).resolve()
            sides = Side(check_out(options.release, folder / "code"), folder, False), Side(ROOT, folder, True)
            print_header("Sinkhorn (words)", "Release", "Now", "Speed-up", "Iterations")
            for name, corpus in corpora.items():
                beside_release(name, corpus, sides, options.rounds)


if __name__ == "__main__":
    main()
