import numpy as np
import pyarrow as pa
import pytest
import xxhash

from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training import near_copies
from swmd_spark.training.folds import Folds, design_effect
from tests.commands import write_parquet
from tests.toy import topic_documents


def passages(count, length, seed=0):
    numbers = np.random.default_rng(seed).integers(5000, size=(count, length))
    return [" ".join(f"w{number}" for number in row) for row in numbers]


def folds_of(texts):
    keys = np.array([xxhash.xxh64_intdigest(text.encode()) >> 1 for text in texts])
    rows = LocalEngine(Progress()).table(pa.table({"key": keys, "content": texts}))
    return Folds.k_fold(5, seed=0).grouped(near_copies.find_near_copies(rows, len(texts))).of_keys(keys)


@pytest.mark.parametrize(
    ("count", "sizes"), [(30, []), (1000, [150] * 6 + [100]), (5000, [750, 750]), (100_000, [2000])]
)
def test_few_rows_are_all_held_out_in_turn_and_of_many_only_enough(count, sizes):
    folds = Folds.of(count, TrainingSettings()).of_keys(np.random.default_rng(0).integers(0, 2**63, count))
    assert list(np.bincount(folds[folds >= 0])) == pytest.approx(sizes, rel=0.25)
    assert (folds >= 0).all() == (count == 1000)


@pytest.mark.parametrize("footer", ["", *passages(1, 40, seed=9)], ids=["bare", "with boilerplate"])
def test_the_posts_of_a_thread_share_a_fold(footer):
    questions, answers, thanks = (passages(100, 30, seed) for seed in range(3))
    replies = [f"> {question.upper()}\n{answer}" for question, answer in zip(questions, answers, strict=True)]
    last = [f"{own}\n> {answer}" for answer, own in zip(answers, thanks, strict=True)]
    folds = folds_of([f"{text}\n{footer}" for text in questions + replies + last]).reshape(3, -1)
    assert (folds == folds[0]).all(axis=0).mean() >= 0.97
    assert np.bincount(folds[0]).max() < 35


def test_short_texts_that_differ_by_a_word_share_a_fold():
    texts = passages(100, 6)
    changed = [text.replace(" ", " x", 1) for text in texts]
    folds = folds_of(texts + changed + [f"Hello, {text}!" for text in texts]).reshape(3, -1)
    assert (folds == folds[0]).all()


def test_a_chain_of_quotations_does_not_take_in_the_corpus():
    parts = passages(501, 20)
    folds = folds_of([f"{parts[at]} {parts[at + 1]}" for at in range(500)])
    assert np.bincount(folds).max() < 175
    assert np.mean(folds[1:] == folds[:-1]) > 0.8


def test_neither_the_order_nor_the_number_of_tasks_matters(monkeypatch):
    parts = passages(60, 12)
    texts = [f"{parts[one]} {parts[other]}" for one, other in np.random.default_rng(0).integers(60, size=(150, 2))]
    texts += ["", "yes", "yes"]
    folds = folds_of(texts)
    monkeypatch.setattr(near_copies, "_DOCUMENTS_A_TASK", 20)
    np.testing.assert_array_equal(folds_of(texts[::-1])[::-1], folds)


@pytest.mark.parametrize("copies", [1, 7])
def test_copies_of_a_row_are_worth_one_row(copies):
    keys = np.arange(50 * copies)
    linked = keys[keys >= 50]
    groups = near_copies.NearCopies(linked, linked % 50).groups_of(keys)
    assert design_effect(keys % 10 == 0, groups) == copies
    assert design_effect(keys < 0, groups) == 1


@pytest.mark.slow_on_spark
def test_near_copies_do_not_flatter_the_held_out_error(swmd, tmp_path, vectors):
    """The labels are random, so only a near copy among the training rows can tell a row's label."""
    texts = topic_documents(60, 0)["text"].to_pylist()
    labels = np.random.default_rng(0).integers(2, size=60).tolist()
    copies = [f"{text} filler{number}" for number in range(3) for text in texts]
    documents = write_parquet(tmp_path / "documents.parquet", text=copies, label=labels * 3)
    vote = swmd("train", input=documents, vectors=vectors, method="wmd")
    linear = swmd("train-sparse", input=documents, groups="none", l1=0, l2=0.1)
    assert vote.summary["convergence"]["held_out_error"] > 0.25
    assert linear.summary["tuning"]["held_out_error"] > 0.25
