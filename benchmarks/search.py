"""Time exact search for 10 neighbours, test against train, on one core, beside peers and an earlier release.

We search for every query. The peers are timed on a sample, and brute force is handed its cost matrices for nothing.
"""

import heapq
import tempfile
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors
from gensim.similarities import WmdSimilarity

from benchmarks import peers
from benchmarks.harness import (
    Corpus,
    arguments,
    best_time,
    in_float64,
    load_corpus,
    print_header,
    print_row,
    problems,
    sample_problems,
    spread_by_length,
    use_one_core,
)
from benchmarks.release import ROOT, Side, check_out
from swmd_spark.arrays import F32, F64
from swmd_spark.kernels.costs import centroids
from swmd_spark.kernels.pair import Bags
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import FATES, nearest
from swmd_spark.transport.tables import document

K, QUERIES = 10, 12
SECTIONS = ("peers", "release")
SHOWN = [fate for fate in FATES if fate not in ("context_bound", "list_bound", "shortlist")]


def prefetch_and_prune(vectors: F32, queries: Bags, query: int, corpus: Bags, corpus_centroids: F32) -> F64:
    """Kusner et al. (2015): go by centroid distance, and solve a pair unless its relaxed distance rules it out."""
    words, mass = document(queries, query)
    pairs, best = problems(vectors, queries, query, corpus), []
    for row in np.argsort(np.square(corpus_centroids - mass.astype(np.float32) @ vectors[words]).sum(axis=1)):
        a, b, costs = pairs[row]
        if len(best) < K or max(a @ costs.min(axis=1), b @ costs.min(axis=0)) < -best[0]:
            distance = peers.emd2_loop([(a, b, costs.astype(np.float64))])[0]
            (heapq.heappush if len(best) < K else heapq.heappushpop)(best, -distance)
    return -np.sort(best)[::-1]


def gensim_seconds_a_pair(corpus: Corpus) -> float:
    vectors = KeyedVectors(corpus.lexicon.vectors.shape[1])
    vectors.add_vectors(list(corpus.lexicon.words), corpus.lexicon.vectors)
    words = np.array(corpus.lexicon.words, object)

    def tokens(documents: Documents) -> list[list[str]]:
        spans = map(slice, documents.starts[:-1], documents.starts[1:])
        return [np.repeat(words[documents.words[span]], documents.counts[span]).tolist() for span in spans]

    queries, others = (
        tokens(spread_by_length(corpus.test.documents, 6)),
        tokens(spread_by_length(corpus.train.documents, 48)),
    )
    index = WmdSimilarity(others, vectors, num_best=K)
    return best_time(lambda: [index[query] for query in queries], 2)[0] / len(queries) / len(others)


def measure(name: str, corpus: Corpus) -> list[str]:
    """Print a row of times, and return the row of the pairs' fates."""
    test, train, vectors = corpus.test.documents, corpus.train.documents, corpus.lexicon.vectors
    sample, bags, wanted = spread_by_length(test, QUERIES), train.bags(), SearchSettings(k=K)
    expected = nearest(corpus.metric, sample, train, wanted).distance
    seconds, found = best_time(lambda: nearest(corpus.metric, test, train, wanted), 2)
    own = seconds / len(test)

    flat = in_float64(sample_problems(vectors, test, train, (QUERIES, 200)))
    brute = best_time(lambda: peers.emd2_loop(flat), 2)[0] / len(flat) * len(train)
    points = centroids(vectors, bags)
    pruning, distances = best_time(
        lambda: [prefetch_and_prune(vectors, sample.bags(), q, bags, points) for q in range(QUERIES)], 1
    )
    np.testing.assert_allclose(np.concatenate(distances), expected, atol=1e-3)  # the peer's costs come from a GEMM
    others = (brute, gensim_seconds_a_pair(corpus) * len(train), pruning / QUERIES)
    print_row(
        f"{name} ({len(test):,} × {len(train):,})",
        f"{own * 1e3:.2f} ms",
        *(f"{t * 1e3:,.0f} ms ({t / own:,.0f}×)" for t in others),
    )
    return [name, *(f"{found.fates[fate] / found.fates.total():.2%}" for fate in SHOWN)]


def time_side(side: Side, metric: Metric, queries: Documents, corpus: Documents, blocks: int = 1) -> tuple[float, F64]:
    """Return the core-seconds a query and the distances, from a process of the side's own."""
    groups = {"queries": queries, "corpus": corpus}
    arrays = {f"{key} {part}": getattr(groups[key], part) for key in groups for part in ("starts", "words", "counts")}
    given, results = (side.folder / file for file in ("given.npz", "results.npz"))
    np.savez(given, points=metric.points, blocks=blocks, **arrays)
    side.python(ROOT / "benchmarks/search_side.py", given, results)
    with np.load(results) as file:
        return float(file["seconds"]), file["distances"]


def beside_release(name: str, corpus: Corpus, sides: tuple[Side, Side], rounds: int) -> None:
    """The sides take turns, and each is given its best time."""
    problem = corpus.metric, corpus.test.documents, corpus.train.documents
    turns = [[time_side(side, *problem) for side in sides] for _ in range(rounds)]
    np.testing.assert_array_equal(turns[0][0][1], turns[0][1][1])
    old, new = (min(seconds for seconds, _ in runs) for runs in zip(*turns, strict=True))
    print_row(name, f"{old * 1e3:.2f} ms", f"{new * 1e3:.2f} ms", f"{old / new:.2f}×")


def main() -> None:
    parser = arguments(__doc__, ["twitter", "r8", "bbcsport"])
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    parser.add_argument("--release", default="eb2dc57")
    parser.add_argument("--rounds", type=int, default=3, help="of turns with the release")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep both sides' kernels for another run")
    options = parser.parse_args()
    use_one_core()
    corpora = {name: load_corpus(options.data, name, options.vectors) for name in options.corpora}
    if "peers" in options.sections:
        print_header("Corpus", "swmd, a query", "POT brute force", "gensim `WmdSimilarity`", "Prefetch and prune")
        fates = [measure(name, corpus) for name, corpus in corpora.items()]
        print_header("Corpus", *(f"`{fate}`" for fate in SHOWN))
        for row in fates:
            print_row(*row)
    if "release" in options.sections:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)).resolve()
            sides = Side(check_out(options.release, folder / "code"), folder, False), Side(ROOT, folder, True)
            print_header("A query", "Release", "Now", "Speed-up")
            for name, corpus in corpora.items():
                beside_release(name, corpus, sides, options.rounds)


if __name__ == "__main__":
    main()
