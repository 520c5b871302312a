"""Novelty, --max-error, and the vote from a shortlist."""

import numpy as np
import pytest
from scipy.stats import binomtest

from swmd_spark.classify import knn_training as vote_training
from swmd_spark.classify.acceptance import AcceptancePolicy, error_bound
from swmd_spark.classify.novelty import NoveltyScorer
from tests.commands import write_parquet
from tests.toy import TOPICS, topic_documents


def policy_of(confidence, wrong):
    return AcceptancePolicy.fit(np.array(confidence, float), np.zeros(len(wrong)), np.array(wrong, bool))


@pytest.mark.parametrize(("errors", "rows"), [(0, 45), (3, 200), (7, 7)])
def test_the_bound_is_clopper_and_pearsons(errors, rows):
    expected = binomtest(errors, rows, alternative="less").proportion_ci(0.9).high
    assert error_bound(np.array([errors]), np.array([rows]), 0.9) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [120, 1500])
@pytest.mark.parametrize("shape", [(5, 0.8), (930, 70)], ids=["mixed", "all a little too wrong"])
def test_the_true_error_among_accepted_rows_is_seldom_over_the_limit(rows, shape):
    random = np.random.default_rng(0)
    population = random.beta(*shape, 5000)
    exceeded = 0
    for _ in range(100):
        confidence = random.beta(*shape, rows)
        threshold = policy_of(confidence, random.random(rows) > confidence).threshold(0.05)
        exceeded += (0.95 - population[population >= threshold]).sum() > 0
    assert exceeded <= 10


def test_rows_with_no_error_vouch_only_for_their_like_and_only_if_they_are_enough():
    policy = policy_of(np.linspace(0.8, 1, 45), [0] * 45)
    accepted = policy.accepts(np.array([0.79, 0.8, 1, 1]), np.array([0, 0, 0.95, 0.96]), 0.05)
    assert accepted.tolist() == [False, True, True, False]
    assert policy.warning(0.05) is None
    too_few = policy_of(np.linspace(0.8, 1, 44), [0] * 44)
    assert too_few.threshold(0.05) == np.inf
    assert "44 held-out rows cannot vouch for an error below 0.051" in too_few.warning(0.05)


def test_equal_confidences_are_accepted_together():
    policy = policy_of([0.9] * 50 + [0.8] * 50, [0] * 90 + [1] * 10)
    assert [policy.threshold(rate) for rate in (0.01, 0.05, 0.2)] == [np.inf, 0.9, 0.8]


def test_novelty_is_a_rank():
    scorer = NoveltyScorer.fit(np.append(np.linspace(1, 3, 500), np.inf))
    assert list(scorer.novelty(np.array([0, 1.5, 2, np.inf]))) == pytest.approx([0, 0.25, 0.5, 1])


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
    scored = swmd("evaluate", model=model, input=noisy(tmp_path / "test.parquet", 3000, 1), max_error=0.1)
    metrics, rows = scored.summary["metrics"], scored.table("predictions").to_pandas()
    assert metrics["error"] > 0.25
    assert metrics["accepted"]["share"] == rows.accepted.mean() == pytest.approx(0.52, abs=0.1)
    assert metrics["accepted"]["error"] == (rows.prediction != rows.label)[rows.accepted].mean()
    assert rows.confidence[rows.accepted].min() > rows.confidence[~rows.accepted & (rows.novelty <= 0.95)].max()
    assert "no record of held-out" not in scored.err
    assert metrics["accepted"]["error"] <= 0.1
    assert rows.confidence.mean() == pytest.approx(1 - metrics["error"], abs=0.06)


@pytest.mark.parametrize("command", ["train", "train-sparse"])
def test_off_topic_texts_are_not_accepted_though_no_held_out_row_was_wrong(
    locally, vectors, training_set, tmp_path, command
):
    how = {"vectors": vectors, "method": "blend", "steps": 0} if command == "train" else {"groups": "none", "l1": 0}
    model = locally(command, input=training_set, **how).folder
    on_topic = topic_documents(60, 1)["text"].to_pylist()
    off_topic = [f"fillernew {text.split(' ', 3)[-1]}" for text in on_topic]
    batch = write_parquet(tmp_path / "batch.parquet", id=range(120), text=on_topic + off_topic)
    found = locally("predict", model=model, input=batch, max_error=0.05).table("predictions").to_pandas()
    assert found.accepted[found.id < 60].mean() >= 0.8
    assert found.accepted[found.id >= 60].mean() <= 0.1


def test_a_model_that_held_no_rows_out_is_taken_at_its_word(locally, vectors, training_set, test_set):
    model = locally("train", input=training_set, vectors=vectors, method="wmd", held_out=0).folder
    scored = locally("predict", model=model, input=test_set, max_error=0.03)
    assert "no record of held-out" in scored.err
    rows = scored.table("predictions").to_pandas()
    assert rows.accepted.tolist() == ((rows.confidence >= 0.97) & (rows.novelty <= 0.95)).tolist()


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
@pytest.mark.slow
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
    assert swmd("train", **options | {"method": "blend", "steps": 0}).summary["shortlist"] == 20
