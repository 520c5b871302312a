from collections import defaultdict

import numpy as np
import pytest

from swmd_spark.engine.local import LocalEngine
from swmd_spark.search import corpus as corpora
from swmd_spark.search import distributed_search as rounds
from swmd_spark.search import searcher
from tests.commands import write_parquet
from tests.formulas import distance_function, texts_of
from tests.references import assert_nearest
from tests.toy import RAW

COLUMNS = ("query_id", "rank", "neighbor_id", "distance")


def lists(result):
    found = defaultdict(list)
    for query, rank, neighbor, distance in result.rows("neighbors", *COLUMNS):
        found[query].append((neighbor, distance))
        assert rank == len(found[query])
    return found


@pytest.mark.parametrize("learned", [False, True])
def test_neighbours_equal_brute_force_in_any_blocks(swmd, monkeypatch, test_set, training_set, vectors, model, learned):
    options = {
        "queries": test_set,
        "corpus": training_set,
        "k": 4,
        **({"model": model} if learned else {"vectors": vectors}),
    }
    whole, formula, corpus = (
        swmd("neighbors", **options),
        distance_function(model if learned else None),
        texts_of(training_set),
    )
    for query, text in texts_of(test_set).items():
        assert_nearest(
            lists(whole)[query], {name: formula(text, other) for name, other in corpus.items()}, k=4, tolerance=1e-5
        )
    monkeypatch.setattr(searcher, "QUERY_BLOCK_WORDS", 300)
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 500 if learned else 80)
    monkeypatch.setattr(rounds, "_ROUND_GROWTH", 2)
    if learned:
        monkeypatch.setattr(corpora, "PORTABLE_WORDS", 0)
        monkeypatch.setattr(LocalEngine, "is_local", False)
    split = swmd("neighbors", **options)
    assert split.rows("neighbors", *COLUMNS, "neighbor_label") == whole.rows("neighbors", *COLUMNS, "neighbor_label")
    for summary in (whole.summary, split.summary):
        assert summary["exact"]
        assert sum(summary["search"]["fates"].values()) == summary["search"]["pairs"] == 30 * 150


@pytest.mark.slow_on_spark
def test_real_text_equals_brute_force_with_gensim(swmd, tmp_path, reuters):
    path, vectors, tokens = reuters
    documents = write_parquet(tmp_path / "d.parquet", id=range(200), t=tokens)
    sides = {"queries": documents, "queries_where": "id < 4", "corpus": documents, "corpus_where": "id >= 4"}
    found = lists(swmd("neighbors", tokens_column="t", vectors=path, **sides))
    for query in range(4):
        truth = {row: vectors.wmdistance(tokens[query], tokens[row]) for row in range(4, 200) if tokens[row]}
        assert_nearest(found[query], truth, k=10, tolerance=1e-5)


@pytest.mark.parametrize("portable", [0, 10**6])
@pytest.mark.slow_on_spark
def test_ties_duplicates_and_a_large_k_in_a_self_join(swmd, monkeypatch, tmp_path, sky, portable):
    monkeypatch.setattr(corpora, "PORTABLE_WORDS", portable)
    monkeypatch.setattr(LocalEngine, "is_local", False)
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 12)
    documents = write_parquet(tmp_path / "d.parquet", id=[10, 9, 2, 7, 5], text=["moon", "moon", "star", "sun", ""])
    options = {"queries": documents, "corpus": documents, "vectors": sky, "exclude_self": True, **RAW}
    result = swmd("neighbors", k=99, **options)
    assert lists(result)[10] == [(9, 0), (2, 5), (7, 5)]
    assert lists(result)[7] == [(9, 5), (10, 5), (2, 10)]
    assert "neighbor_label" not in result.table("neighbors").column_names
    assert result.rows("rejects", "source", "id") == [("corpus", 5), ("queries", 5)]
    assert lists(swmd("neighbors", max_distance=5, k=2, **options)) == {
        2: [(9, 5), (10, 5)],
        7: [(9, 5), (10, 5)],
        9: [(10, 0), (2, 5)],
        10: [(9, 0), (2, 5)],
    }
    assert lists(swmd("neighbors", max_distance=0, **options)) == {9: [(10, 0)], 10: [(9, 0)]}


@pytest.mark.slow_on_spark
def test_a_shortlist_reports_its_true_recall(swmd, test_set, training_set, vectors):
    options = {"queries": test_set, "corpus": training_set, "vectors": vectors, "k": 5}
    true, rough = swmd("neighbors", **options), swmd("neighbors", shortlist=5, **options)
    wanted, got = (set(result.rows("neighbors", "query_id", "neighbor_id")) for result in (true, rough))
    assert rough.summary["exact"] is False
    assert rough.summary["search"]["recall"] == pytest.approx(np.mean([pair in got for pair in wanted]))
    assert wanted != got


@pytest.mark.slow_on_spark
def test_no_queries_succeed_and_a_dry_run_writes_nothing(swmd, test_set, training_set, vectors):
    options = {"queries": test_set, "corpus": training_set, "vectors": vectors}
    assert swmd("neighbors", queries_where="id = 'none'", **options).rows("neighbors", *COLUMNS) == []
    result = swmd("neighbors", dry_run=True, **options)
    assert "4,500" in result.out
    assert "300 rows" in result.out
    assert not result.folder.exists()
