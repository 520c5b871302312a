import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from swmd_spark import InputError
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from swmd_spark.settings.limits import LONGEST_TEXT
from tests.commands import write_parquet
from tests.toy import RAW, SKY, topic_documents, write_vectors

TRAIN, TEST = topic_documents(150).to_pandas(), topic_documents(30, seed=1).to_pandas()
LEARNING = {"method": "swmd", "steps": 10, "patience": 0, "temperature": 3}
STRENGTHS = {"l1": 0.01, "l2": 0.1, "group_strength": 0.01}


@pytest.fixture(params=["train", "train-sparse"])
def case(request, vectors):
    """A command, its options, and the estimator that takes the same."""
    if request.param == "train":
        return request.param, {"vectors": vectors, **LEARNING}, SupervisedWMD
    return request.param, STRENGTHS, GroupLassoClassifier


@pytest.fixture
def sky(tmp_path):
    model = SupervisedWMD(method="wmd", k=1, vectors=write_vectors(tmp_path / "sky.vec", SKY), **RAW)
    return model.fit(["sun", "moon", "moon moon", "sun sun", "sun"], [7, 8, 8, 7, 7])


def test_it_learns_the_commands_model_and_each_reads_the_others_folder(locally, case, tmp_path):
    command, options, kind = case
    trained = locally(command, input=write_parquet(tmp_path / "train.parquet", **TRAIN), **options)
    model = kind(**options).fit(TRAIN.text, TRAIN.label)
    expected = model.predict_proba(TEST.text)
    loaded = kind.load(trained.folder)
    np.testing.assert_allclose(loaded.predict_proba(TEST.text), expected, atol=1e-9)
    assert {name: loaded.get_params()[name] for name in options if name != "vectors"}.items() <= options.items()
    assert model.score(TEST.text, TEST.label) > 0.9

    model.save(tmp_path / "saved")
    scored = locally("predict", model=tmp_path / "saved", input=write_parquet(tmp_path / "test.parquet", **TEST))
    shares = [[share for _, share in row] for _, row in scored.rows("predictions", "id", "probabilities")]
    np.testing.assert_allclose(shares, expected, atol=1e-9)
    with pytest.raises(InputError, match=r"already exists.*overwrite=True"):
        model.save(tmp_path / "saved")


@pytest.mark.filterwarnings("ignore:.*(texts|were cut)")
def test_grid_search_in_a_pipeline_then_pickle(case):
    _, options, kind = case
    pipeline = make_pipeline(FunctionTransformer(np.ravel), kind(**options))
    search = GridSearchCV(
        pipeline, {f"{kind.__name__.lower()}__max_words": np.array([1, 8])}, cv=2, error_score="raise"
    )
    search.fit(TRAIN[["text"]], TRAIN.label)
    assert search.best_index_ == 1
    best = search.best_estimator_[-1]
    assert list(pickle.loads(pickle.dumps(best)).predict(TEST.text)) == list(best.predict(TEST.text))
    with pytest.raises(NotFittedError):
        clone(best).predict(["art1"])


def test_distances_and_neighbours_have_their_closed_forms_with_words_that_training_never_saw(sky):
    assert sky.distance("sun", ["star"]) == pytest.approx(10)
    np.testing.assert_allclose(sky.distances(["sun", "moon", "sun star"]), [[0, 5, 5], [5, 0, 5], [5, 5, 0]])
    np.testing.assert_allclose(sky.distances(["rain"], ["snow", "sun"]), [[1, 5]])
    distances, ids = sky.kneighbors(["star", "sun"], k=3)
    np.testing.assert_allclose(distances, [[5, 5, 10], [0, 0, 0]])
    assert ids.tolist() == [[1, 2, 0], [0, 3, 4]]
    assert sky.word_weights_ == {"moon": 1, "sun": 1}


def test_a_text_without_known_words_gets_the_prior_and_no_distance(sky):
    with pytest.warns(UserWarning, match=r"2 texts, such as X\[1\]"):
        np.testing.assert_allclose(sky.predict_proba(["star", None, "zebra"]), [[0, 1], [0.6, 0.4], [0.6, 0.4]])
    with pytest.raises(InputError, match=r"Y\[1\] has no known word"):
        sky.distances(["sun"], ["moon", "zebra"])
    assert sky.predict([]).shape == (0,)


def test_changed_vectors_are_noticed_after_unpickling(sky):
    pickled = pickle.dumps(sky)
    write_vectors(sky.vectors, SKY | {"star": (1, 1)})
    unpickled = pickle.loads(pickled)
    with pytest.raises(InputError, match="have changed"):
        unpickled.distance("sun", "moon star")


def test_own_groups_and_trees():
    texts, labels = ["good fine day", "bad poor day"] * 6, ["up", "down"] * 6
    model = GroupLassoClassifier(word_groups=[["good", "bad"]], l1=0, l2=0.1, group_strength=50).fit(texts, labels)
    weights = dict(zip(model.words_, model.coef_[0], strict=True))
    assert weights["good"] == weights["bad"] == 0 < weights["fine"]
    trees = [f"(S (A {text.split()[0]}) (B {text.partition(' ')[2]}))" for text in texts]
    assert GroupLassoClassifier(**STRENGTHS).fit(texts, labels, trees).summary_["groups"]["total"] > 0


@pytest.mark.parametrize(
    ("parameters", "texts", "labels", "message"),
    [
        ({}, "one text", [1], "X must be a list or one column of texts, not str"),
        (
            {},
            pd.DataFrame({"text": ["a", "b"], "id": [1, 2]}),
            [1, 2],
            r"its shape is \(2, 2\)",
        ),
        ({}, ["a", "b"], [["x", "y"], "x"], r"y\[0\] is a list, and y\[1\] is not"),
        ({}, ["a", "b"], np.array([[1, 2], [3, 4]]), "a 0 or 1 for every class"),
        ({}, ["a", "b"], pd.Series(["x", 1]), "not int and str"),
        ({}, ["a", 5], [1, 2], r"X\[1\] must be a text"),
        ({}, ["a", "b" * (LONGEST_TEXT + 1)], [1, 2], r"X\[1\] has 10,000,001 characters"),
        ({}, ["a", "b"], [1], "one label for each"),
        ({}, ["a", "b"], ["x", float("nan")], r"y\[1\] is missing"),
        ({}, ["a", "b"], [1, 1], "X has only the class 1. Check y.$"),
        ({"max_words": 0}, ["a", "b"], [1, 2], "^max_words must be at least 1"),
    ],
    ids=range(11),
)
def test_bad_calls_are_refused_in_pythons_terms(case, parameters, texts, labels, message):
    with pytest.raises(InputError, match=message):
        case[2](**parameters).fit(texts, labels)
