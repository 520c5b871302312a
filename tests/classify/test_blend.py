import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.local import SupervisedWMD
from swmd_spark.training.ensemble import FLOOR
from tests.commands import write_parquet
from tests.toy import topic_documents


def probabilities(result):
    return {
        name: np.array([each for _, each in pairs]) for name, pairs in result.rows("predictions", "id", "probabilities")
    }


@pytest.mark.slow
def test_a_tuned_blend_pools_its_parts_and_answers_when_either_can(swmd, vectors, tmp_path):
    """`zzz` has no vector, and is all that the class `ZZ` has. `seanew` has one, and is in no training row."""
    unplaced = pa.table({"id": ["z1", "z2"], "text": ["zzz", "zzz yyy"], "label": ["ZZ", "ZZ"]})
    pq.write_table(pa.concat_tables([topic_documents(90), unplaced]), tmp_path / "train.parquet")
    trained = swmd(
        "train", input=tmp_path / "train.parquet", vectors=vectors, method="blend", steps=0, tune=True, tune_trials=2
    )
    assert (trained.summary["classes"], trained.summary["counts"]["used"]) == (["ZZ", "art", "law", "sea"], 92)
    assert trained.summary["blend"]["held_out_errors"]["vote"] == trained.summary["convergence"]["held_out_error"]

    study = trained.summary["tuning"]
    assert study["chosen"] == min(study["trials"], key=lambda trial: trial["loss"])["settings"]
    assert f"The best of 2 trials had --dimensions {trained.summary['settings']['dimensions']}." in trained.out

    texts = {"both": "art1 law2 filler3", "sparse": "zzz", "vote": "seanew", "neither": "qqq", "empty": ""}
    queries = write_parquet(tmp_path / "queries.parquet", id=list(texts), text=list(texts.values()))
    pooled = swmd("predict", model=trained.folder, input=queries, max_rejected=1)
    own = swmd("predict", model=trained.folder / "sparse", input=queries, max_rejected=1)
    assert pooled.rows("rejects", "id", "reason") == [("empty", "empty"), ("neither", "no_known_words")]
    assert pooled.rows("predictions", "id", "prediction")[1:] == [("sparse", "ZZ"), ("vote", "sea")]

    rows = topic_documents(90).to_pydict()
    alone = SupervisedWMD(vectors=str(vectors), method="swmd", steps=0, **study["chosen"]).fit(
        rows["text"], rows["label"]
    )
    shares, weights = np.append(0, alone.predict_proba([texts["both"]])), trained.summary["blend"]
    product = (shares + FLOOR) ** weights["vote_weight"] * probabilities(own)["both"] ** weights["sparse_weight"]
    found, rest = probabilities(pooled)["both"], product < product.max()  # calibration moves the top class alone
    assert found.argmax() == product.argmax()
    np.testing.assert_allclose(found[rest] / found[rest].sum(), product[rest] / product[rest].sum(), atol=1e-3)

    rows = pq.read_table(tmp_path / "train.parquet").to_pydict()
    fitted = SupervisedWMD(vectors=vectors, method="blend", steps=0, **study["chosen"]).fit(rows["text"], rows["label"])
    fitted.save(tmp_path / "saved")
    for model in (fitted, SupervisedWMD.load(tmp_path / "saved"), SupervisedWMD.load(trained.folder)):
        with pytest.warns(UserWarning, match=r"2 texts, such as X\[3\]"):
            found = model.predict_proba(texts.values())
        np.testing.assert_allclose(found, [*probabilities(pooled).values(), *[[0, *[1 / 3] * 3]] * 2], atol=1e-3)
        both, sparse = model.explain(texts["both"]), model.explain(texts["sparse"])
        assert (both.confidence, len(both.contributions)) == (found[0].max(), 3)
        assert len(both.neighbors) >= 3
        assert (sparse.prediction, sparse.neighbors, list(sparse.contributions.word)) == ("ZZ", (), ["zzz"])
        assert "zzz" in sparse._repr_html_()


@pytest.mark.slow_on_spark
def test_the_other_commands_use_a_blends_distance(swmd, blend, test_set, tmp_path):
    everything = {
        frozenset(row[:2]): row[2]
        for row in swmd("distances", model=blend, input=test_set).rows("distances", "left_id", "right_id", "distance")
    }
    index = swmd("index", model=blend, input=test_set).folder
    found = swmd("neighbors", model=blend, index=index, queries=test_set, k=1, exclude_self=True)
    for query, distance in found.rows("neighbors", "query_id", "distance"):
        assert distance == pytest.approx(min(value for pair, value in everything.items() if query in pair), abs=1e-5)
    assert found.table("neighbors").num_rows == 30

    pair = ["d1-000", "d1-001"]
    pairs = write_parquet(tmp_path / "pairs.parquet", left_id=pair[:1], right_id=pair[1:])
    flows = swmd("explain", model=blend, input=test_set, pairs=pairs).rows("flows", "mass", "cost")
    assert sum(mass * cost for mass, cost in flows) == pytest.approx(everything[frozenset(pair)], abs=1e-5)
