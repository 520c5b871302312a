"""Time the Sinkhorn and exact kernels beside POT and OTT-JAX, on one core.

Our time includes computing the costs from the word vectors. The peers are handed their cost matrices for nothing.
"""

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
from swmd_spark.arrays import F32, F64
from swmd_spark.kernels.simd import LANES, fma, lane_sum, load
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.solving import Distances, all_pairs

SECTIONS = ("sinkhorn", "exact")
SAMPLE = (4, 256)  # queries and candidates, for the peers
OUR_QUERIES = 50  # against the whole training set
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
    train = corpus.train.documents
    rows = sample_problems(corpus.lexicon.vectors, corpus.test.documents, train, SAMPLE)
    flat = in_float64(rows)
    truth = peers.sinkhorn2_loop(flat, 1e-8)
    our_values = sampled(corpus, SINKHORN)

    queries = spread_by_length(corpus.test.documents, OUR_QUERIES)
    seconds, parts = best_time(lambda: list(all_pairs(corpus.metric, queries, train, SINKHORN)))
    our_seconds = seconds / len(queries) / len(train)
    flops = sum(4.0 * (queries.lengths[part.left] * train.lengths[part.right]) @ part.iterations for part in parts)

    variants_of_peers = (
        [lambda: peers.sinkhorn2_loop(flat)],
        [peers.pot_batched(peers.padded_batches(rows, buckets)) for buckets in (2, 4, 16)],
        [peers.ott_batched(peers.padded_batches(rows, buckets), iterations_a_check=5) for buckets in (3, 8)],
    )
    best = [min(map(best_time, variants), key=lambda timed: timed[0]) for variants in variants_of_peers]
    fastest = min(total for total, _ in best) / len(flat)
    print_row(
        f"{name} ({train.lengths.mean():.0f})",
        _cell(our_seconds, our_values, truth),
        *(_cell(total / len(flat), values, truth) for total, values in best),
        f"{fastest / our_seconds:.0f}×",
        f"{flops / seconds / peak:.1%}",
    )


def exact(name: str, corpus: Corpus) -> None:
    flat = in_float64(sample_problems(corpus.lexicon.vectors, corpus.test.documents, corpus.train.documents, SAMPLE))
    seconds, values = best_time(lambda: sampled(corpus, SolverSettings()))
    peer_seconds, truth = best_time(lambda: peers.emd2_loop(flat))
    times = (f"{each / len(flat) * 1e6:,.1f} µs" for each in (seconds, peer_seconds))
    print_row(name, *times, f"{peer_seconds / seconds:.1f}×", f"{np.abs(values - truth).max():.0e}")


def main() -> None:
    parser = arguments(__doc__, ["twitter", "r8", "bbcsport"])
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    options = parser.parse_args()
    use_one_core()
    corpora = {name: load_corpus(options.data, name, options.vectors) for name in options.corpora}
    peak = peak_flops()
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s. Time a pair, and in brackets the largest relative error.")
    if "sinkhorn" in options.sections:
        peer_names = ("POT `sinkhorn2`", "POT `solve_batch`", "OTT-JAX")
        print_header("Corpus (words)", "swmd", *peer_names, "Against the fastest", "Share of peak")
        for name, corpus in corpora.items():
            sinkhorn(name, corpus, peak)
    if "exact" in options.sections:
        print_header("Corpus", "swmd", "POT `emd2`", "Speed-up", "Largest difference")
        for name, corpus in corpora.items():
            exact(name, corpus)


if __name__ == "__main__":
    main()
