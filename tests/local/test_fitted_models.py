"""A fitted estimator holds one model, which nothing but a successful `fit` changes."""

import copy
import gzip
import json
import pickle
import struct

import numpy as np
import pandas as pd
import pytest

from swmd_spark import InputError
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from swmd_spark.text.vector_source import Matcher
from tests.commands import write_parquet
from tests.toy import RAW, SKY, write_vectors

TEXTS, LABELS = ["sun", "moon", "moon moon", "sun sun", "sun"], [7, 8, 8, 7, 7]
RIDGE = {"groups": "none", "l1": 0, "l2": 0.01}


def fitted(vectors):
    return SupervisedWMD(method="wmd", k=1, vectors=vectors, **RAW).fit(TEXTS, LABELS)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


@pytest.fixture
def sky(tmp_path):
    return fitted(write_vectors(tmp_path / "sky.vec", SKY))


def test_scoring_new_words_leaves_the_model_as_it_was(sky, tmp_path):
    sky.save(tmp_path / "before")
    assert (sky.predict(["star"])[0], sky.distance("rain", "snow")) == (8, 1)
    sky.save(tmp_path / "after")
    assert manifest(tmp_path / "after") == manifest(tmp_path / "before")
    assert list(sky.word_weights_) == ["moon", "sun"]


def _binary(path, vectors):
    records = (word.encode() + b" " + struct.pack("<2f", *vector) + b"\n" for word, vector in vectors.items())
    path.write_bytes(f"{len(vectors)} 2\n".encode() + b"".join(records))
    return path


def _gzipped(path, vectors):
    path.write_bytes(gzip.compress(write_vectors(path, vectors).read_bytes()))
    return path


def _parquet(path, vectors):
    return write_parquet(path, word=list(vectors), vector=[list(map(float, each)) for each in vectors.values()])


@pytest.mark.parametrize("write", [write_vectors, _binary, _gzipped, _parquet])
def test_a_new_word_is_found_without_another_pass_over_the_vectors(tmp_path, monkeypatch, write):
    many = {f"w{number}": (number, 1) for number in range(30_000)}
    model = fitted(write(tmp_path / "vectors", SKY | many | {"Comet": (5, 12), "STAR": (9, 9)}))
    offered, takers = [], Matcher.takers
    monkeypatch.setattr(Matcher, "takers", lambda self, entry: offered.append(entry) or takers(self, entry))

    np.testing.assert_allclose(model.distances(["sun"], ["comet", "star zebra", "w20000"]), [[13, 10, 20000]])

    assert offered == ["star", "w20000", "Comet", "STAR"]


def test_vectors_that_change_under_a_live_model_are_not_used(sky):
    write_vectors(sky.vectors, SKY | {"star": (1, 1), "another": (0, 0)})
    with pytest.raises(InputError, match="have changed"):
        sky.distance("sun", "moon star")


@pytest.mark.filterwarnings("error")
def test_moved_vectors_are_remembered_by_every_kind_of_copy(sky, tmp_path):
    sky.save(tmp_path / "model")
    moved = SupervisedWMD.load(tmp_path / "model", moved_vectors=sky.vectors.rename(tmp_path / "elsewhere.vec"))
    moved.save(tmp_path / "again")
    for each in (
        moved,
        copy.deepcopy(moved),
        pickle.loads(pickle.dumps(moved)),
        SupervisedWMD.load(tmp_path / "again"),
    ):
        assert each.distance("sun", "star") == pytest.approx(10)
        assert each.vectors == str(tmp_path / "elsewhere.vec")


@pytest.mark.filterwarnings("ignore:Little can be learned")
def test_a_refit_that_fails_leaves_the_old_model_with_its_own_labels(sky):
    sparse = GroupLassoClassifier(**RIDGE).fit(TEXTS, LABELS)
    for model, wrong in ((sky, {"vectors": "nowhere.vec"}), (sparse, {"min_documents": 99})):
        with pytest.raises(InputError):
            model.set_params(**wrong).fit(["sun", "moon", "star"], ["a", "b", "c"])
        assert (model.classes_.tolist(), model.predict(["moon", "sun"]).tolist()) == ([7, 8], [8, 7])


def test_a_sparse_model_gives_the_prior_and_keeps_its_language_in_the_manifest(tmp_path):
    model = GroupLassoClassifier(language="de", **RIDGE).fit(TEXTS, LABELS)
    model.save(tmp_path / "model")
    (tmp_path / "model/summary.json").unlink()
    for each in (model, GroupLassoClassifier.load(tmp_path / "model")):
        with pytest.warns(UserWarning, match="get the classes' prior"):
            np.testing.assert_allclose(each.predict_proba(["zebra", ""]), [[0.6, 0.4]] * 2)
        assert len(each.explain("Am 3. Mai sun. Dann moon.").sentences) == 2  # English ends one at "3."


def test_x_and_y_may_be_frames_of_one_column_and_texts_may_mix_with_tokens(sky):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS})
    model = GroupLassoClassifier(**RIDGE).fit(frame[["text"]], frame[["label"]])
    assert model.predict(frame[["text"]]).tolist() == LABELS
    assert sky.predict(["Moon!", ["sun"], "star \ud83d"]).tolist() == [8, 7, 8]


def test_continuous_labels_are_refused_and_text_that_looks_like_them_brings_a_warning():
    with pytest.raises(InputError, match="continuous"):
        GroupLassoClassifier(**RIDGE).fit(["sun", "moon"] * 2, [0.5, 1.25] * 2)
    with pytest.warns(UserWarning, match="look like measurements"):
        GroupLassoClassifier(**RIDGE).fit(["sun", "moon"] * 2, ["0.5", "1.25"] * 2)


@pytest.mark.filterwarnings("error")
def test_whole_numbers_as_floats_are_ordinary_labels():
    assert GroupLassoClassifier(**RIDGE).fit(TEXTS, np.array(LABELS, float)).predict(["sun"]).tolist() == [7.0]


def test_verbose_shows_the_stages_of_a_fit(sky, capsys):
    assert capsys.readouterr().err == ""
    sky.set_params(verbose=True, method="swmd").fit(TEXTS, LABELS)
    assert "Taking S-WMD steps: done in" in capsys.readouterr().err
