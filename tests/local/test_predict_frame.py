"""What a scikit-learn estimator says of each answer besides the label."""

import pandas as pd
import pytest

from swmd_spark import InputError
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from tests.commands import write_parquet
from tests.toy import topic_documents

pytestmark = pytest.mark.filterwarnings("ignore:.*no known word", "ignore:Vector coverage")
TRAIN, TEST = topic_documents(90).to_pandas(), topic_documents(30, 1).to_pandas().set_index("id")
TEST.iloc[0, 0] = "zebra"


@pytest.fixture(scope="module")
def model(vectors):
    return SupervisedWMD(vectors=vectors, method="wmd").fit(TRAIN.text, TRAIN.label)


def test_the_frame_has_the_columns_of_the_command_and_marks_a_prior(model, locally, tmp_path):
    model.save(tmp_path / "model")
    rows = write_parquet(tmp_path / "d.parquet", id=TEST.index, text=TEST.text)
    written = locally("predict", model=tmp_path / "model", input=rows, max_error=0.1).table("predictions").to_pandas()

    frame = model.predict_frame(TEST.text, max_error=0.1)

    names = ["prediction", "confidence", "novelty", "accepted", "stage"]
    pd.testing.assert_frame_equal(
        frame[names][1:], written.set_index("id")[names], check_dtype=False, check_index_type=False
    )
    assert frame.accepted[1:].nunique() == 2
    assert frame.iloc[0].tolist() == ["art", pytest.approx(1 / 3), 1, False, "full", "no_known_words"]
    assert frame.reason[1:].isna().all()


def test_no_row_depends_on_the_others():
    model = GroupLassoClassifier(groups="none", l1=0, l2=1).fit(TRAIN.text, TRAIN.label)
    whole = model.predict_frame(TEST.text, max_error=0.4)
    pd.testing.assert_frame_equal(model.predict_frame(TEST.text[:4], max_error=0.4), whole[:4])
    assert whole.accepted.nunique() == 2
    assert list(model.predict_frame([])) == ["prediction", "confidence", "novelty", "stage", "reason"]
    with pytest.raises(InputError, match="max_error must be at most 1"):
        model.predict_frame(["art1"], max_error=5)


def test_exact_acts_on_a_fitted_model(vectors, monkeypatch):
    monkeypatch.setattr("swmd_spark.classify.knn_training.SLOW_SEARCH", 0)
    monkeypatch.setattr("swmd_spark.classify.knn_training.SHORTLISTS", (4,))
    monkeypatch.setattr("swmd_spark.classify.knn_training._ALLOWED", 2)
    model, texts = SupervisedWMD(vectors=vectors, method="wmd", k=1).fit(TRAIN.text, TRAIN.label), TEST.text[1:]
    nearest = TRAIN.label[model.kneighbors(texts, k=1)[1][:, 0]].tolist()
    assert model.predict(texts).tolist() != nearest
    assert model.set_params(exact=True).predict(texts).tolist() == nearest
