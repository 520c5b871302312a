import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from swmd_spark.errors import InputError
from swmd_spark.local import SupervisedWMD
from swmd_spark.text.letters import letter_vectors
from tests.commands import write_parquet
from tests.encoders.test_hub import write_encoder
from tests.toy import RAW

pytestmark = pytest.mark.slow_on_spark
TEXTS = ["sun moon", "sun star star", "sun rain moon", "sun"]


@pytest.fixture
def idf(swmd, tmp_path, sky):
    documents = write_parquet(tmp_path / "archive.parquet", text=[*TEXTS, *["moon sun"] * 9, ""])
    return swmd("train", input=documents, vectors=sky, method="idf", **RAW)


def test_weights_are_smoothed_idf_over_distinct_texts(idf):
    reference = TfidfVectorizer().fit(TEXTS)
    expected = dict(zip(reference.get_feature_names_out(), reference.idf_ / (1 + np.log(5)), strict=True))
    assert dict(idf.rows("word_weights", "word", "weight")) == pytest.approx(expected)
    assert idf.rows("rejects", "reason") == [("empty",)]


def test_an_unseen_word_weighs_as_the_rarest(swmd, idf, tmp_path):
    texts = write_parquet(tmp_path / "new.parquet", id=[0, 1], text=["sun snow", "sun"])
    ((distance,),) = swmd("distances", model=idf.folder, input=texts).rows("distances", "distance")
    assert distance == pytest.approx(26 / (1 + 1 / (1 + np.log(5))))


def test_the_model_searches_and_explains_but_does_not_label(swmd, idf, tmp_path):
    texts = write_parquet(tmp_path / "new.parquet", id=[0, 1, 2], text=["rain", "snow", "star"])
    index = swmd("index", model=idf.folder, input=texts).folder
    found = swmd("neighbors", index=index, model=idf.folder, queries=texts, k=1, exclude_self=True)
    assert found.rows("neighbors", "neighbor_id", "distance") == [(0, 1), (1, 1), (1, 34)]
    pairs = write_parquet(tmp_path / "pairs.parquet", left_id=[0], right_id=[1])
    flows = swmd("explain", model=idf.folder, input=texts, pairs=pairs)
    assert flows.rows("flows", "left_word", "right_word", "cost") == [("rain", "snow", 1)]
    assert "no classes" in swmd.refusal("predict", model=idf.folder, input=texts)


def test_what_cannot_be_learned_is_refused(locally, tmp_path, sky):
    empty = write_parquet(tmp_path / "empty.parquet", text=[""])
    assert "No document is left" in locally.refusal("train", input=empty, vectors=sky, method="idf", max_rejected=1)
    assert "Leave it out" in locally.refusal("train", input=empty, method="idf", tune=True)
    with pytest.raises(InputError, match="one of blend, swmd, swcd, wmd"):
        SupervisedWMD(method="idf").fit(["sun", "moon"], [0, 1])


def test_with_an_encoder_the_letters_count_too_for_stored_and_new_words(swmd, tmp_path):
    states = np.random.default_rng(0).normal(size=(6, 64)).astype(np.float32)
    encoder = write_encoder(
        tmp_path / "encoder", states, ["[UNK]", "[CLS]", *(words := ["card", "cart", "loan", "fee"])]
    )
    plain = {"vectors": f"hf:{encoder}", "context": "none"}
    texts = write_parquet(tmp_path / "texts.parquet", id=range(4), text=words)
    model = swmd("train", input=texts, where="id = 0", method="idf", **plain).folder
    index = swmd("index", input=texts, where="id < 3", model=model).folder
    found = swmd("neighbors", queries=texts, index=index, k=3).rows("neighbors", "query_id", "neighbor_id", "distance")
    gaps = swmd("distances", input=texts, **plain).rows("distances", "left_id", "right_id", "distance")
    letters = letter_vectors(words)
    expected = [(b, a, 0.3 * gap**2 + 0.7 * np.square(letters[a] - letters[b]).sum()) for a, b, gap in gaps]
    assert np.array([row for row in found if row[0] > row[1]]) == pytest.approx(np.array(sorted(expected)), rel=1e-4)
