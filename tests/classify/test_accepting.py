"""Novelty, --max-error, and the vote from a shortlist."""

import numpy as np
import pytest

from swmd_spark.classify import knn_training as vote_training
from tests.commands import write_parquet
from tests.toy import TOPICS, topic_documents


def noisy(path, count, seed):
    """Half of the texts have only filler, so that their labels can only be guessed."""
    rows = topic_documents(count, seed).to_pydict()
    rows["text"] = [text.split(" ", 3 * (at % 2))[-1] for at, text in enumerate(rows["text"])]
    return write_parquet(path, **rows)


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("command", ["train", "train-sparse"])
def test_accepted_rows_keep_near_the_error_that_was_asked_for(swmd, vectors, tmp_path, command):
    how = {"vectors": vectors, "method": "blend", "steps": 0} if command == "train" else {"groups": "none", "l1": 0}
    model = swmd(command, input=noisy(tmp_path / "train.parquet", 400, 0), **how).folder
    scored = swmd("evaluate", model=model, input=noisy(tmp_path / "test.parquet", 600, 1), max_error=0.1)
    metrics, rows = scored.summary["metrics"], scored.table("predictions").to_pandas()
    assert metrics["error"] > 0.25
    assert metrics["accepted"]["share"] == rows.accepted.mean() == pytest.approx(0.6, abs=0.12)
    assert metrics["accepted"]["error"] == (rows.prediction != rows.label)[rows.accepted].mean()
    assert rows.confidence[rows.accepted].min() > rows.confidence[~rows.accepted].max()
    assert "no record of held-out" not in scored.err
    assert metrics["accepted"]["error"] < 0.16
    if command == "train":
        assert rows.confidence.mean() == pytest.approx(1 - metrics["error"], abs=0.06)


def test_a_model_that_held_no_rows_out_is_taken_at_its_word(locally, training_set):
    model = locally("train-sparse", input=training_set, groups="none", l1=0, l2=1).folder
    scored = locally("predict", model=model, input=training_set, max_error=0.3)
    assert "no record of held-out" in scored.err
    rows = scored.table("predictions").to_pandas()
    assert rows.confidence[rows.accepted].mean() >= 0.7


@pytest.mark.parametrize("held_out", [0.15, 0])
def test_ordinary_texts_have_even_novelty_and_strange_ones_the_most(locally, vectors, training_set, tmp_path, held_out):
    model = locally("train", input=training_set, vectors=vectors, method="wmd", held_out=held_out).folder
    texts = [*topic_documents(200, 1)["text"].to_pylist(), "fillernew"]
    found = locally("predict", model=model, input=write_parquet(tmp_path / "q.parquet", id=range(201), text=texts))
    *ordinary, strange = (novelty for _, novelty in found.rows("predictions", "id", "novelty"))
    assert list(np.quantile(ordinary, [0.25, 0.5, 0.75])) == pytest.approx([0.25, 0.5, 0.75], abs=0.2)
    assert strange == 1
    assert "accepted" not in found.table("predictions").column_names


@pytest.mark.slow_on_spark
def test_a_shortlist_is_kept_only_where_it_is_as_good(swmd, monkeypatch, vectors, training_set, test_set):
    monkeypatch.setattr(vote_training, "SLOW_SEARCH", 0)
    monkeypatch.setattr(vote_training, "SHORTLISTS", (20, 30))
    options = {"input": training_set, "vectors": vectors, "method": "swcd", "k": 5}
    quick = swmd("train", **options)
    assert (quick.summary["shortlist"], swmd("train", exact=True, **options).summary["shortlist"]) == (20, None)
    short, exact = (swmd("predict", model=quick.folder, input=test_set, exact=each) for each in (None, True))
    assert (short.summary["exact"], short.summary["search"]["shortlist"], exact.summary["exact"]) == (False, 20, True)
    assert [row[1] for row in short.rows("predictions", "id", "prediction")] == [*TOPICS] * 10

    monkeypatch.setattr(vote_training, "_ALLOWED", -1)
    assert swmd("train", **options).summary["shortlist"] is None
