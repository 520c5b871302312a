"""Time exact search for 10 neighbours, test against train, on one core, beside POT and gensim.

We search for every query: once in this process, and once as a whole `swmd neighbors` command, whose words are in the
cache by then. The peers are timed on a sample, and brute force is handed its cost matrices for nothing.
"""

import heapq
import tempfile
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors
from gensim.similarities import WmdSimilarity

from benchmarks import peers
from benchmarks.harness import (
    TEST,
    TRAIN,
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
    time_command,
    use_one_core,
)
from swmd_spark.arrays import F32, F64
from swmd_spark.kernels.costs import centroids
from swmd_spark.kernels.pair import Bags
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import nearest
from swmd_spark.transport.tables import document

K = 10
PEER_QUERIES = 12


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
    return best_time(lambda: [index[query] for query in queries], 1)[0] / len(queries) / len(others)


def command_seconds(path: Path, vectors: str) -> float:
    sides = {"queries": path, "queries_where": TEST, "corpus": path, "corpus_where": TRAIN}
    with tempfile.TemporaryDirectory() as folder:
        return time_command("neighbors", Path(folder, "found"), k=K, vectors=vectors, **sides)[0]


def peer_seconds_a_query(corpus: Corpus) -> list[float]:
    """Time prefetch and prune, brute force and gensim. The first must find the distances that we do."""
    test = corpus.test.documents
    train = corpus.train.documents
    vectors = corpus.lexicon.vectors
    sample = spread_by_length(test, PEER_QUERIES)
    bags = train.bags()
    points = centroids(vectors, bags)
    pruning, distances = best_time(
        lambda: [prefetch_and_prune(vectors, sample.bags(), query, bags, points) for query in range(len(sample))], 1
    )
    expected = nearest(corpus.metric, sample, train, SearchSettings(k=K)).distance
    np.testing.assert_allclose(np.concatenate(distances), expected, atol=1e-3)  # the peer's costs come from a GEMM

    pairs = in_float64(sample_problems(vectors, test, train, (PEER_QUERIES, 200)))
    brute_force = best_time(lambda: peers.emd2_loop(pairs), 1)[0] / len(pairs)
    return [pruning / len(sample), brute_force * len(train), gensim_seconds_a_pair(corpus) * len(train)]


def measure(path: Path, corpus: Corpus, vectors: str) -> None:
    test = corpus.test.documents
    train = corpus.train.documents
    peer_seconds = [each * len(test) for each in peer_seconds_a_query(corpus)]
    search_seconds, _ = best_time(lambda: nearest(corpus.metric, test, train, SearchSettings(k=K)), 1)
    ours = (command_seconds(path, vectors), search_seconds)
    print_row(
        f"{path.stem} ({len(test):,} × {len(train):,})",
        *(f"{each:.1f} ({min(peer_seconds) / each:.0f}×)" for each in ours),
        *(f"{each:,.0f}" for each in peer_seconds),
    )


def main() -> None:
    options = arguments(__doc__, ["twitter", "r8", "bbcsport"]).parse_args()
    use_one_core()
    print("In brackets is the lead over the fastest peer.")
    print_header("Core-seconds", "`swmd neighbors`", "Its search", "Prefetch and prune", "POT `emd2`", "gensim")
    for name in options.corpora:
        measure(options.data / f"{name}.parquet", load_corpus(options.data, name, options.vectors), options.vectors)


if __name__ == "__main__":
    main()
