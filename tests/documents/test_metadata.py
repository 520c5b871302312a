import datetime
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.engine.local import LocalEngine
from swmd_spark.search import corpus as corpora
from swmd_spark.search import searcher
from swmd_spark.search.within import Grouping
from tests.commands import write_parquet
from tests.formulas import distance_function, texts_of
from tests.references import assert_nearest
from tests.toy import RAW, topic_documents

ODD = {"key": [7, 8, None], "reason": ["a", None, "c"], "a.b `c`": [[1], [], None], "x,y": [0.5, 1.5, 2.5]}
ODD_NAMES = 'key, reason,a.b `c`,"x,y"'


@pytest.fixture
def odd(tmp_path):
    return write_parquet(tmp_path / "odd.parquet", id=[1, 2, 3], text=["sun", "moon", "star"], **ODD)


@pytest.mark.slow_on_spark
def test_columns_of_any_name_reach_the_neighbours_through_a_corpus_or_an_index(swmd, tmp_path, odd, sky):
    options = {"keep_columns": ODD_NAMES, "vectors": sky, **RAW}
    index = swmd("index", input=odd, **options).folder
    assert pq.read_table(index / "documents")["kept"][0].as_py() == {name: own[0] for name, own in ODD.items()}
    for searched in ({"corpus": odd}, {"index": index}):
        table = swmd("neighbors", queries=odd, k=1, exclude_self=True, **searched, **options).table("neighbors")
        assert table["neighbor_id"].to_pylist() == [2, 1, 2]
        for name, values in ODD.items():
            assert table[f"query_{name}"].to_pylist() == values
            assert table[f"neighbor_{name}"].to_pylist() == [values[1], values[0], values[1]]


@pytest.mark.slow_on_spark
def test_a_column_need_be_on_one_side_only(swmd, tmp_path, odd, sky):
    queries = write_parquet(tmp_path / "q.parquet", id=[9], text=["moon"], asker=["me"])
    index, fixed = swmd("index", input=odd, keep_columns="key,reason", vectors=sky, **RAW).folder, 4
    names = swmd("neighbors", queries=queries, index=index, keep_columns="asker,KEY").table("neighbors").column_names
    assert names[fixed:] == ["query_asker", "neighbor_key"]
    assert swmd("neighbors", queries=queries, index=index).table("neighbors").column_names[fixed:] == [
        "neighbor_key",
        "neighbor_reason",
    ]
    assert "has the column 'askr'" in swmd.refusal("neighbors", queries=queries, index=index, keep_columns="askr")
    assert "index did not keep" in swmd.refusal("neighbors", queries=queries, index=index, within="asker")
    assert "no column 'key'" in swmd.refusal("neighbors", queries=queries, index=index, within="key")
    assert "no column 'key'" in swmd.refusal("index", input=queries, append=True, output=index)
    assert "not keep the column 'x,y'" in swmd.refusal(
        "index", input=odd, append=True, output=index, keep_columns='"x,y"'
    )
    assert "single values" in swmd.refusal("neighbors", queries=odd, corpus=odd, within="a.b `c`", vectors=sky)


@pytest.mark.slow_on_spark
def test_predictions_keep_columns_and_rename_those_that_are_taken(swmd, tmp_path, blend):
    columns = {"ref": [1, 2], "id": ["x", "y"], "Prediction": [5, 6], "label": ["art", "sea"], "shares": [3, 4]}
    rows = write_parquet(tmp_path / "d.parquet", text=["art1", "sea2"], **columns)
    options = {"input": rows, "model": blend, "id_column": "ref", "keep_columns": ",".join([*columns, "text"])}
    result = swmd("explain", **options)
    assert result.rows("predictions", "id", "ref", "input_id", "input_Prediction", "label", "shares", "text") == [
        (1, 1, "x", 5, "art", 3, "art1"),
        (2, 2, "y", 6, "sea", 4, "sea2"),
    ]
    assert set(result.rows("neighbors", "query_id", "query_input_id", "query_label")) == {
        (1, "x", "art"),
        (2, "y", "sea"),
    }
    assert "no column 'nope'" in swmd.refusal("predict", **options | {"keep_columns": "nope"})


@pytest.mark.slow_on_spark
def test_made_ids_of_equal_texts_do_not_depend_on_the_order(swmd, tmp_path, sky):
    found = []
    for order in ([1, 2, 3], [3, 1, 2]):
        rows = write_parquet(tmp_path / "d.parquet", text=["sun"] * 3, n=order)
        found.append(swmd("index", input=rows, keep_columns="n", vectors=sky, **RAW).table("documents").to_pylist())
    assert found[0] == found[1]


@pytest.mark.parametrize("way", ["held", "rounds", "index"])
@pytest.mark.slow_on_spark
def test_within_equals_brute_force_in_each_group(swmd, monkeypatch, tmp_path, vectors, way):
    """One group is large, most are small, one is NULL, and the queries' are text where the corpus has numbers."""
    random, sides = np.random.default_rng(0), []
    for count, seed in ((40, 1), (120, 0)):
        tenants = [
            None if each == 1 else int(each) for each in random.integers(0, 12, count) * random.integers(0, 2, count)
        ]
        table = topic_documents(count, seed).append_column("tenant", pa.array(tenants))
        sides.append(table.append_column("day", pa.array(random.integers(0, 2, count))))
    pq.write_table(sides[0].set_column(3, "Tenant", sides[0]["tenant"].cast(pa.string())), tmp_path / "q.parquet")
    pq.write_table(sides[1], corpus := tmp_path / "c.parquet")
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 150)
    monkeypatch.setattr(searcher, "QUERY_BLOCK_WORDS", 100)
    searched = {"corpus": corpus}
    if way == "index":
        searched = {"index": swmd("index", input=corpus, keep_columns="tenant,day", vectors=vectors).folder}
    elif way == "rounds":
        monkeypatch.setattr(corpora, "PORTABLE_WORDS", 0)
        monkeypatch.setattr(LocalEngine, "is_local", False)
    result = swmd("neighbors", queries=tmp_path / "q.parquet", within="tenant,day", k=3, vectors=vectors, **searched)
    found, formula, pairs = defaultdict(list), distance_function(), 0
    for query, _, neighbor, distance in result.rows("neighbors", "query_id", "rank", "neighbor_id", "distance"):
        found[query].append((neighbor, distance))
    for query in sides[0].to_pylist():
        group = [row for row in sides[1].to_pylist() if (row["tenant"], row["day"]) == (query["tenant"], query["day"])]
        assert_nearest(
            found[query["id"]], {r["id"]: formula(query["text"], r["text"]) for r in group}, k=3, tolerance=1e-5
        )
        pairs += len(group)
    assert result.summary["search"]["pairs"] == pairs


@pytest.mark.slow
def test_a_comparison_keeps_columns(locally, training_set, test_set):
    result = locally("compare", train=training_set, test=test_set, methods="tfidf", keep_columns="text,label")
    assert result.table("predictions").column_names[-2:] == ["label", "text"]
    assert dict(result.rows("predictions", "id", "text")) == texts_of(test_set)


DAY = datetime.date(2024, 5, 6)


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ([7, 70, 7, None], ["7", "70.0", "007", None], [True, True, False, True]),
        ([7.0, 7.5, -0.0, 10.0], [7, 7, 0, 1], [True, False, True, False]),
        (pa.array([0.1], pa.float32()), [Decimal("0.10")], [True]),
        ([DAY, DAY], [datetime.datetime(2024, 5, 6), datetime.datetime(2024, 5, 6, 1)], [True, False]),
        ([DAY, None], ["2024-05-06", ""], [True, False]),
        ([True, False], ["True", "yes"], [True, False]),
        (["7.0", "", "a"], ["7", None, "A"], [False, False, False]),
    ],
)
def test_values_of_two_types_are_equal_if_they_mean_the_same(one, other, equal):
    sides = [pa.record_batch({"kept": pa.StructArray.from_arrays([pa.array(own)], ["a"])}) for own in (one, other)]
    groupings = Grouping.of_sides(["a"], *({"kept": side["kept"].type} for side in sides))
    left, right = (grouping.names(side).to_pylist() for grouping, side in zip(groupings, sides, strict=True))
    assert [a == b for a, b in zip(left, right, strict=True)] == equal


@pytest.mark.slow_on_spark
def test_a_filter_on_an_index(swmd, tmp_path, odd, sky):
    index = swmd("index", input=odd, keep_columns="key,reason", vectors=sky, **RAW).folder
    queries = write_parquet(tmp_path / "q.parquet", id=[9], text=["sun"])
    for where, ids in {"key > 7 OR reason = 'c'": [2, 3], "id = 1": [1], "key = 0": []}.items():
        result = swmd("neighbors", queries=queries, index=index, corpus_where=where)
        assert result.table("neighbors")["neighbor_id"].to_pylist() == ids
    assert "no column `text`" in swmd.refusal("neighbors", queries=queries, index=index, corpus_where="text = 'a'")


@pytest.mark.slow
def test_any_filter_on_an_index_runs_on_spark(on_spark, tmp_path, odd, sky):
    index = on_spark("index", input=odd, keep_columns=ODD_NAMES, vectors=sky, **RAW).folder
    result = on_spark("neighbors", queries=odd, index=index, corpus_where="pmod(key, 2) = 0 AND `x,y` > 1")
    assert result.rows("neighbors", "query_id", "neighbor_id", "neighbor_key") == [(1, 2, 8), (2, 2, 8), (3, 2, 8)]
