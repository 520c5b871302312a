import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, roc_auc_score

from swmd_spark.documents.pair_labels import as_label
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.search.choosing import threshold_of_model
from swmd_spark.training.distance import splitting
from swmd_spark.training.pairs.objective import PairObjective
from tests.commands import write_parquet
from tests.formulas import distance_function
from tests.toy import RAW, topic_documents


def topic_pairs(count, seed=0):
    """Pair each document of `write_topics` with a later one. Every second pair has one topic."""
    documents, left = topic_documents(count, seed), np.arange(count)
    right = (left + 3 + left % 2) % count
    sides = {"left": documents.take(left), "right": documents.take(right)}
    columns = {f"{side}_{name}": table[name] for side, table in sides.items() for name in ("id", "text")}
    return pa.table(columns | {"label": left % 2 == 0})


def write(path, table, *columns, **more):
    return write_parquet(path, **{name: table[name] for name in columns}, **more)


def write_texts(path, table, **more):
    return write(path, table, "left_text", "right_text", **more)


@pytest.fixture
def unseen(tmp_path):
    pairs = topic_pairs(90, seed=1)
    return write_texts(tmp_path / "unseen.parquet", pairs, label=pairs["label"])


def parameters(result):
    return [result.rows("word_weights", "word", "weight"), result.table("projection")["vector"].to_pylist()]


def test_pairs_teach_a_distance_and_a_threshold(swmd, locally, tmp_path, vectors, training_set, unseen):
    pairs = write(tmp_path / "pairs.parquet", topic_pairs(150), "left_id", "right_id", "label")
    options = {"input": training_set, "vectors": vectors}
    idf, model = swmd("train", method="idf", **options), swmd("train", pairs=pairs, **options, steps=50)
    before = locally("evaluate", model=idf.folder, pairs=unseen, output=tmp_path / "before")
    after = swmd("evaluate", model=model.folder, pairs=unseen)
    metrics, threshold = after.summary["metrics"], model.summary["threshold"]
    assert metrics["auc"] > max(0.95, before.summary["metrics"]["auc"])
    assert threshold_of_model(LocalEngine(Progress()), str(model.folder)) == threshold
    assert model.summary["metrics"]["rows"] == model.summary["convergence"]["held_out_rows"] > 0

    formula, rows = distance_function(model.folder), pq.read_table(unseen).to_pylist()
    distances = np.array([formula(row["left_text"], row["right_text"]) for row in rows])
    labels = [row["label"] for row in rows]
    assert [row[1] for row in after.rows("distances", "left_id", "distance")] == pytest.approx(distances, rel=1e-4)
    assert metrics["auc"] == pytest.approx(roc_auc_score(labels, -distances))
    assert metrics["f1"] == pytest.approx(f1_score(labels, distances <= threshold))
    assert metrics["f1"] > 0.85
    assert model.summary["metrics"]["searched_texts"] == 0  # most texts of a topic are not listed as matches


def products(count):
    """Return two listings of each product, which differ by a word. Sister products differ by about as much."""
    random = np.random.default_rng(0)
    words = [f"{topic}{number}" for topic in ("art", "law", "sea", "filler") for number in range(20)]
    texts = []
    for number in range(count):
        if number % 4 == 0:
            family = list(random.choice(words, 8, replace=False))
        own = family + list(random.choice(words, 1))
        texts += [" ".join(own + list(random.choice(words, random.integers(1, 4)))) for _ in range(2)]
    return texts


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("non_matches", [True, False])
def test_the_printed_precision_is_that_of_a_search(swmd, tmp_path, vectors, non_matches):
    documents = write_parquet(tmp_path / "products.parquet", id=range(800), text=products(400))
    rows = [(left, left + 1, 1) for left in range(0, 800, 2)]
    rows += [(left, (left + 401) % 800, 0) for left in range(0, 800, 2) if non_matches]
    left, right, label = zip(*rows, strict=True)
    pairs = write_parquet(tmp_path / "pairs.parquet", left_id=left, right_id=right, label=label)
    model = swmd("train", pairs=pairs, input=documents, vectors=vectors, steps=0, held_out=0.4)
    wanted = {"max_distance": model.summary["threshold"], "exclude_self": True}
    search = swmd("neighbors", model=model.folder, queries=documents, corpus=documents, **wanted)
    right = [query // 2 == neighbor // 2 for query, neighbor in search.rows("neighbors", "query_id", "neighbor_id")]
    assert model.summary["metrics"]["precision"] == pytest.approx(np.mean(right), abs=0.08)
    assert model.summary["metrics"]["recall"] == pytest.approx(sum(right) / 800, abs=0.08)
    assert np.mean(right) > 0.3  # the listed pairs alone would take all the sisters, for a precision of 1/7


@pytest.mark.slow_on_spark
def test_the_form_and_order_of_pairs_do_not_change_the_model(swmd, tmp_path, vectors, training_set):
    pairs, options = topic_pairs(150), {"vectors": vectors, "patience": 0, "steps": 3}
    by_ids = write(tmp_path / "ids.parquet", pairs, "left_id", "right_id", "label")
    backwards = pairs.take(np.arange(150)[::-1]).to_pylist()
    lines = [f"{row['left_text']},{row['right_text']},{'Yes' if row['label'] else 'no match'}" for row in backwards]
    (tmp_path / "texts.csv").write_text("\n".join(["Left Text,Right Text,verdict", *lines]))
    scored = write_texts(tmp_path / "scored.parquet", pairs, score=np.where(pairs["label"], 4.5, -2))
    models = [
        swmd("train", pairs=by_ids, input=training_set, **options),
        swmd("train", pairs=tmp_path / "texts.csv", label_column="verdict", **options),
        swmd("train", pairs=scored, input=training_set, **options),
    ]
    assert parameters(models[0]) == parameters(models[1]) == parameters(models[2])
    assert "spearman" in models[2].summary["metrics"]


@pytest.mark.slow_on_spark
@pytest.mark.slow
def test_matches_alone_are_enough(swmd, tmp_path, vectors, training_set, unseen):
    matches = write_texts(tmp_path / "matches.parquet", topic_pairs(240, seed=2).take(np.arange(0, 240, 2)))
    first, model = (swmd("train", pairs=matches, input=training_set, vectors=vectors, steps=steps) for steps in (0, 50))
    assert 120 < model.summary["drawn_pairs"] <= 360
    before, after = (swmd("evaluate", model=each.folder, pairs=unseen).summary["metrics"] for each in (first, model))
    assert after["auc"] > before["auc"] + 0.03


@pytest.mark.slow
def test_executors_and_driver_agree_over_several_shards(on_spark, locally, monkeypatch, tmp_path, vectors, unseen):
    monkeypatch.setattr(splitting, "SHARD_DOCUMENTS", 70)
    options = {"pairs": unseen, "vectors": vectors, "steps": 2, "patience": 0}
    here = locally("train", **options)
    there = on_spark("train", gradients="executors", output=tmp_path / "there", **options)
    assert [there.summary["convergence"][name] for name in ("gradients", "shards")] == ["executors", 3]
    assert parameters(here) == parameters(there)


def test_an_interrupted_run_resumes_to_the_same_model(locally, monkeypatch, tmp_path, vectors, unseen):
    options, gradients = {"pairs": unseen, "vectors": vectors, "steps": 6, "patience": 0}, PairObjective.gradients

    def failing(objective, point, number):
        if number == 4:
            raise RuntimeError("the power failed")
        return gradients(objective, point, number)

    (tmp_path / "model").mkdir(mode=0o700)
    with monkeypatch.context() as patch:
        patch.setattr(PairObjective, "gradients", failing)
        assert locally.attempt("train", output=tmp_path / "model", checkpoint_seconds=0, **options).status == 1
    (checkpoints,) = tmp_path.glob(".*checkpoint*")
    assert checkpoints.stat().st_mode & 0o777 == 0o700
    resumed = locally("train", output=tmp_path / "model", resume=True, **options)
    assert resumed.summary["resumed"]
    assert parameters(resumed) == parameters(locally("train", **options))


@pytest.mark.download
def test_the_context_is_learned_too(locally, tmp_path):
    things = ["card", "parcel", "invoice", "password"]
    rows = [(f"My {one} is lost", f"I cannot find the {other}", one == other) for one in things for other in things]
    pairs = write_parquet(
        tmp_path / "pairs.parquet",
        **dict(zip(("left_text", "right_text", "label"), zip(*rows, strict=True), strict=True)),
    )
    free, fixed = (locally("train", pairs=pairs, steps=3, context_weight=weight) for weight in (None, 0.7))
    assert free.summary["context_weight"] not in (0, 1.5)
    assert fixed.summary["context_weight"] == 0.7
    assert "No pairs were held out" in free.err
    assert not np.allclose(free.table("context_projection")["vector"].to_pylist(), np.eye(384, 385))
    assert locally("evaluate", model=free.folder, pairs=pairs).summary["metrics"]["f1"] == 1


@pytest.mark.slow_on_spark
def test_pairs_of_texts_need_no_input_and_each_is_used_or_rejected(swmd, tmp_path, sky):
    lines = ["left_text,right_text", "sun,moon", "sun,", "pluto,sun", "a,b,c,d", "rain,snow", "sun,moon"]
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    result = swmd("distances", pairs=tmp_path / "pairs.csv", vectors=sky, **RAW)
    assert result.rows("distances", "left_id", "right_id", "distance") == [(0, 0, 5), (4, 4, 1), (5, 5, 5)]
    assert result.rows("rejects", "id", "reason") == [(1, "empty"), (2, "no_known_words"), (3, "malformed")]
    assert result.rows("rejects", "id", "detail")[0] == (1, "right_text: no text")
    assert result.summary["counts"]["read"] == 6


@pytest.mark.slow_on_spark
def test_pairs_in_several_files_are_numbered_by_file_name(swmd, tmp_path, sky):
    (folder := tmp_path / "pairs").mkdir()
    for name, word in (("c", "star"), ("a", "sun"), ("b", "moon")):
        (folder / f"{name}.jsonl").write_text(json.dumps({"left_text": "sun", "right_text": word}) + "\n")
    result = swmd("distances", pairs=folder, vectors=sky, **RAW)
    assert result.rows("distances", "left_id", "distance") == [(0, 0), (1, 5), (2, 10)]


@pytest.mark.slow_on_spark
def test_a_classifier_explains_and_is_scored_on_pairs_of_texts(swmd, tmp_path, model):
    pairs = topic_pairs(12)
    scores, ids = [None, *map(str, range(11))], [*pairs["left_id"].to_pylist()[:-1], None]
    path = write_texts(tmp_path / "pairs.parquet", pairs, id=ids, score=scores)
    result = swmd("evaluate", model=model, pairs=path, where="score IS NULL OR score <> '3'")
    assert result.rows("rejects", "id", "reason") == [(None, "no_id"), (ids[0], "no_label")]
    distances, given = zip(*result.rows("distances", "distance", "score"), strict=True)
    expected = -spearmanr(distances, given).statistic
    assert result.summary["metrics"] == {"rows": 9, "spearman": pytest.approx(expected)}
    flows = swmd("explain", model=model, pairs=path).rows("flows", "left_id", "right_id", "mass", "cost")
    total = sum(mass * cost for left, right, mass, cost in flows if left == right == ids[1])
    assert total == pytest.approx(dict(result.rows("distances", "left_id", "distance"))[ids[1]], rel=1e-5)


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        (1, ["1", "1.0", "TRUE", "y", " Same ", "is_duplicate", "match"]),
        (0, ["0", "-1", "false", "No", "different", "not_duplicate", "non-match", "mismatch", "not the same"]),
        (None, ["2", "0.5", "maybe", "nan", "not sure"]),
    ],
)
def test_labels_are_read_as_people_spell_them(label, spellings):
    assert [as_label(each) for each in spellings] == [label] * len(spellings)


@pytest.mark.parametrize(
    ("command", "columns", "options", "words"),
    [
        ("train", {"label": ["perhaps", "yes"]}, {}, "labels such as 'perhaps'"),
        ("train", {"score": ["high", "1"]}, {}, "Give numbers"),
        ("train", {"label": [0, 0]}, {}, "No pair of --pairs is a match"),
        ("train", {"score": [2, 2]}, {}, "nothing to learn"),
        ("train", {"right_text": ["art1", "law1"], "left_text": ["law1", "art1"]}, {}, "nothing to learn"),
        ("train", {"label": [None, None]}, {}, "No pair is left"),
        ("train", {}, {"method": "wmd"}, "--method does not apply"),
        ("train", {}, {"label_column": "verdict"}, "no column 'verdict'"),
        ("evaluate", {}, {}, "no label or score"),
        ("distances", {"id": [1, 1]}, {}, "more than one row with the id"),
        ("distances", {"left_text": None, "right_text": None, "left_id": [1, 2]}, {}, "has ids and no texts"),
        ("distances", {}, {"input": "other.csv"}, "Leave out --input"),
    ],
)
def test_what_cannot_be_used_is_refused(locally, tmp_path, vectors, model, command, columns, options, words):
    columns = {"left_text": ["art1", "law1"], "right_text": ["art2", "sea1"]} | columns
    pairs = write_parquet(tmp_path / "pairs.parquet", **{name: values for name, values in columns.items() if values})
    distance = {"model": model} if command == "evaluate" else {"vectors": vectors}
    assert words in locally.refusal(command, pairs=pairs, **distance, **options)
