"""Class names and descriptions."""

import itertools
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import swmd_spark
from swmd_spark.classify.names import ClassVectors, unit_rows
from swmd_spark.documents.targets import SINGLE_LABEL, listed
from swmd_spark.local import SupervisedWMD
from tests.commands import write_parquet
from tests.toy import topic_documents

THINGS = {
    "pets": "dog cat puppy kitten rabbit parrot hamster poodle",
    "vehicles": "truck bus sedan van tractor taxi lorry scooter",
    "fruit": "apple banana pear mango peach cherry plum melon",
    "musical_instruments": "violin piano guitar flute trumpet cello drum harp",
}
FORMS = ["my {}", "where is the {}", "a new {}"]
LABELS, TEXTS = zip(
    *(
        (label, form.format(thing))
        for label in THINGS
        for form, thing in itertools.product(FORMS, THINGS[label].split())
    ),
    strict=True,
)
QUERIES = ["a goldfish and a terrier", "the minibus and the jeep", "an apricot and a grape", "saxophone or clarinet"]


@pytest.fixture
def topics(tmp_path):
    lines = [f"{topic},{' '.join(f'{topic}{number}' for number in range(20))}" for topic in ("art", "law", "sea")]
    (path := tmp_path / "classes.csv").write_text("\n".join(["label,description", *lines]))
    return path


def test_self_training_moves_each_vector_towards_its_rows():
    random = np.random.default_rng(0)
    centres = np.eye(3, 20)
    truth = np.arange(600) % 3
    rows = unit_rows(centres[truth] + random.normal(size=(600, 20)) / 4)
    named = ClassVectors(unit_rows(centres + random.normal(size=(3, 20)) / 3), 10.0)
    moved = named.self_trained(rows, SINGLE_LABEL)
    assert ((moved.vectors * centres).sum(axis=1) > (named.vectors * centres).sum(axis=1) + 0.1).all()

    partly_named = ClassVectors(named.vectors * [[1], [1], [0]], 10.0)
    np.testing.assert_array_equal(partly_named.self_trained(rows, SINGLE_LABEL).vectors, partly_named.vectors)


def test_self_training_leaves_its_rows_to_a_class_that_has_most_of_them():
    """That class is named worst, so the others draw some of its rows at first."""
    random = np.random.default_rng(0)
    truth = np.repeat(range(4), [1400, 200, 200, 200])
    rows = unit_rows(np.eye(4, 50)[truth] + random.normal(size=(2000, 50)) / 6)
    named = ClassVectors(unit_rows(np.eye(4, 50) * [[0.05], [1], [1], [1]] + np.eye(4, 50, k=4)), 10.0)
    moved = named.self_trained(rows, SINGLE_LABEL)
    before, after = (np.mean((rows @ each.vectors.T).argmax(axis=1) == truth) for each in (named, moved))
    assert before < 0.6
    assert after > 0.98


@pytest.mark.slow_on_spark
def test_descriptions_alone_give_a_model_that_is_marked_as_uncalibrated(swmd, topics, vectors, test_set, blend):
    first = swmd("train", classes=topics, vectors=vectors)
    assert (first.summary["calibrated"], first.summary["classes"]) == (False, ["art", "law", "sea"])
    assert "uncalibrated" in first.out

    scored = swmd("evaluate", model=first.folder, input=test_set, max_error=0.9)
    assert scored.summary["metrics"]["error"] < 0.1
    assert set(scored.rows("predictions", "accepted", "novelty")) == {(False, None)}
    assert "uncalibrated, and no row is accepted" in scored.summary["warnings"][0]

    explained = swmd("explain", model=first.folder, input=test_set, where="id = 'd1-000'")
    assert explained.rows("neighbors", "rank", "neighbor_id")[0] == (1, "class:art:1")
    assert "uncalibrated" in explained.err
    in_service = swmd("promote", model=first.folder, input=test_set).folder
    assert "Promoted" in swmd("promote", model=blend, input=test_set, output=in_service, overwrite=True, margin=1).out


@pytest.mark.slow_on_spark
def test_rows_with_no_label_are_used_and_a_few_labelled_ones_join_the_descriptions(swmd, topics, vectors, tmp_path):
    rows = topic_documents(30).to_pydict()
    texts = [*rows["text"], "", "zebra"]
    source = write_parquet(tmp_path / "rows.parquet", id=range(32), text=texts, label=[*[None] * 31, "zoo"])
    first = swmd("train", classes=topics, input=source, vectors=vectors)
    assert first.rows("rejects", "id", "reason") == [(30, "empty")]
    assert first.summary["descriptions"] == {"unlabelled_rows": 30, "classes_without_rows": ["art", "law", "sea"]}
    assert (first.summary["counts"]["used"], first.summary["classes"]) == (31, ["art", "law", "sea", "zoo"])


def test_what_descriptions_cannot_do_is_refused(locally, topics, vectors, training_set):
    assert "needs --method blend" in locally.refusal("train", classes=topics, vectors=vectors, method="swmd")
    assert "read by an encoder" in locally.refusal("train", classes=topics, vectors=vectors, input=training_set)
    wrong_column = {"input": training_set, "label_column": "queue"}
    assert "no column 'queue'" in locally.refusal("train", classes=topics, vectors=vectors, **wrong_column)


@pytest.mark.download
@pytest.mark.parametrize("names", ["true", "misleading", "numbers"])
def test_names_join_the_blend_only_if_they_help(names):
    """A class has six rows, of which half are held out."""
    classes = list(THINGS)
    spellings = {"true": classes, "misleading": classes[1:] + classes[:1], "numbers": range(4)}[names]
    labels = [spellings[classes.index(label)] for label in LABELS[::4]]
    blend = SupervisedWMD(steps=0, held_out=0.5, no_cascade=True).fit(TEXTS[::4], labels).summary_["blend"]
    assert (blend.get("names_weight", 0) > 0) == (names == "true")
    assert ("names" in blend["held_out_errors"]) == (names != "numbers")


@pytest.mark.download
@pytest.mark.parametrize("several", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_described_class_with_no_row_is_predicted_and_never_accepted(several, tmp_path):
    codes = dict(zip(THINGS, ["p1", "v2", "f3", "m1000"], strict=True))
    labels = [None if label == "musical_instruments" else codes[label] for label in LABELS]
    labels = [label and [label] for label in labels] if several else labels
    model = SupervisedWMD(classes={code: name.replace("_", " ") for name, code in codes.items()}, steps=0)
    with pytest.warns(UserWarning, match="No labelled row has the classes 'm1000'"):
        model = clone(model).fit(TEXTS, labels)
    model.save(tmp_path / "model")
    for each in (pickle.loads(pickle.dumps(model)), SupervisedWMD.load(tmp_path / "model")):
        found = each.predict_frame([*QUERIES, "my dog"], max_error=0.5)
        assert all(code in listed(own) for code, own in zip(codes.values(), found.prediction, strict=False))
        assert not any("m1000" in listed(own) for own in found.prediction[:3])
        assert list(found.accepted[3:]) == [False, True]
    assert model.explain(QUERIES[3]).likeliest == "m1000"
    if not several:
        np.testing.assert_allclose(model.predict_proba(QUERIES).sum(axis=1), 1)


@pytest.mark.download
def test_names_alone_label_texts_in_python():
    model = SupervisedWMD(classes=dict.fromkeys(THINGS)).fit([])
    with pytest.warns(UserWarning, match="uncalibrated"):
        assert list(model.predict(QUERIES)) == list(THINGS)


@pytest.mark.download
@pytest.mark.slow
def test_every_interface_makes_the_same_first_model(swmd, spark, tmp_path):
    classes = write_parquet(tmp_path / "classes.parquet", label=list(THINGS))
    source = write_parquet(tmp_path / "rows.parquet", id=range(len(TEXTS)), text=TEXTS)
    queries = write_parquet(tmp_path / "queries.parquet", id=range(4), text=QUERIES)
    (settings := tmp_path / "first.toml").write_text(f'classes = "{classes}"\n')
    first = swmd("train", config=settings, input=source)
    found = swmd("predict", model=first.folder, input=queries).rows("predictions", "id", "prediction", "confidence")
    assert [row[1] for row in found] == list(THINGS)
    report = swmd("report", model=first.folder, input=queries)
    assert "uncalibrated" in (report.folder / "report.html").read_text()

    with pytest.warns(UserWarning, match="uncalibrated"):
        in_process = SupervisedWMD(classes=classes).fit(TEXTS).predict_proba(QUERIES).max(axis=1)
    fitted = swmd_spark.SupervisedWMD(classes=str(classes), confidenceCol="confidence").fit(
        spark.read.parquet(str(source))
    )
    assert fitted.classes == sorted(THINGS)
    with pytest.warns(UserWarning, match="uncalibrated"):
        frame = fitted.transform(spark.read.parquet(str(queries))).orderBy("id").toPandas()
    for confidence in (in_process, frame.confidence):
        np.testing.assert_allclose(confidence, [row[2] for row in found], atol=1e-4)

    tags = swmd("train", classes=classes, label_separator=",")
    tagged = swmd("predict", model=tags.folder, input=queries).rows("predictions", "id", "prediction")
    assert [labels for _, labels in tagged] == [[label] for label in THINGS]
