from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.app import cli
from swmd_spark.classify.drift import unseen_words
from swmd_spark.classify.drift.baseline import WHOLE, DriftBaseline
from swmd_spark.classify.drift.detection import NO_BASELINE, compare
from swmd_spark.classify.drift.surging_words import TrainingFrequencies
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from tests.classify.test_features import saved, tickets, train
from tests.commands import flags, in_new_process, write_parquet
from tests.release.test_format_2 import SHOP
from tests.servers import ROOT, SPARK_HOME, spark_environment
from tests.toy import SKY, topic_documents, write_vectors

ORDINARY = topic_documents(150, seed=1).drop_columns("label").to_pydict()
ODD_IDS = [f"odd{row}" for row in range(60)]
ODD_TEXTS = [f"art{row % 20} law{row // 3} filler1 crypto wallet" for row in range(60)]


def random_answers(random, count, shares, worse=0.0):
    """Scores are uniform, but for a share of the rows that are `worse` than any other."""
    labels = random.choice(len(shares), count, p=shares)
    badness = random.random((3, count)) + (random.random(count) < worse)
    return {
        "id": np.arange(count),
        "label": labels,
        "prediction": labels,
        "confidence": -badness[0],
        "novelty": badness[1],
        "unseen_share": badness[2],
        "unseen_words": pa.repeat(pa.scalar(["new"]), count),
        "words": pa.repeat(pa.scalar(["new"]), count),
        "copies": np.ones(count, np.int64),
        "reason": pa.nulls(count),
    }


def simulated(random, held_out_rows, rows, shares, worse=0.0):
    held_out = random_answers(random, held_out_rows, shares)
    answers = pa.table(held_out | {"route": pa.repeat(WHOLE, held_out_rows)})
    frequencies = TrainingFrequencies.of(answers.slice(0, 1000))
    baseline = DriftBaseline(answers, np.empty(0, np.int64), held_out["unseen_share"], frequencies)
    model = SimpleNamespace(drift_baseline=baseline, cascade=None, classes=pa.array(range(len(shares))))
    return compare(model, pa.table(random_answers(random, rows, shares, worse)))


@pytest.mark.parametrize(
    ("held_out_rows", "rows", "classes"), [(1500, 20, 5), (20, 3000, 2), (40, 40, 3), (500, 500, 80)]
)
def test_false_alarms_are_rare_at_any_size(held_out_rows, rows, classes):
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.full(classes, 2))
    assert sum(simulated(random, held_out_rows, rows, shares).drifted for _ in range(150)) <= 3


def test_a_trifle_is_no_drift_however_many_rows_show_it():
    random = np.random.default_rng(0)
    assert simulated(random, 200_000, 200_000, [0.5, 0.5], worse=0.008).drifted is False
    moved = simulated(random, 1500, 500, [0.5, 0.5], worse=0.2).moved
    assert [change.signal for change in moved] == ["confidence", "novelty", "unseen_words"]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "Ünï", "ünï", "e", "Mar", "x1"]), min_size=1), min_size=1))
def test_a_training_texts_unseen_words_are_those_that_no_other_text_has(documents):
    texts = [" ".join(words) for words in documents]
    distinct = [text.split() for text in dict.fromkeys(text.lower() for text in texts)]
    distinct = [[word for word in words if word not in ("x1", "mar")] for words in distinct]
    frequencies = Counter(word for words in distinct for word in set(words))
    expected = [[word for word in words if frequencies[word] == 1] for words in distinct]
    with LocalEngine(Progress()) as engine:
        table = pa.table({"id": range(len(texts)), "content": texts})
        rows = engine.table(table[:2]).union(engine.table(table[2:]))
        words = unseen_words.training_words(rows, len(texts))
        sample = unseen_words.with_unseen_words(rows, words.in_several_texts, ())
    assert len(words.every) == len(frequencies)
    assert sample["unseen_words"].to_pylist() == expected
    assert sample["words"].to_pylist() == distinct
    assert sample["copies"].to_pylist() == list(Counter(text.lower() for text in texts).values())
    shares = [len(own) / max(1, len(every)) for own, every in zip(expected, distinct, strict=True)]
    assert sample["unseen_share"].to_pylist() == shares


@pytest.fixture(scope="module")
def ordinary(data):
    return write_parquet(data / "ordinary.parquet", **ORDINARY)


@pytest.fixture(scope="module")
def drifted(data):
    return write_parquet(data / "drifted.parquet", id=ORDINARY["id"] + ODD_IDS, text=ORDINARY["text"] + ODD_TEXTS)


@pytest.fixture(scope="module")
def cascade(data, vectors):
    rows = write_parquet(data / "many.parquet", **topic_documents(600).to_pydict())
    assert cli.run(["train", *flags(input=rows, vectors=vectors, output=data / "drift", steps=0, held_out=0.34)]) == 0
    return data / "drift"


@pytest.fixture(scope="module")
def tags(data, vectors):
    rows = topic_documents(150).to_pydict()
    rows["label"] = [
        [label, "extra"] if "filler1 " in text else [label]
        for text, label in zip(rows["text"], rows["label"], strict=True)
    ]
    path = write_parquet(data / "drift-tags.parquet", **rows)
    assert cli.run(["train", *flags(input=path, vectors=vectors, output=data / "drift-tags", steps=0)]) == 0
    return data / "drift-tags"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("cascade", {}),
        ("cascade", {"no_cascade": True}),
        ("cascade", {"max_error": 0.05}),
        ("model", {}),
        ("sparse_model", {}),
        ("tags", {}),
    ],
)
def test_odd_rows_fail_the_job_after_it_has_published(request, locally, ordinary, drifted, kind, options):
    options = options | {"model": request.getfixturevalue(kind), "fail_on_drift": True}
    calm = locally("predict", input=ordinary, **options)
    assert calm.summary["drift"]["drifted"] is False
    assert "No drift" in calm.out

    result = locally.attempt("predict", input=drifted, **options)
    assert result.status == 3
    assert (result.folder / "_SUCCESS").exists()
    assert len(result.table("predictions")) == 210
    moved = {change["signal"]: change for change in result.summary["drift"]["moved"]}
    assert moved["unseen_words"]["words"] == ["crypto", "wallet"]
    assert moved["unseen_words"]["share"] == 60 / 210
    assert set(moved["unseen_words"]["example_ids"]) < set(ODD_IDS)
    assert all(change["message"] in result.out for change in moved.values())
    signal = "confidence" if "confidence" in moved else "novelty"
    scores = np.asarray(result.table("predictions")[signal])
    is_past = scores < moved[signal]["cutoff"] if signal == "confidence" else scores > moved[signal]["cutoff"]
    assert moved[signal]["share"] == is_past.mean()


def test_class_shares_are_named(locally, sparse_model, tmp_path):
    rows = topic_documents(300, seed=2).to_pandas().query("label != 'sea'")
    result = locally("predict", model=sparse_model, input=write_parquet(tmp_path / "in.parquet", **rows))
    (change, *_) = result.summary["drift"]["moved"]
    assert (change["signal"], change["label"]) == ("class_share", "sea")
    assert change["share"] < 0.05 < 0.3 < change["held_out_share"]
    assert "The class 'sea' shrank" in result.out


def test_both_engines_draw_the_same_samples_and_name_a_known_word_that_surges(swmd, tmp_path, monkeypatch):
    def reviews(name, count, every, seed):
        random = np.random.default_rng(seed)
        rows = topic_documents(count, seed).to_pydict()
        for row in range(count):
            words = ["".join(letters) for letters in random.choice(list("bcdfghk"), (6, 2))]
            rows["text"][row] += f" {' '.join(words)}{'' if row % every else ' Movie DVD'}"
        return write_parquet(tmp_path / name, **rows)

    monkeypatch.setattr(unseen_words, "SAMPLE_ROWS", 160)
    model = swmd("train-sparse", input=reviews("train", 200, 50, 0), l1=0.05, group_strength=0.001).folder
    result = swmd("predict", model=model, input=reviews("new", 200, 5, 1))
    assert 140 < result.summary["drift"]["texts"] < 180
    (change,) = result.summary["drift"]["moved"]
    assert (change["signal"], change["words"]) == ("surging_words", ["movie", "dvd"])
    assert (change["share"], change["held_out_share"]) == pytest.approx((0.2, 0.02), abs=0.03)
    assert all(int(each[3:]) % 5 == 0 for each in change["example_ids"])
    assert "The word 'movie' surged" in result.out
    assert "So did dvd." in result.out


def test_a_change_in_a_feature_column_is_drift(locally, vectors, tmp_path):
    model = train(tmp_path / "model", vectors, tickets(300))
    batch = tickets(200, seed=1)
    assert locally("predict", model=model, input=saved(batch, tmp_path / "calm")).summary["drift"]["drifted"] is False

    dearer = batch.iloc[[*range(200), *range(50)]].assign(id=range(250), amount=[2900] * 200 + [2950] * 50)
    drift = locally("predict", model=model, input=saved(dearer, tmp_path / "dearer")).summary["drift"]
    assert drift["texts"] == 250  # rows with one text and other features are no copies
    assert any(each.get("label", "").endswith("-urgent") and each["example_ids"] for each in drift["moved"])


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("format-1/distance-model", SKY),
        ("format-1/blend-model", SKY),
        ("format-1/sparse-model", None),
        ("format-2/blend-model", SHOP),
        ("format-2/blend-model/sparse", None),
    ],
)
def test_models_of_older_formats_do_not_judge(locally, tmp_path, sample, words):
    options = {
        "model": ROOT / "tests/samples" / sample,
        "input": write_parquet(tmp_path / "in", text=[f"good moon shirt {row}" for row in range(30)]),
        "moved_vectors": words and write_vectors(tmp_path / "moved.vec", words),
    }
    result = locally("predict", **options)
    assert len(result.table("predictions")) == 30
    assert (result.summary["drift"]["drifted"], result.summary["drift"]["not_judged"]) == (None, NO_BASELINE)
    assert "No drift" not in result.out
    assert "Train the model again" in locally.refusal("predict", fail_on_drift=True, **options)


def test_rows_that_are_rejected_for_unknown_words_count(locally, sparse_model, tmp_path):
    foreign = [f"das ist {'sehr ' * row}neu" for row in range(60)]
    result = locally(
        "predict", model=sparse_model, input=write_parquet(tmp_path / "in", text=ORDINARY["text"] + foreign)
    )
    assert result.summary["counts"]["rejected"] == 60
    assert [change["signal"] for change in result.summary["drift"]["moved"]] == ["unseen_words"]
    only_foreign = write_parquet(tmp_path / "foreign", text=foreign)
    assert locally("predict", model=sparse_model, input=only_foreign, max_rejected=1).summary["drift"]["drifted"]


def test_training_rows_and_repeats_of_one_text_are_no_alarm(locally, blend, training_set, tmp_path):
    assert locally("predict", model=blend, input=training_set).summary["drift"]["drifted"] is False
    texts = ORDINARY["text"] + [ODD_TEXTS[0], f" {ODD_TEXTS[0].upper()}"] * 100
    drift = locally("predict", model=blend, input=write_parquet(tmp_path / "in.parquet", text=texts)).summary["drift"]
    assert (drift["drifted"], drift["texts"]) == (False, 151)


def test_a_tiny_batch_is_not_judged_and_the_flag_says_so(locally, sparse_model, tmp_path):
    path = write_parquet(tmp_path / "in.parquet", text=ODD_TEXTS[:19] * 3)
    result = locally("predict", model=sparse_model, input=path, fail_on_drift=True)
    assert result.summary["drift"]["drifted"] is None
    assert "the batch has 19" in result.summary["drift"]["not_judged"]
    assert "--fail-on-drift cannot judge this batch" in result.err


def test_the_flag_is_refused_where_it_could_never_fire(locally, vectors, training_set, ordinary):
    model = locally("train", input=training_set, vectors=vectors, method="wmd", held_out=0).folder
    index = locally("index", input=training_set, vectors=vectors).folder
    for options in ({"model": model}, {"index": index}):
        drift = locally("predict", input=ordinary, **options).summary["drift"]
        assert drift["drifted"] is None
        assert "held-out rows" in drift["not_judged"]
        assert "held-out rows" in locally.refusal("predict", input=ordinary, fail_on_drift=True, **options)


@pytest.mark.slow
def test_spark_submit_passes_the_status_on(sparse_model, drifted, tmp_path):
    launcher = [SPARK_HOME / "bin/spark-submit", "--master", "local[1]", ROOT / "jobs/predict.py"]
    options = {"model": sparse_model, "input": drifted, "output": tmp_path / "out", "fail_on_drift": True}
    result = in_new_process("predict", launcher=launcher, env=spark_environment(), **options)
    assert result.status == 3, result.err
    assert (result.summary["engine"], result.summary["drift"]["drifted"]) == ("spark", True)
