"""`train --fine-tune` around a stand-in for PyTorch. tests/training/encoder/test_torch_network.py has the real one."""

import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from swmd_spark.app import cli
from swmd_spark.classify import fine_tuning
from swmd_spark.local import SupervisedWMD
from tests.commands import Result, flags
from tests.toy import write_vectors
from tests.toy_tuning import PIECES, WORDS, MemorisingNetwork, stand_in_for_pytorch, write_tones, write_toy_bert

NOISE = 0.2


@pytest.fixture(scope="module")
def quickly(tmp_path_factory):
    encoder = write_toy_bert(tmp_path_factory.mktemp("tuning") / "bert")
    return {"vectors": f"hf:{encoder}", "fine_tune": True, "steps": 0, "dimensions": 4, "candidates": 6}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, quickly):
    """A model of noisy labels. A sixth of its rows have a near copy."""
    folder = tmp_path_factory.mktemp("tuned")
    rows = pd.read_parquet(write_tones(folder / "train.parquet", 500, noise=NOISE))
    copies = rows[:100].assign(id=rows.id[:100] + "-copy", text="w0 " + rows.text[:100])
    rows = pd.concat([rows, copies])
    rows.to_parquet(folder / "train.parquet", index=False)
    with pytest.MonkeyPatch.context() as patch:
        networks = stand_in_for_pytorch(patch)
        assert cli.run(["train", *flags(input=folder / "train.parquet", output=folder / "model", **quickly)]) == 0
    test = write_tones(folder / "test.parquet", 400, seed=1, noise=NOISE)
    return SimpleNamespace(rows=rows, network=networks[0], model=Result(0, "", "", folder / "model"), test=test)


def test_the_encoder_sees_every_row_but_the_held_out_ones_and_their_near_copies(tuned):
    seen_texts = {" ".join(PIECES[token] for token in passage[1:]) for passage in tuned.network.passages}
    seen = set(tuned.rows.id[tuned.rows.text.isin(seen_texts)])
    held_out = set(tuned.model.table("held_out")["id"].to_pylist())
    assert seen == set(tuned.rows.id) - held_out
    assert any(name.endswith("-copy") for name in held_out)
    assert not {name.removesuffix("-copy") for name in seen} & {name.removesuffix("-copy") for name in held_out}
    report = tuned.model.summary["fine_tuning"]
    assert (report["rows"], report["held_out_rows"]) == (len(seen), len(held_out))


def test_a_kept_encoder_labels_new_rows_with_honest_confidence(tuned, locally):
    summary = tuned.model.summary
    assert summary["fine_tuning"]["kept"]
    assert summary["fine_tuning"]["held_out_errors"]["frozen"] > 0.35
    assert summary["fine_tuning"]["best"] == "context"
    found = (
        locally("predict", model=tuned.model.folder, input=tuned.test, max_error=0.05).table("predictions").to_pandas()
    )
    accuracy = (found.prediction == found.label).mean()
    assert accuracy > 1 - NOISE - 0.1
    assert found.confidence.mean() == pytest.approx(accuracy, abs=0.08)
    assert found.accepted.mean() < 0.05


def test_random_labels_are_learned_by_heart_and_the_default_model_is_saved(tmp_path, locally, quickly, monkeypatch):
    stand_in_for_pytorch(monkeypatch)
    rows = write_tones(tmp_path / "train.parquet", 200, noise=0.5)
    trained = locally("train", input=rows, **quickly)
    assert "is not kept" in trained.out
    assert trained.summary["fine_tuning"]["held_out_errors"]["context"] > 0.3
    assert trained.table("held_out")["confidence"].to_numpy().mean() < 0.62
    default = locally("train", input=rows, **quickly | {"fine_tune": None})
    assert (trained.folder / "manifest.json").read_text() == (default.folder / "manifest.json").read_text()


def test_the_encoder_goes_wherever_the_model_does(tuned, tmp_path, locally):
    texts = pd.read_parquet(tuned.test)[:30]
    texts.to_parquet(tmp_path / "few.parquet")
    few = tmp_path / "few.parquet"
    expected = SupervisedWMD.load(tuned.model.folder).predict_proba(texts.text)

    moved = shutil.copytree(tuned.model.folder, tmp_path / "moved")
    served = locally("promote", model=moved, input=few).folder
    shutil.rmtree(moved)
    index = locally("index", model=served, input=few).folder
    model = SupervisedWMD.load(served)
    shutil.rmtree(served)
    shutil.rmtree(model._model.vote.distance.context.embedder.encoder.files[0].parent)  # as a sweep of /tmp would
    np.testing.assert_array_equal(model.predict_proba(texts.text), expected)
    pickle.loads(pickle.dumps(model)).save(tmp_path / "again")
    np.testing.assert_array_equal(SupervisedWMD.load(tmp_path / "again").predict_proba(texts.text), expected)

    locally("index", output=index, compact=True)
    found = locally("neighbors", index=index, queries=few, k=2, exclude_self=True).table("neighbors").to_pandas()
    marks = texts.set_index("id").text.str[-1]
    assert (marks[found.query_id].to_numpy() == marks[found.neighbor_id].to_numpy()).mean() > 0.9


def test_the_tuned_classifier_can_join_a_vote_that_stays_frozen(tuned, tmp_path, locally, quickly, monkeypatch):
    compare = fine_tuning._compare
    monkeypatch.setattr(fine_tuning, "_compare", lambda *parts: replace(compare(*parts), best="classifier"))
    stand_in_for_pytorch(monkeypatch)
    model = locally("train", input=write_tones(tmp_path / "train.parquet", 200), **quickly).folder
    assert locally("evaluate", model=model, input=tuned.test).summary["metrics"]["error"] < NOISE + 0.1
    assert not (locally("index", model=model, input=tuned.test).folder / "encoder").exists()


def test_spark_labels_as_the_local_engine_does(tuned, swmd):
    assert swmd("predict", model=tuned.model.folder, input=tuned.test).summary["counts"]["used"] == 400


@pytest.mark.slow
def test_spark_and_its_estimator_train_and_serve_the_same_model(tuned, swmd, spark, quickly, monkeypatch, tmp_path):
    from swmd_spark.ml import SupervisedWMD as Estimator

    stand_in_for_pytorch(monkeypatch)
    rows = tuned.test.with_name("train.parquet")
    local = swmd("predict", model=tuned.model.folder, input=tuned.test).rows("predictions", "id", "prediction")
    estimator = Estimator(vectors=quickly["vectors"], fineTune=True, steps=0, dimensions=4, candidates=6)
    model = estimator.fit(spark.read.parquet(str(rows)))
    found = model.transform(spark.read.parquet(str(tuned.test))).select("id", "prediction").collect()
    assert sorted(map(tuple, found)) == local
    model.save(str(tmp_path / "model"))
    weights = Path("encoder", "model.safetensors")
    assert (tmp_path / "model" / weights).read_bytes() == (tuned.model.folder / weights).read_bytes()


def test_several_labels_a_row_in_python(tmp_path, quickly, monkeypatch):
    stand_in_for_pytorch(monkeypatch)
    rows = pd.read_parquet(write_tones(tmp_path / "rows.parquet", 200, multilabel=True))
    labels = [sorted(own) for own in rows.label]
    model = SupervisedWMD(**quickly).fit(rows.text[:150], labels[:150])
    assert model.score(rows.text[150:], labels[150:]) > 0.9


def test_an_interrupted_run_resumes_on_its_stated_sample(tmp_path, locally, quickly, monkeypatch):
    class Interrupted(MemorisingNetwork):
        def step(self, *arguments):
            if len(self.rates) == 2:
                raise KeyboardInterrupt
            super().step(*arguments)

    monkeypatch.setattr("swmd_spark.training.encoder.plan._OPERATIONS_A_SECOND", 1e5)
    options = quickly | {"input": write_tones(tmp_path / "train.parquet", 300), "checkpoint_seconds": 0}
    stand_in_for_pytorch(monkeypatch, Interrupted)
    assert locally.attempt("train", output=tmp_path / "model", **options).status == 130
    assert not (tmp_path / "model").exists()

    networks = stand_in_for_pytorch(monkeypatch)
    resumed = locally("train", output=tmp_path / "model", resume=True, **options)
    whole = locally("train", **options)
    assert networks[0].rates == networks[1].rates[2:]
    assert resumed.summary["resumed"]
    assert (resumed.folder / "manifest.json").read_text() == (whole.folder / "manifest.json").read_text()
    report = resumed.summary["fine_tuning"]
    assert report["kept"]
    assert len(networks[1].passages) == report["rows"] < report["available_rows"]
    assert f"a random {report['rows']} of {report['available_rows']} rows" in resumed.out


def test_what_cannot_be_tuned_is_refused_with_the_remedy(locally, quickly, training_set, vectors, monkeypatch):
    monkeypatch.setitem(sys.modules, "swmd_spark.training.encoder.torch_network", None)
    assert 'pip install ".[tune]"' in locally.refusal("train", input="not-read.csv", **quickly)

    stand_in_for_pytorch(monkeypatch)
    for options, words in [
        ({"vectors": vectors}, "Here it is none"),
        ({"context": "static"}, "+static. Name one with --context"),
        ({"method": "swmd"}, "needs --method blend"),
        ({"held_out": 0}, "--held-out must be above 0"),
        ({"pairs": training_set}, "does not apply to learning from --pairs"),
        ({"fine_tune": None, "fine_tune_seconds": 5}, "Add that flag"),
    ]:
        assert words in locally.refusal("train", input=training_set, **quickly | options)


def test_too_few_rows_give_the_default_model_and_a_warning(tmp_path, locally, quickly, monkeypatch):
    networks = stand_in_for_pytorch(monkeypatch)
    trained = locally("train", input=write_tones(tmp_path / "train.parquet", 20), **quickly)
    assert "was not fine-tuned" in trained.err
    assert not networks


def test_the_frozen_encoder_of_a_tuned_context_may_move(tmp_path, locally, quickly, monkeypatch):
    stand_in_for_pytorch(monkeypatch)
    words = write_vectors(tmp_path / "words.vec", {word: (number, 1) for number, word in enumerate(WORDS)})
    encoder = write_toy_bert(tmp_path / "bert")
    options = quickly | {"vectors": words, "context": f"hf:{encoder}", "dimensions": 2}
    trained = locally("train", input=write_tones(tmp_path / "train.parquet", 200), **options)
    assert trained.summary["fine_tuning"]["best"] == "context"
    expected = SupervisedWMD.load(trained.folder).predict_proba(["w1 w2 ?", "w3 w4 !"])

    moved = encoder.rename(tmp_path / "moved")
    model = SupervisedWMD.load(trained.folder, moved_vectors=f"hf:{moved}")
    np.testing.assert_array_equal(model.predict_proba(["w1 w2 ?", "w3 w4 !"]), expected)
    assert model.vectors == str(words)
