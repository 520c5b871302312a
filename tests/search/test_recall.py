import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import binomtest

from swmd_spark.columns import as_lists
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.search import recall
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.neighbors import search
from swmd_spark.search.recall import Recall
from swmd_spark.settings.distance import SearchSettings
from tests.references import random_documents, random_metric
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


@pytest.fixture
def any_tuning_pays(monkeypatch):
    monkeypatch.setattr(recall, "_ALLOWANCE", 1e9)


def as_corpus(documents):
    columns = {
        "id": np.arange(len(documents)),
        "key": documents.distinct()[1],
        "word_ids": as_lists(pa.array(documents.words), documents.lengths),
        "counts": as_lists(pa.array(documents.counts), documents.lengths),
        "label": pa.nulls(len(documents), pa.string()),
        "context": pa.nulls(len(documents), pa.binary()),
    }
    return Corpus.of(pa.table(columns), labelled=False)


def pairs(result):
    return set(result.rows("neighbors", "query_id", "neighbor_id"))


@pytest.mark.slow_on_spark
def test_a_tuned_search_reaches_its_recall_and_says_how_surely(swmd, options, any_tuning_pays):
    true, rough = pairs(swmd("neighbors", **options)), swmd("neighbors", recall=0.9, keep_columns="text", **options)
    facts, share = rough.summary["search"], len(true & pairs(rough)) / len(true)
    low, high = facts["recall_interval"]
    assert 0.9 <= share < 1
    assert low < 2 * share - 1 < high < low + 0.08  # half of the queries keep the exact results of tuning
    assert len(pairs(rough)) == len(rough.rows("neighbors", "query_id")) == 400 * 4
    assert facts["pairs"] == 400 * 150
    assert (rough.summary["exact"], facts["recall_target"], facts["recall_queries"]) == (False, 0.9, 100)
    assert f"{facts['recall']:.1%}" in rough.out
    assert f"{low:.1%} to {high:.1%}" in rough.out
    assert facts["fates"]["shortlist"] > 0


@pytest.mark.slow_on_spark
@pytest.mark.parametrize(
    ("target", "allowance", "reason"),
    [(0.9, 0.08, "so few queries"), (0.9999, 1e9, "too few neighbours"), (0.99, 1e9, "fell short")],
)
def test_a_recall_that_cannot_be_tuned_gives_the_exact_search(swmd, options, monkeypatch, target, allowance, reason):
    monkeypatch.setattr(recall, "_ALLOWANCE", allowance)
    monkeypatch.setattr(recall, "_shortest", lambda _, lengths: lengths[0])
    result = swmd("neighbors", recall=target, **options)
    assert (result.summary["exact"], result.summary["search"]["recall"]) == (True, 1)
    assert result.summary["search"]["fates"]["shortlist"] == 0
    assert reason in result.out


@pytest.mark.parametrize("count", [300, 20_000])
def test_tuning_that_finds_no_shortlist_searches_few_queries_twice(count, monkeypatch):
    random = np.random.default_rng(count)
    metric = random_metric(random, 50)
    queries = as_corpus(random_documents(random, 20, 50, 6).take(np.arange(count) % 20))
    corpus = as_corpus(random_documents(random, 100, 50, 6))
    engine = LocalEngine(Progress())
    searched = []
    monkeypatch.setattr(recall, "search", lambda *given: searched.append(given[2].count) or search(*given))
    monkeypatch.setattr(recall, "_ONE_SIDED_Z", np.nan)  # no length reaches the target
    monkeypatch.setattr(recall, "_WORTHWHILE", np.inf)
    monkeypatch.setattr(recall, "_LENGTHS", range(1, 100))
    settings = SearchSettings(k=2, recall=0.9)
    matches, quality = recall.search_with_quality(engine, engine.share(metric), queries, corpus, settings, 0)
    assert quality.shortlist is None
    assert count <= sum(searched) <= 1.08 * count
    assert (sum(searched) > count) == (count == 20_000)
    exact = search(engine, engine.share(metric), queries, corpus, SearchSettings(k=2))
    assert matches.rows.collect().sort_by("id") == exact.rows.collect().sort_by("id")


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
