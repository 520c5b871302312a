"""A job that rejects too many rows is refused."""

import pytest

from swmd_spark.errors import InputError
from swmd_spark.local import GroupLassoClassifier
from tests.commands import write_parquet


@pytest.fixture
def malformed(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"id": 0, "text": "sun", "label": "hot"}\n' + "{cut short\n" * 3)
    return path


def test_the_limit_holds_on_both_engines_and_can_be_raised(swmd, locally, tmp_path, malformed, sparse_model):
    refusal = swmd.refusal("predict", model=sparse_model, input=malformed, output=tmp_path / "out")
    assert "4 of the 4 rows of --input cannot be used (3 malformed, 1 no_known_words)" in refusal
    assert "raise --max-rejected" in refusal
    assert not (tmp_path / "out").exists()
    assert locally("predict", model=sparse_model, input=malformed, max_rejected=1).summary["counts"]["rejected"] == 4


@pytest.mark.parametrize("command", ["train", "train-sparse", "index", "distances"])
def test_unreadable_rows_are_refused_before_any_other_stage(locally, malformed, sky, command):
    result = locally.attempt(command, input=malformed, vectors=None if command == "train-sparse" else sky)
    assert "3 of the 4 rows of --input cannot be used (3 malformed)" in result.refusal()
    assert "done in" not in result.err


def test_the_limit_is_for_each_input_and_spares_the_old_output(locally, tmp_path, sky):
    corpus = write_parquet(tmp_path / "corpus.parquet", text=["moon"] * 20)
    queries = write_parquet(tmp_path / "queries.parquet", id=["a", "b"], text=["moon", "unknown"])
    options = {"corpus": corpus, "queries": queries, "vectors": sky, "output": tmp_path / "out", "overwrite": True}
    at_the_limit = locally("neighbors", **options)
    summary = at_the_limit.summary
    refusal = locally.refusal("neighbors", max_rejected=0.49, **options)
    assert "1 of the 2 rows of --queries" in refusal
    assert "the id 'b' is rejected as no_known_words (no vector for: unknown)" in refusal
    assert at_the_limit.summary == summary


@pytest.mark.filterwarnings("ignore:.*(left out of training|too few rows|only one training document)")
def test_an_estimator_has_the_same_limit():
    texts = ["sun", "hail", "", "?!", None]
    labels = [0, 1, 0, 1, 0]
    with pytest.raises(InputError, match=r"3 of the 5 rows of X .* raise max_rejected"):
        GroupLassoClassifier().fit(texts, labels)
    assert GroupLassoClassifier(max_rejected=0.6).fit(texts, labels).summary_["counts"]["used"] == 2
