import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.training.distance import splitting
from tests.commands import write_parquet
from tests.formulas import distance_function, texts_of
from tests.toy import RAW, topic_documents

PRESET = Path(__file__).parents[2] / "conf" / "paper.toml"


def parameters(folder):
    return [pq.read_table(folder / name) for name in ("projection", "word_weights")]


@pytest.mark.slow_on_spark
def test_the_learned_distance_beats_plain_wmd(swmd, model, vectors, training_set, test_set):
    plain = swmd("train", input=training_set, vectors=vectors, method="wmd", k=1).folder
    plain_result, learned = (swmd("evaluate", model=each, input=test_set) for each in (plain, model))
    assert learned.summary["metrics"]["error"] < plain_result.summary["metrics"]["error"]
    formula, corpus, labels = distance_function(), texts_of(training_set), topic_documents(150)["label"].to_pylist()
    for (name, prediction), text in zip(
        plain_result.rows("predictions", "id", "prediction"), texts_of(test_set).values(), strict=True
    ):
        assert prediction == min(zip([formula(text, other) for other in corpus.values()], labels, strict=True))[1], name
    for row in learned.table("predictions").to_pylist():
        shares = dict(row["probabilities"])
        assert sum(shares.values()) == pytest.approx(1)
        assert row["confidence"] == shares[row["prediction"]] == max(shares.values())


@pytest.mark.slow_on_spark
def test_labels_of_any_type_give_the_same_model_and_keep_their_type(swmd, tmp_path, vectors):
    texts, models = topic_documents(90)["text"], []
    for classes in (["no", "yes"], [1, -1], [False, True]):
        labels = [classes[row % 3 == 0] for row in range(90)]
        documents = write_parquet(tmp_path / "d.parquet", id=range(90), text=texts, label=labels)
        models.append(
            swmd("train", input=documents, vectors=vectors, method="swmd", steps=3, patience=0, held_out=0).folder
        )
        predicted = swmd("predict", model=models[-1], input=documents).table("predictions").sort_by("id")
        assert predicted["prediction"].combine_chunks() == pa.array(labels)
    assert parameters(models[0]) == parameters(models[1]) == parameters(models[2])


def test_executors_and_driver_agree_over_several_shards(on_spark, monkeypatch, vectors, training_set):
    monkeypatch.setattr(splitting, "SHARD_DOCUMENTS", 60)
    options = {"input": training_set, "vectors": vectors, "config": PRESET, "steps": 3, "stop_words": "none"}
    here, there = (on_spark("train", gradients=where, **options) for where in ("driver", "executors"))
    assert parameters(here.folder) == parameters(there.folder)
    assert [there.summary["convergence"][name] for name in ("gradients", "shards", "steps")] == ["executors", 3, 3]


@pytest.mark.slow_on_spark
def test_missing_lone_and_unseen_labels(swmd, tmp_path, sky):
    texts, labels = ["sun", "sun moon", "hail", "rain", "snow"], ["a", "a", "b", None, " "]
    trained = swmd(
        "train", input=write_parquet(tmp_path / "a.parquet", text=texts, label=labels), vectors=sky, steps=2, **RAW
    )
    assert trained.rows("rejects", "reason") == [("no_label",)] * 2
    assert "only one training document" in trained.err
    rows = write_parquet(
        tmp_path / "b.parquet",
        id=range(5),
        text=["sun sun", "hail hail", "sun sun", "zzz", "sun"],
        label=["a", "b", "new", "a", None],
    )
    result = swmd("evaluate", model=trained.folder, input=rows)
    metrics = result.summary["metrics"]
    assert (metrics["error"], metrics["rejected_as_errors"]) == (0.5, 1)
    assert metrics["unseen_labels"] == [{"label": "new", "rows": 1}]
    assert "'new'" in result.err
    assert len(result.table("predictions")) + len(result.table("rejects")) == 5


def test_a_moved_model_finds_new_words_or_says_why_it_cannot(locally, tmp_path, vectors, training_set):
    own = Path(shutil.copy(vectors, tmp_path / "own.vec"))
    model = locally("train", input=training_set, vectors=own, method="swcd").folder.rename(tmp_path / "moved")
    options = {"model": model, "input": write_parquet(tmp_path / "q.parquet", id=[1, 2], text=["seanew", "art1 art2"])}
    whole = locally("predict", **options)
    assert whole.rows("predictions", "id", "prediction") == [(1, "sea"), (2, "art")]
    assert "label" not in whole.table("predictions").column_names
    own.write_text(own.read_text().replace("seanew 0", "seanew 1"))
    assert "have changed" in locally.refusal("predict", **options)
    assert "does not match" in locally.refusal("predict", moved_vectors=own, **options)
    own.unlink()
    assert "--moved-vectors" in locally.refusal("predict", **options)
    assert locally("predict", moved_vectors=vectors, **options).table("predictions") == whole.table("predictions")


@pytest.mark.parametrize("part", ["manifest.json", "vectors", "projection", "word_weights", "classes", "documents"])
@pytest.mark.parametrize("removed", [False, True])
def test_a_damaged_model_is_refused_by_name(locally, tmp_path, model, test_set, part, removed):
    copy = shutil.copytree(model, tmp_path / "model")
    file = copy / part if part.endswith(".json") else next((copy / part).iterdir())
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.unlink() if removed else file.write_bytes(content)
    assert part in locally.refusal("predict", model=copy, input=test_set)


def test_a_model_from_a_newer_release_is_refused(locally, tmp_path, model, test_set):
    manifest = shutil.copytree(model, tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade" in locally.refusal("predict", model=manifest.parent, input=test_set)
