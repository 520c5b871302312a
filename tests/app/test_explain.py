from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.commands import write_parquet
from tests.formulas import distance_function, texts_of


def plans(result):
    found = defaultdict(list)
    for row in result.table("flows").to_pylist():
        found[row["left_id"], row["right_id"]].append(row)
    return found


def assert_is_the_plan(rows, left, right, model):
    weights = dict(zip(*pq.read_table(model / "word_weights").to_pydict().values(), strict=True))
    for side, text in (("left_word", left), ("right_word", right)):
        mass, moved = {word: count * weights.get(word, 1) for word, count in Counter(text.split()).items()}, Counter()
        for row in rows:
            moved[row[side]] += row["mass"]
        assert moved == pytest.approx({word: each / sum(mass.values()) for word, each in mass.items()})
    total = sum(row["mass"] * row["cost"] for row in rows)
    assert total == pytest.approx(distance_function(model)(left, right), rel=1e-5, abs=1e-9)
    return total


@pytest.mark.slow_on_spark
def test_each_prediction_is_explained_by_votes_and_flows(swmd, model, training_set, test_set):
    result = swmd("explain", model=model, input=test_set)

    queries, references, flows, shares = texts_of(test_set), texts_of(training_set), plans(result), Counter()
    neighbors = result.rows("neighbors", "query_id", "neighbor_id", "distance", "neighbor_label", "vote")
    assert set(flows) == {row[:2] for row in neighbors}
    for query, neighbor, distance, label, vote in neighbors:
        total = assert_is_the_plan(flows[query, neighbor], queries[query], references[neighbor], model)
        assert total == pytest.approx(distance, rel=1e-8)
        shares[query, label] += vote
    predictions = result.rows("predictions", "id", "prediction", "confidence")
    assert [row[0] for row in predictions] == sorted(queries)
    assert [shares[row[:2]] for row in predictions] == pytest.approx([row[2] for row in predictions])


@pytest.mark.slow_on_spark
def test_listed_pairs_are_explained_once_and_the_rest_are_rejected(swmd, model, tmp_path):
    texts = {1: "art1 art1 seanew", 2: "law3 filler2", 3: ""}
    documents = write_parquet(tmp_path / "d.parquet", id=list(texts), text=list(texts.values()))
    pairs = write_parquet(tmp_path / "p.parquet", left_id=[1, 1, 2, 1, 9], right_id=[2, 2, 2, 3, 1])

    result = swmd("explain", model=model, input=documents, pairs=pairs)

    assert set(plans(result)) == {(1, 2), (2, 2)}
    for (left, right), rows in plans(result).items():
        assert_is_the_plan(rows, texts[left], texts[right], model)
    assert result.rows("rejects", "id", "source", "reason") == [
        (3, "input", "empty"),
        (3, "pairs", "empty"),
        (9, "pairs", "unknown_id"),
    ]


@pytest.mark.slow_on_spark
def test_ratios_equal_what_predict_gives_without_the_sentence_before_calibration(
    swmd, locally, monkeypatch, training_set, tmp_path
):
    monkeypatch.setattr("swmd_spark.training.calibration._fit_coefficients", lambda *_: (1.0, 0.0, 0.0))
    sparse_model = tmp_path / "model"
    locally("train-sparse", input=training_set, output=sparse_model, groups="none", l1=0.05, l2=0.1)
    sentences = ["Art1 art2 filler3.", "Law4 is not sea1!", "Nothing known?", "Art1 art7."]
    documents = write_parquet(tmp_path / "d.parquet", id=[7, 8, 9], text=[" ".join(sentences), "Sea2.", "nothing"])
    shortened = [" ".join(sentences[:at] + sentences[at + 1 :]) for at in range(4)]

    result = swmd("explain", model=sparse_model, input=documents)

    rescored = swmd(
        "predict", model=sparse_model, input=write_parquet(tmp_path / "s.parquet", id=[0, 1, 2, 3], text=shortened)
    )
    (_, prediction, whole), _ = result.rows("predictions", "id", "prediction", "probabilities")
    without = [dict(row[1])[prediction] for row in rescored.rows("predictions", "id", "probabilities")]
    *rows, alone = result.rows("sentences", "id", "position", "sentence", "ratio")
    assert [row[:3] for row in rows] == [(7, at + 1, sentence) for at, sentence in enumerate(sentences)]
    assert [row[3] for row in rows] == pytest.approx([dict(whole)[prediction] / each for each in without], rel=1e-9)
    assert alone[:3] == (8, 1, "Sea2.")
    assert result.rows("rejects", "id", "reason") == [(9, "no_known_words")]

    words = [row for row in result.table("contributions").to_pylist() if row["id"] == 7]
    intercepts = dict(zip(*pq.read_table(sparse_model / "intercepts").to_pydict().values(), strict=True))
    against = words[0]["against"]
    assert (words[0]["word"], words[0]["count"], len(words)) == ("art1", 2, 6)
    assert sum(row["contribution"] for row in words) + intercepts[prediction] - intercepts[against] == pytest.approx(
        np.log(dict(whole)[prediction] / dict(whole)[against])
    )


@pytest.mark.slow_on_spark
def test_a_sparse_model_has_no_pairs_to_explain(swmd, sparse_model, test_set):
    assert "has no distance" in swmd.refusal("explain", model=sparse_model, input=test_set, pairs=test_set)
