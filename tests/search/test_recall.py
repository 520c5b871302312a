import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import binomtest

from swmd_spark.errors import InputError
from swmd_spark.search import recall
from swmd_spark.search.recall import Recall
from swmd_spark.settings.distance import SearchSettings
from tests.toy import write_vectors


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Words in no clusters, for which a short list misses many neighbours."""
    folder, random = tmp_path_factory.mktemp("recall"), np.random.default_rng(0)
    words = [f"w{n}" for n in range(200)]
    write_vectors(folder / "vectors.txt", dict(zip(words, random.normal(size=(200, 6)), strict=True)))
    for name, count in (("queries", 400), ("corpus", 150)):
        texts = [" ".join(random.choice(words, 10)) for _ in range(count)]
        pq.write_table(pa.table({"id": range(count), "text": texts}), folder / f"{name}.parquet")
    sides = {name: folder / f"{name}.parquet" for name in ("queries", "corpus")}
    return sides | {"vectors": folder / "vectors.txt", "k": 4}


def pairs(result):
    return set(result.rows("neighbors", "query_id", "neighbor_id"))


@pytest.mark.slow_on_spark
def test_a_tuned_search_reaches_its_recall_and_says_how_surely(swmd, options):
    true, rough = pairs(swmd("neighbors", **options)), swmd("neighbors", recall=0.9, **options)
    facts, share = rough.summary["search"], len(true & pairs(rough)) / len(true)
    low, high = facts["recall_interval"]
    assert 0.9 <= share < 1
    assert low < share < high < low + 0.08
    assert (rough.summary["exact"], facts["recall_target"], facts["recall_queries"]) == (False, 0.9, 100)
    assert f"{facts['recall']:.1%}" in rough.out
    assert f"{low:.1%} to {high:.1%}" in rough.out
    assert facts["fates"]["shortlist"] > 0


@pytest.mark.slow_on_spark
@pytest.mark.parametrize(
    ("more", "reason"),
    [({"recall": 0.9, "queries_where": "id < 30"}, "fewer than 400"), ({"recall": 0.9999}, "too few neighbours")],
)
def test_a_recall_that_cannot_be_tuned_gives_the_exact_search(swmd, options, more, reason):
    result = swmd("neighbors", **options, **more)
    assert (result.summary["exact"], result.summary["search"]["recall"]) == (True, 1)
    assert result.summary["search"]["fates"]["shortlist"] == 0
    assert reason in result.out


@pytest.mark.slow_on_spark
def test_a_shortlist_that_fails_its_check_is_not_used(swmd, options, monkeypatch):
    monkeypatch.setattr(recall, "_shortest", lambda _, lengths: lengths[0])
    result = swmd("neighbors", recall=0.99, **options)
    assert result.summary["exact"] is True
    assert "fell short" in result.summary["search"]["exact_because"]


def test_recall_and_shortlist_are_refused_together():
    with pytest.raises(InputError, match="--shortlist"):
        SearchSettings(recall=0.9, shortlist=5)


def test_the_interval_is_wider_when_a_querys_neighbours_are_missed_together():
    true = {query: set(range(10)) for query in range(100)}
    apart = Recall.of(true, {query: set(range(query < 50, 10)) for query in true})
    together = Recall.of(true, {query: set() if query < 5 else true[query] for query in true})
    for measured, (found, trials) in ((apart, (950, 1000)), (together, (95, 100)), (Recall.of(true, true), (100, 100))):
        assert measured.share == found / trials
        assert measured.interval == pytest.approx(binomtest(found, trials).proportion_ci(method="wilson"), abs=1e-3)
