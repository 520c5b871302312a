from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import xlogy

from swmd_spark.errors import InputError
from swmd_spark.kernels.brown import merge_words, new_window
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse import brown
from swmd_spark.training.sparse.problem import Problem
from tests.sparse_examples import analysed


def information(clusters, unigrams, bigrams):
    """The mutual information of neighbouring clusters, from its definition."""
    members = np.array([np.isin(np.arange(len(unigrams)), cluster) for cluster in clusters], float)
    joint, single = members @ bigrams @ members.T / unigrams.sum(), members @ unigrams / unigrams.sum()
    return xlogy(joint, joint / np.outer(single, single)).sum()


def merged(clusters, first, second):
    return [*(c for c in clusters if c not in (first, second)), sorted(first + second)]


@settings(max_examples=25)
@given(seed=st.integers(0, 1000), words=st.integers(2, 14), slots=st.integers(2, 8), scale=st.sampled_from([1, 10**5]))
def test_each_merge_loses_the_least_mutual_information(seed, words, slots, scale):
    random = np.random.default_rng(seed)
    bigrams = scale * random.poisson(3, (words, words)) * (random.random((words, words)) < 0.5)
    unigrams = np.maximum(bigrams.sum(axis=0), bigrams.sum(axis=1)) + 1
    rows, others = np.tril_indices(words)
    starts = np.searchsorted(rows, np.arange(words + 1))
    before = bigrams[others, rows] * (rows != others)
    merges = merge_words(new_window(slots), unigrams, starts, others.astype(np.int32), bigrams[rows, others], before)

    clusters = [[word] for word in range(min(slots, words))]
    for entering, pair in enumerate(merges, slots):
        best = max(information(merged(clusters, *two), unigrams, bigrams) for two in combinations(clusters, 2))
        clusters = merged(clusters, *(next(c for c in clusters if c[0] == word) for word in pair))
        assert information(clusters, unigrams, bigrams) == pytest.approx(best, abs=1e-9)
        clusters += [[entering]] * (entering < words)
    assert clusters == [list(range(words))]


@pytest.mark.parametrize("shards", [1, 3])
def test_words_that_keep_the_same_company_share_a_cluster(shards):
    nouns, verbs = ["cat", "dog", "mouse"], ["chased", "saw"]
    rows = [(f"the {a} {verb} the {b}", verb) for a in nouns for verb in verbs for b in nouns]
    options = SparseSettings(groups="brown")
    corpora = analysed(rows, options, shards)
    problem = Problem.number(corpora, corpora.total(lambda corpus: corpus.count()), options)
    clusters = brown.leaves(brown.learn_paths(problem, 3)).values()
    assert sorted([problem.words[word] for word in cluster] for cluster in clusters) == [nouns, verbs, ["the"]]


@pytest.mark.parametrize(("words", "clusters"), [(1, 5), (4, 100), (40, 7)])
def test_the_hierarchy_is_a_full_binary_tree(words, clusters):
    bigrams = np.random.default_rng(0).poisson(0.3, (words, words))
    paths = brown.cluster(brown.Ngrams(bigrams.sum(axis=1) + 1, csr_array(bigrams)), clusters)
    assert sorted(paths) == list(range(words))
    assert len(brown.leaves(paths)) == min(words, clusters)
    assert len(brown.nodes(paths)) == 2 * min(words, clusters) - 1


def test_each_node_is_a_group():
    assert sorted(brown.nodes({0: "0", 1: "10", 2: "11", 3: "11"})) == [[0], [0, 1, 2, 3], [1], [1, 2, 3], [2, 3]]


def test_the_most_frequent_spelling_decides_the_cluster():
    paths = brown.read_paths(["0\tdog\t3\r\n", "\n", "10\tDog\t9\n", "11 cat\n", "11\tunseen\t1"], "paths")
    assert brown.number_paths(paths, lambda word: {"dog": 0, "cat": 1}.get(word.lower())) == {0: "10", 1: "11"}


def test_reads_a_real_file(sample_data):
    with (sample_data / "corpora" / "brown" / "paths").open(encoding="utf-8") as lines:
        paths = brown.read_paths(lines, "paths")
    assert (len(paths), len(set(paths.values()))) == (3409, 100)


@pytest.mark.parametrize(
    ("line", "flaw"),
    [
        ("dog\t01\t3", "'dog' is not a string of 0 and 1"),
        ("01", "it has 1 field"),
        ("01\t\t3", "the word is missing"),
        ("01\tdog\tmany", "'many' is not a count"),
        ("01\tthe\t3", "'the' is already in cluster 00"),
    ],
)
def test_a_malformed_line_is_named(line, flaw):
    with pytest.raises(InputError, match=f"--brown-paths my.txt, line 2: {flaw}"):
        brown.read_paths(["00\tthe\t5", line], "my.txt")
